"""`raydg cache`."""

from typing import Annotated

import typer

from raydg.cache import cache_root
from raydg.wording import aligned

app = typer.Typer(help="List or clear this machine's cache.", no_args_is_help=True)


@app.command("list")
def list_cache() -> None:
    """Show what the cache holds."""
    from rich.filesize import decimal

    from raydg.data.cache.housekeeping import list_entries

    entries = list_entries()
    rows = [[kind, name, decimal(size), description] for kind, name, size, description in entries]
    for line in aligned(rows, right=[2]):
        print(line)
    print(f"{decimal(sum(entry.size for entry in entries))} in {cache_root()}")


@app.command()
def clear(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="KIND", help="Only these kinds, as in `data views`."),
    ] = None,
) -> None:
    """Empty the cache. Do this only while no search is running on the machine.

    The kinds are data, copies, weights, decoders, methods, models, features, passes, views and
    states. Clearing features costs no pass of a backbone, unless passes goes too.
    """
    from rich.filesize import decimal

    from raydg.data.cache.housekeeping import clear_entries

    print(f"Freed {decimal(clear_entries(kinds or ()))} in {cache_root()}")
