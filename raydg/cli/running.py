"""Messages and exit statuses, for the `raydg` command and for the scripts in `analysis/`."""

import io
import logging
import sys
from collections.abc import Callable

import typer

from raydg.errors import InputError, RaydgError


class _StderrHandler(logging.Handler):
    """Prints to whatever `sys.stderr` is at the time, so that a live view can redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def plain_app(summary: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run_app(app: typer.Typer, name: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII terminal lacks accents.
    log = logging.getLogger("raydg")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    for library in ("matplotlib", "fontTools"):  # These warn about their own caches and fonts.
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        app(prog_name=name)
    except (RaydgError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def run_script(script: Callable[..., None]) -> None:
    """Call `script` with the arguments of the command line."""
    app = plain_app()
    app.command()(script)
    run_app(app)
