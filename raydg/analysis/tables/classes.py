"""The per-class tables: classes by arms, one table per target."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ACCURACY, BALANCED
from raydg.analysis.scores import CellScores, log_notes, require_counts, shown_cells
from raydg.analysis.sources.best import with_best
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.study import Record, StoredStudy, joined, marked_frame
from raydg.analysis.statistics import images as sampling
from raydg.analysis.statistics import paired
from raydg.analysis.tables import caption
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.confusion import class_accuracies
from raydg.spec.names import match_name

_COLUMNS = ["dataset", "method", "target", "class", "mean", "std", "n", "images", "selection"]


def class_table(
    results: Results, selection: str | None = None, *, spread: str = "std"
) -> pd.DataFrame:
    """One row per method, target and class: the winner's accuracy, in per cent like `domain_table`.

    `n` counts the seeds, and `images` those of the class that a run was scored on. Why a method
    has no numbers is logged.
    """
    tables = ClassTables(load_choices(results, selection), spread)
    require_counts(tables.measured, "the classes")
    log_notes(tables.measured)
    return tables.frame()


class ClassTables:
    """Accuracy per class, as tables for people or a frame for programs."""

    def __init__(self, studies: Sequence[StoredStudy], spread: str = "std") -> None:
        self.spread = match_name(spread, list(paired.SPREADS), "spread")
        self.measured = shown_cells(with_best(studies), BALANCED)

    def frame(self, notes: bool = False) -> pd.DataFrame:
        records = []
        for cell in self.measured:
            extra = {"note": cell.note, "demo": cell.study.demo} if notes else {}
            records += [record | extra for record in self._records(cell).values()]
        return marked_frame(records) if records else pd.DataFrame(columns=_COLUMNS)

    def as_tables(self) -> list[Table]:
        by_target = grouped(self.measured, lambda cell: (cell.block, cell.target))
        return [self._table(cells) for cells in by_target.values()]

    def _records(self, cell: CellScores) -> dict[str, Record]:
        """Each class's record, from the runs of one arm on one target."""
        study, size, records = cell.study, len(cell.study.classes), {}
        accuracies = [100 * class_accuracies(counts, size) for counts in cell.counts]
        images = [np.bincount(counts["true"], counts["count"], size) for counts in cell.counts]
        for i, name in enumerate(study.classes):
            values = [float(run[i]) for run in accuracies if not math.isnan(run[i])]
            variance = self._variance(cell, i)
            records[name] = {
                "dataset": study.dataset,
                "method": cell.arm,
                "target": study.target_name(cell.target),
                "class": name,
                "mean": fmean(values) if values else math.nan,
                "std": paired.spread(values),
                "n": len(values),
                "images": fmean(run[i] for run in images) if images else math.nan,
                "selection": cell.selection,
                self.spread: paired.spread(values, self.spread, variance),
            } | study.marks(ACCURACY)
        return records

    def _variance(self, cell: CellScores, label: int) -> float:
        return sampling.of_cell(cell, label) if self.spread == "ci" else math.nan

    def _table(self, arms: Sequence[CellScores]) -> Table:
        """The table of one target, in which each of `arms` is a column."""
        studies, target = list(dict.fromkeys(arm.study for arm in arms)), arms[0].target
        studies = [study for study in studies if not study.is_best]
        columns = [self._records(arm) for arm in arms]
        body: list[list[Cell | str]] = []
        for name in dict.fromkeys(name for column in columns for name in column):
            records = [column.get(name) for column in columns]
            sizes = sorted(round(r["images"]) for r in records if r and r["images"] >= 0)
            images = " to ".join(f"{size:,}" for size in dict.fromkeys(sizes[:1] + sizes[-1:]))
            body.append([name, images, *map(self._cell, records, arms)])
        title = f"{studies[0].measure().capitalize()} (%) by class on {studies[0].block}"
        headings = ["Images", *(caption.arm_label(arm.arm, [arm.passes]) for arm in arms)]
        seeds = [len(arm.seeds) for arm in arms if not arm.passes]
        sentences = [caption.over_seeds(seeds, self.spread), caption.combined(studies)]
        if self.spread == "ci":
            sentences.insert(
                1, caption.coverage(sampling.of_cell(a) for a in arms if len(a.seeds) > 1)
            )
        return Table(
            caption.titled(f"{title}: {target}" if target else title, studies),
            ["Class", *map(Column, headings)],
            [body],
            sentences + caption.provenance(studies),
            [arm.note for arm in arms],  # A table of sweeps alone has no cell to carry these.
        )

    def _cell(self, record: Record | None, arm: CellScores) -> Cell:
        seeds, note = len(arm.seeds), arm.note
        if not record or not record["n"]:
            return Cell("-", note="no images" if seeds else note)
        if record["n"] < seeds:
            note = joined(note, f"only {record['n']} of {seeds} seeds had images of this class")
        return Cell(number(record["mean"]), number(record[self.spread], missing=""), note=note)
