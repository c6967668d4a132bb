"""What the report says, and in which order."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raydg.analysis.figures.captioned import CaptionedFigure
from raydg.analysis.figures.confusion import confusion_figure
from raydg.analysis.figures.differences import differences_figure
from raydg.analysis.figures.parameters import importance_figure, sensitivity_figure
from raydg.analysis.figures.trials import progress_figure, selection_figure
from raydg.analysis.figures.winners import curves_figure, features_figure
from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE, Metric
from raydg.analysis.report.held_out import Gallery, held_out_items
from raydg.analysis.sources.held_out import leaders
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import OVERALL, Record, StoredStudy, blocks
from raydg.analysis.statistics.sensitivity import TRIALS_PER_PARAMETER
from raydg.analysis.tables.caption import arm_label
from raydg.analysis.tables.classes import ClassTables
from raydg.analysis.tables.comparisons import Comparison, answer
from raydg.analysis.tables.domains import DomainTable
from raydg.analysis.tables.objectives import quality_frame, quality_tables
from raydg.analysis.tables.table import Column, Table, number
from raydg.analysis.tables.winners import best_table
from raydg.errors import InputError
from raydg.wording import counted, printable, settings

log = logging.getLogger(__name__)

_MOST_OPEN_CLASSES = 20


class Collapsed(NamedTuple):
    """A figure or a table that the reader opens."""

    captioned: CaptionedFigure | Table


Item = Table | CaptionedFigure | Gallery | Collapsed | str


class Chapter(NamedTuple):
    """A heading of the report and what stands under it. One arm's chapter is `nested`."""

    title: str
    items: Sequence[Item | None]
    nested: bool = False


def facts(studies: Sequence[StoredStudy]) -> list[str]:
    """How much ran, for the top of the page."""
    own = searches(studies)
    runs = [(str(study.folder), row) for study in own for row in study.runs]
    # Studies that share a run each have a row for it. The rows of an older folder name no run.
    named = [(folder, row.run) for folder, row in runs if isinstance(row.run, str)]
    shared = len(named) - len(set(named))
    whose = "raydg " if len(own) < len(studies) else ""
    counts = {
        "method": len({study.method for study in studies}),
        "target": len({(study.dataset, target) for study in studies for target in study.scored}),
        f"{whose}trial": sum(len(study.trials) for study in own),
        f"{whose}run": len(runs) - shared,
        "failed run": sum(row.status == "failed" for _, row in runs),
    }
    return [counted(count, noun) for noun, count in counts.items() if count]


def answers(comparison: Comparison) -> Iterator[Record]:
    """Each arm's answer on average, for the top of the page."""
    differences = comparison.differences
    for row in differences[differences.target == OVERALL].itertuples():
        points = [number(row.mean, "+.1f", ""), number(row.high - row.mean, missing="")]
        yield {
            "arm": arm_label(row.arm, [row.passes]),
            "gap": " ± ".join(filter(None, points)),
            "verdict": row.verdict,
            "answer": answer(row) if row.n else "no result",
        }


def chapters(
    table: DomainTable, found: Sequence[Comparison], tsne: bool, images: bool
) -> Iterator[Chapter]:
    """This is a generator, so that only one chapter's figures are in memory."""
    studies, own = table.studies, searches(table.studies)
    folders = grouped(own, lambda study: str(study.folder)).values()
    yield Chapter("Accuracy", [table.as_table()])
    yield Chapter(
        "Mistakes", [_folded(x) for arms in folders for x in held_out_items(arms, images)]
    )
    for question, title in [("control", "Against the control"), ("tuning", "Did tuning help?")]:
        asked = [comparison for comparison in found if comparison.question == question]
        yield Chapter(
            title, [x for one in asked for x in (differences_figure(one), one.as_table())]
        )
    yield Chapter("Classes", _classes(table))
    yield Chapter("Winners", [best_table(studies)])
    yield Chapter("Objectives", _objectives(own, table.metric))
    yield Chapter("Learning curves", [curves_figure(searches(b)) for b in blocks(own).values()])
    leading = [study.method for arms in folders for study in leaders(arms)]
    for name, block in blocks(studies).items():
        for method, arm in grouped(searches(block), lambda study: study.method).items():
            if arm[0].search.across and method not in leading:
                continue  # An arm that lost had few trials, and its figures would take seconds.
            title = f"{method} on {name}" if len(blocks(studies)) > 1 else method
            yield Chapter(title, _figures(arm, tsne), nested=True)
    yield Chapter("Failures", [_failures(own)])
    yield Chapter("Setup", [_setup(studies)])


def _classes(table: DomainTable) -> list[Item]:
    classes = ClassTables(table.studies, table.spread)
    tables = classes.as_tables() if any(cell.seeds for cell in classes.measured) else []
    return [*map(_folded, tables)]


def _objectives(studies: Sequence[SearchStudy], metric: Metric) -> Sequence[Item]:
    try:
        return quality_tables(quality_frame(studies, metric))
    except InputError as lacking:  # The winners may have the metric while older trials do not.
        return [str(lacking)]


def _folded(item: Item) -> Item:
    """A table of many classes starts closed."""
    return (
        Collapsed(item)
        if isinstance(item, Table) and len(item.sections[0]) > _MOST_OPEN_CLASSES
        else item
    )


def _figures(arm: Sequence[SearchStudy], tsne: bool) -> list[Item | None]:
    log.info("Drawing the figures of %s.", printable(arm[0].method))
    on_objective = sensitivity_figure(arm, arm[0].own_rule)
    importance: Item | None = importance_figure(arm)
    searched = max(len(study.plan.space) for study in arm)
    if not importance and searched > 1:
        importance = (
            f"No importances: {searched} parameters take "
            f"{TRIALS_PER_PARAMETER * searched} finished trials that differ in score."
        )
    return [
        progress_figure(arm),
        sensitivity_figure(arm, ORACLE),
        on_objective and Collapsed(on_objective),
        importance,
        selection_figure(arm),
        confusion_figure(arm),
        features_figure(arm) if tsne else None,
    ]


def _failures(studies: Sequence[SearchStudy]) -> Table | None:
    causes = Counter(
        (study.block, study.method, study.target, run.error or "no reason")
        for study in studies
        for run in study.runs
        if run.status == "failed"
    )
    columns: list[Column | str] = ["Data set", "Method", "Target", "Error", Column("Runs")]
    rows = [[*cause, str(runs)] for cause, runs in sorted(causes.items())]
    return Table(counted(causes.total(), "failed run"), columns, [rows]) if causes else None


def _setup(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    for folder, alike in grouped(studies, lambda study: str(study.folder)).items():
        shared = {
            key: value
            for key, value in alike[0].protocol.items()
            if value is not None and all(study.protocol.get(key) == value for study in alike)
        }
        rows.append([folder, settings(shared)])
    columns = ["Folder", "Settings that all its methods share"]
    return Table("Where the runs come from", columns, [rows])
