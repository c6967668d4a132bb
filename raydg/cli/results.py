"""The commands that read finished searches, such as `table`, `best` and `compare`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from raydg.cli.arguments import FolderArgument
from raydg.errors import InputError

Folders = Annotated[
    list[str], typer.Argument(metavar="DIR", help="Search folders, URIs or DomainBed sweeps.")
]
Format = Literal["text", "markdown", "latex", "csv", "json"]
Selection = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="source, shifted, loss, balanced, worst, lodo, lodo-balanced or oracle. "
        "By default, the search's own objective.",
    ),
]
Spread = Annotated[
    str,
    typer.Option(
        metavar="KIND", help="std (sample deviation), sem (standard error) or ci (95% interval)."
    ),
]
Metric = Annotated[
    str, typer.Option(metavar="NAME", help="accuracy, balanced (mean over classes) or worst-class.")
]
Published = Annotated[bool, typer.Option("--published", help="Add the papers' published rows.")]
Control = Annotated[
    str | None,
    typer.Option(metavar="METHOD", help="The method to compare with: ERM, or else the first."),
]


def table(
    folders: Folders,
    format: Format = "text",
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
    else:
        result = DomainTable(studies, spread, published, metric)
    show(result.as_tables(), result.frame(notes=format == "json"), format)
    if format == "csv":
        log_notes(result.measured)


def leaderboard(folder: FolderArgument, format: Format = "text") -> None:
    """Rank a search's arms on their sources, with what each costs to train and to use."""
    from raydg.analysis.tables.formats import show
    from raydg.analysis.tables.leaderboard import Leaderboard

    board = Leaderboard(folder)
    show([board.as_table()], board.frame, format)


def best(
    folders: Folders,
    format: Literal["text", "markdown", "yaml", "json"] = "text",
    selection: Selection = None,
) -> None:
    """Print each study's winner. As YAML, a spec that runs the winners again."""
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.formats import show
    from raydg.analysis.tables.winners import best_frame, best_table
    from raydg.analysis.tables.winners_spec import winners_yaml

    studies = load_choices(folders, selection)
    if format == "yaml":
        print(winners_yaml(studies))
    else:
        show([best_table(studies)], best_frame(studies), format)


def compare(
    folders: Folders,
    control: Control = None,
    format: Format = "text",
    selection: Selection = None,
    metric: Metric = "accuracy",
) -> None:
    """Test methods against a control, and tuning against the paper's setting."""
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.comparisons import comparison_frame, comparisons, require_comparable
    from raydg.analysis.tables.formats import show

    studies = load_choices(folders, selection)
    require_comparable(studies)
    found = comparisons(studies, control, metric)
    show([comparison.as_table() for comparison in found], comparison_frame(found), format)


def report(
    folders: Folders,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    control: Control = None,
    selection: Selection = None,
    spread: Spread = "std",
    published: Published = False,
    tsne: Annotated[
        bool, typer.Option(help="Draw saved models' features, at seconds per model.")
    ] = True,
    figures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write each figure here, as PDF.")
    ] = None,
    metric: Metric = "accuracy",
    images: Annotated[
        bool, typer.Option("--images", help="Add thumbnails of mistakes and of suspected labels.")
    ] = False,
) -> None:
    """Write tables, comparisons and figures to one self-contained page."""
    from raydg.analysis.report import write_report
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.domains import DomainTable

    table = DomainTable(load_choices(folders, selection), spread, published, metric)
    write_report(table, out, control=control, tsne=tsne, figures=figures, images=images)
    print(out)


def audit(
    folder: FolderArgument,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="Where the images are now, as data.root=PATH."),
    ] = None,
    format: Literal["text", "markdown", "csv", "json"] = "text",
    copies: Annotated[
        bool, typer.Option(help="Look for near copies, which reads the images.")
    ] = True,
) -> None:
    """List the images that are most likely mislabelled, and near copies across splits."""
    from raydg.analysis.tables.formats import show
    from raydg.shipping.auditing.audit import audit_search

    show(*audit_search(folder, overrides or [], copies), format)


def dashboard(
    folder: FolderArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The journal to write.")
    ],
) -> None:
    """Write a search's studies to a file that optuna-dashboard opens."""
    from raydg.results.folder import Folder
    from raydg.search.dashboard import write_journal
    from raydg.search.study import read_studies

    write_journal(read_studies(Folder(folder)), out)
    print(shlex.join(["optuna-dashboard", str(out)]))
