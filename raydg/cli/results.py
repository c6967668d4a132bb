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
    """Print target accuracy per method and domain.

    --selection picks each study's trial by its mean over the seeds, and never the checkpoint. Only
    a trial with all its seeds can win, and a tie goes to the earlier one. `oracle` picks on the
    target, and is labelled wherever it appears. --metric never changes which trial wins. LaTeX
    needs booktabs.

    The best of a column is bold, and the second underlined. The average's spread is that of the
    per-seed averages. Balanced accuracy is shown too where it is five points below accuracy. With
    `search.confirm_seeds`, cells show the fresh seeds once all have run. Under `search.across`, the
    row `best` repeats each target's best arm, and is not ranked.

    CSV has dataset, method, target, mean, std, n and selection, in per cent, and where they apply
    sem, ci, balanced, sources, measure, passes, won_by, estimate, estimate_worst and
    held_out_SOURCE. JSON adds note and demo. In CSV, a name that a spreadsheet would run as a
    formula gets a leading apostrophe.
    """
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
    """Rank a search's arms on their sources, with what each costs to train and to use.

    With several targets the scores are means over them. Each target is another's source, so to pick
    an arm by these means is not blind to it, as the table's row `best` is.

    CSV and JSON have the winner's score, val_acc, val_balanced, holdout_acc and holdout_balanced;
    sample_acc, from the screen of backbones; wins, targets, trials, run_seconds, feature_seconds
    and closed; and, for one prediction, passes_per_image, image_size, ms_per_image and megabytes.
    Arms that share features each show their time. ms_per_image leaves out the drawing of views, and
    is blank where all features came from the cache, or for AdaIN views that are frozen or reused.
    """
    from raydg.analysis.tables.formats import show
    from raydg.analysis.tables.leaderboard import Leaderboard

    board = Leaderboard(folder)
    show([board.as_table()], board.frame, format)


def best(
    folders: Folders,
    format: Literal["text", "markdown", "yaml", "json"] = "text",
    selection: Selection = None,
) -> None:
    """Print each study's winner. As YAML, a spec that runs the winners again.

    Tied trials are those that a paired t-test over seeds cannot tell from the winner (5%,
    Bonferroni). Many ties mean that the winner's exact values matter little, and under five seeds
    all trials tie.

    With targets=none, the YAML's spec gives each method the winner that led its own trial 0 by most
    on the sources. No score on a target is read for that.

    JSON has dataset, method, target, trial, params, val_acc, test_acc, selection, score,
    tied_trials and note, with accuracies as fractions. After fresh seeds test_acc is theirs, beside
    search_test_acc, confirmed_score and confirm_seeds.
    """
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
    """Test methods against a control, and tuning against the paper's setting.

    Each cell is a two-sided t-test, paired by seed and by image, and Bonferroni-corrected among the
    averages or among the other cells. Methods are compared on fresh seeds where both sides have
    them. Tuning is judged on the search's seeds, which can favour the winner. Under five seeds
    there is no verdict, and an ensemble or soup is one value that is not tested. Folders of
    different images are refused.

    CSV and JSON have question, dataset, method, against, target, mean, low, high, p, n, verdict,
    selection and note, in points. Where the sides differ in cost they gain passes_per_image and
    image_size, and both with the prefix against_.
    """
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
    """Write tables, comparisons and figures to one self-contained page.

    The page has no scripts, loads nothing, and shows no image without --images. A parameter's
    importance is Optuna's mean decrease in impurity, and needs two finished trials per parameter.
    The t-SNE needs `search.save_models`.
    """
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
    """List the images that are most likely mislabelled, and near copies across splits.

    A label's support is the mean of its probability while its domain was held out, and of its share
    among the ten images of that domain that were answered most alike. Labels with under half of the
    support are listed, the least first. Near copies are pairs that are far closer to each other
    than to their tenth neighbours.

    CSV and JSON have image, domain, label, predicted, probability, finding (label or copy) and
    copy_of.
    """
    from raydg.analysis.tables.formats import show
    from raydg.shipping.auditing.audit import audit_search

    show(*audit_search(folder, overrides or [], copies), format)


def dashboard(
    folder: FolderArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The journal to write.")
    ],
) -> None:
    """Write a search's studies to a file that optuna-dashboard opens.

    The viewer comes with raydg's `dashboard` extra.
    """
    from raydg.results.folder import Folder
    from raydg.search.dashboard import write_journal
    from raydg.search.study import read_studies

    write_journal(read_studies(Folder(folder)), out)
    print(shlex.join(["optuna-dashboard", str(out)]))
