"""The `raydg` command. Commands import heavy libraries only once they run."""

import importlib.util
import io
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

for _name, _module in [
    ("search", "search"),
    ("plan", "plan"),
    ("submit", "submit"),
    ("stop", "submit"),
    ("status", "status"),
    ("train", "train"),
    ("table", "table"),
    ("best", "best"),
    ("compare", "compare"),
    ("report", "report"),
    ("predict", "predict"),
    ("data", "data"),
    ("cache", "cache"),
    ("style", "style"),
    ("dashboard", "dashboard"),
]:
    if importlib.util.find_spec(f"raydg.cli.{_module}"):
        _loaded = importlib.import_module(f"raydg.cli.{_module}")
        if hasattr(_loaded, "app"):
            app.add_typer(_loaded.app, name=_name)
        else:
            app.command(_name)(getattr(_loaded, _name))


@app.callback()
def _options() -> None:
    pass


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
