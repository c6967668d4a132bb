"""The per-class tables: classes by arms, one table per target."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from raydg.analysis.grouping import split
from raydg.analysis.measures import ACCURACY, BALANCED
from raydg.analysis.scores import CELL, log_notes, require_counts, score_frame
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.study import Record, StoredStudy, joined, marked_frame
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
        self.measured = score_frame(studies, BALANCED).query("shown")

    def frame(self, notes: bool = False) -> pd.DataFrame:
        records = []
        for rows in split(self.measured, CELL).values():
            extra = {"note": rows.note.iloc[0], "demo": rows.study.iloc[0].demo} if notes else {}
            records += [record | extra for record in self._records(rows)]
        return marked_frame(records) if records else pd.DataFrame(columns=_COLUMNS)

    def as_tables(self) -> list[Table]:
        return [self._table(rows) for rows in split(self.measured, ["block", "target"]).values()]

    def _records(self, rows: pd.DataFrame) -> Iterator[Record]:
        """One record per class, from the runs of one arm on one target."""
        first, runs = rows.iloc[0], rows.counts.dropna()
        study, size = first.study, len(first.study.classes)
        accuracies = [100 * class_accuracies(counts, size) for counts in runs]
        images = [np.bincount(counts["true"], counts["count"], size) for counts in runs]
        for i, name in enumerate(study.classes):
            values = [float(run[i]) for run in accuracies if not math.isnan(run[i])]
            yield {
                "dataset": study.dataset,
                "method": first.arm,
                "target": study.target_name(first.target),
                "class": name,
                "mean": fmean(values) if values else math.nan,
                "std": paired.spread(values),
                "n": len(values),
                "images": fmean(run[i] for run in images) if images else math.nan,
                "selection": first.selection,
                self.spread: paired.spread(values, self.spread),
            } | study.marks(ACCURACY)

    def _table(self, scores: pd.DataFrame) -> Table:
        studies, target, arms = scores.study.unique(), scores.target.iloc[0], split(scores, "arm")
        found = {arm: {r["class"]: r for r in self._records(rows)} for arm, rows in arms.items()}
        notes = {arm: rows.note.iloc[0] for arm, rows in arms.items()}
        seeds = {arm: rows.seed.count() for arm, rows in arms.items()}
        body = []
        for name in dict.fromkeys(name for records in found.values() for name in records):
            records = {arm: found[arm].get(name) for arm in arms}
            sizes = sorted(round(r["images"]) for r in records.values() if r and r["images"] >= 0)
            images = " to ".join(f"{size:,}" for size in dict.fromkeys(sizes[:1] + sizes[-1:]))
            body.append([name, images, *(self._cell(records[a], seeds[a], notes[a]) for a in arms)])
        title = f"{studies[0].measure().capitalize()} (%) by class on {studies[0].block}"
        headings = ["Images", *(caption.arm_label(arm, rows.passes) for arm, rows in arms.items())]
        winners = [seeds[arm] for arm, rows in arms.items() if not rows.passes.any()]
        sentences = [caption.over_seeds(winners, self.spread), caption.combined(studies)]
        return Table(
            caption.titled(f"{title}: {target}" if target else title, studies),
            ["Class", *map(Column, headings)],
            [body],
            sentences + caption.provenance(studies),
            list(notes.values()),  # A table of sweeps alone has no cell that could carry these.
        )

    def _cell(self, record: Record | None, seeds: int, note: str) -> Cell:
        if not record or not record["n"]:
            return Cell("-", note="no images" if seeds else note)
        if record["n"] < seeds:
            note = joined(note, f"only {record['n']} of {seeds} seeds had images of this class")
        return Cell(number(record["mean"]), number(record[self.spread], missing=""), note=note)
