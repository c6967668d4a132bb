"""`raydg table`."""

from typing import Annotated

import typer

from raydg.cli.arguments import Folders, Format, Metric, Published, Selection, Spread
from raydg.errors import InputError


def table(
    folders: Folders,
    format: Format = Format.text,
    selection: Selection = None,
    spread: Spread = "std",
    published: Published = False,
    metric: Metric = "accuracy",
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Print each class's accuracy, a table per target.")
    ] = False,
) -> None:
    """Print target accuracy per method and domain."""
    from raydg.analysis.measures import ACCURACY, metric_named
    from raydg.analysis.scores import log_notes, require_counts
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.classes import ClassTables
    from raydg.analysis.tables.domains import DomainTable
    from raydg.analysis.tables.formats import show

    if per_class and (published or metric_named(metric) != ACCURACY):
        raise InputError("--per-class takes neither --metric nor --published.")
    studies = load_choices(folders, selection)
    result: ClassTables | DomainTable
    if per_class:
        result = ClassTables(studies, spread)
        require_counts(result.measured, "the classes")
        tables = result.as_tables()
    else:
        result = DomainTable(studies, spread, published, metric)
        tables = [result.as_table()]
    show(tables, result.frame(notes=format == Format.json), format)
    if format == Format.csv:
        log_notes(result.measured)
