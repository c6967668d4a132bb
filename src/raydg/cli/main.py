"""The `raydg` command. Commands import heavy libraries only once they run."""

import io
import logging
import sys

import typer

from raydg.cli import cache, data, style
from raydg.cli.best import best
from raydg.cli.compare import compare
from raydg.cli.dashboard import dashboard
from raydg.cli.plan import plan
from raydg.cli.predict import predict
from raydg.cli.report import report
from raydg.cli.search import search
from raydg.cli.status import status
from raydg.cli.submit import stop, submit
from raydg.cli.table import table
from raydg.cli.train import train
from raydg.errors import InputError, RaydgError

app = typer.Typer(
    help="Hyperparameter search for domain generalisation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(search, plan, submit, stop, status, train),
    *(table, best, compare, report, predict, dashboard),
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
app.add_typer(style.app, name="style")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII terminal, an accented name
    log = logging.getLogger("raydg")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="raydg")
    except (RaydgError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
