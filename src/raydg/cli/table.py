"""`raydg table`, and the options that all commands over results share."""

from enum import StrEnum
from typing import Annotated

import typer

from raydg.cli.arguments import Folders


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"
    json = "json"


Selection = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="source, shifted, loss, lodo or oracle. By default, the search's own objective.",
    ),
]
Spread = Annotated[
    str,
    typer.Option(
        metavar="KIND", help="std (sample deviation), sem (standard error) or ci (95% t-interval)."
    ),
]
Published = Annotated[bool, typer.Option("--published", help="Add the papers' published rows.")]


def table(
    folders: Folders,
    format: Format = Format.text,
    selection: Selection = None,
    spread: Spread = "std",
    published: Published = False,
) -> None:
    """Print target accuracy per method and domain."""
    from raydg.analysis.loading import load_choices
    from raydg.analysis.output import show
    from raydg.analysis.table import DomainTable

    result = DomainTable(load_choices(folders, selection), spread, published)
    show([result.grid()], result.frame(notes=format == Format.json), format)
    if format == Format.csv:
        result.log_notes()
