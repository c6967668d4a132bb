"""The `raydg` command. Commands import heavy libraries only once they run."""

import logging
import sys

import typer

from raydg.errors import InputError, RaydgError

app = typer.Typer(
    help="Hyperparameter search for domain generalisation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    log = logging.getLogger("raydg")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="raydg")
    except (RaydgError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
