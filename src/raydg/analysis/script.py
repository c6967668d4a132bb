"""Running a short analysis script with the exit statuses of a raydg command."""

import logging
import sys
from collections.abc import Callable

import typer

from raydg.errors import InputError, RaydgError


def run_script(script: Callable[..., None]) -> None:
    """Call `script` with the arguments of the command line."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("raydg").setLevel(logging.INFO)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(script)
    try:
        app()
    except (RaydgError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
