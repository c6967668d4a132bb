"""The per-domain table: arms by targets, with data sets side by side."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.grouping import split
from raydg.analysis.measures import ACCURACY, BALANCED, Metric, metric_named
from raydg.analysis.scores import by_seed, flattered_cells, log_notes, require_counts, score_frame
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.published import PUBLISHED
from raydg.analysis.sources.study import (
    OVERALL,
    Record,
    StoredStudy,
    blocks,
    joined,
    marked_frame,
    targets_of,
)
from raydg.analysis.statistics import paired
from raydg.analysis.tables import caption
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.errors import InputError
from raydg.spec.names import match_name
from raydg.wording import listed


def domain_table(
    results: Results,
    selection: str | None = None,
    *,
    spread: str = "std",
    published: bool = False,
    metric: str = "accuracy",
) -> pd.DataFrame:
    """One row per cell, in per cent: dataset, method, target, mean, std, n, selection.

    `load_runs` and `best_configs` give fractions instead. `selection` is source, shifted, loss,
    balanced, worst, lodo or oracle; by default, each search's own objective. `metric` is accuracy,
    balanced or worst-class. A `spread` of sem or ci adds that column, and `sources`, `measure`,
    `passes` and `balanced` appear where some row needs them. Why a cell is missing or provisional
    is logged.
    """
    table = DomainTable(load_choices(results, selection), spread, published, metric)
    log_notes(table.measured)
    return table.frame()


class DomainTable:
    """Target accuracy per method and domain, as a table for people or a frame for programs."""

    def __init__(
        self,
        choices: Sequence[StoredStudy],
        spread: str = "std",
        published: bool = False,
        metric: str = "accuracy",
    ) -> None:
        self.studies, self.spread = choices, match_name(spread, list(paired.SPREADS), "spread")
        self.metric = metric_named(metric)
        if published and self.metric != ACCURACY:
            raise InputError(f"The published rows are plain accuracies, not {self.metric.title}.")
        cells = _cells(choices, self.metric, published)
        self.measured = cells[cells.selection != PUBLISHED].reset_index(drop=True)
        self.published = cells[cells.selection == PUBLISHED]
        misleads = self.metric == ACCURACY and flattered_cells(choices)
        self.balanced = _cells(choices, BALANCED) if misleads else cells[:0]
        """A frame of the cells in balanced accuracy, where accuracy alone would mislead."""

    def frame(self, notes: bool = False) -> pd.DataFrame:
        """One row per cell, as from `domain_table`."""
        combining, records = self.measured.passes.any(), []
        for cell in [*self.measured.itertuples(), *self.published.itertuples()]:
            record = {
                "dataset": cell.study.dataset,
                "method": cell.arm,
                "target": cell.study.target_name(cell.target),
                "mean": cell.score,
                "std": paired.spread(cell.seeds),
                "n": len(cell.seeds),
                "selection": cell.selection,
                self.spread: paired.spread(cell.seeds, self.spread),
            } | cell.study.marks(self.metric)
            if combining:
                record["passes"] = cell.passes or 1
            if notes:
                record |= {"note": cell.note, "demo": cell.study.demo and cell.runs != PUBLISHED}
            records.append(record)
        frame = marked_frame(records)
        return frame.assign(balanced=self.balanced.score) if len(self.balanced) else frame

    def as_table(self) -> Table:
        """The table with its caption and footnotes, for `show`."""
        places = {(cell.block, cell.target): cell.study for cell in self.measured.itertuples()}
        names = list(blocks(self.studies))
        columns = [
            Column(s.heading(t), name if names[1:] else "") for (name, t), s in places.items()
        ]
        measures = {study.measure(self.metric) for study in self.studies}
        measure = measures.pop() if len(measures) == 1 else self.metric.title
        title = caption.titled(f"{measure.capitalize()} (%) on {listed(names)}", self.studies)
        parts = [(self.measured, ""), (self.balanced, ", balanced"), (self.published, "")]
        sections = [list(self._rows(cells, [*places], end)) for cells, end in parts if len(cells)]
        return Table(title, ["Method", *columns], sections, self._caption())

    def _rows(
        self, cells: pd.DataFrame, places: Sequence[tuple[str, str]], ending: str
    ) -> Iterator[list[Cell]]:
        # Means that print the same share a rank, and a mean that is alone in its column has none.
        printed = cells.score.map(lambda mean: round(mean, 1)).groupby([cells.block, cells.target])
        ranks = printed.rank("dense", ascending=False).where(printed.transform("count") > 1)
        for arm, row in split(cells.assign(place=ranks), "arm").items():
            is_published, shown = row.selection.iloc[0] == PUBLISHED, {}
            for cell in row.itertuples():
                spread = number(paired.spread(cell.seeds, self.spread), missing="")
                rank = {1: "best", 2: "second"}.get(cell.place, "")
                marks = () if is_published else (spread, rank, cell.note)
                shown[cell.block, cell.target] = Cell(number(cell.score), *marks)
            label = caption.arm_label(arm, row.passes) + ending
            name = Cell(label, note=row.note.iloc[0] if is_published else "")
            yield [name, *(shown.get(place, Cell("")) for place in places)]

    def _caption(self) -> list[str]:
        winners = self.measured[self.measured.passes == 0].itertuples()
        seeds = [len(cell.seeds) for cell in winners if cell.target in cell.study.columns]
        averaged = any(study.scored for study in self.studies)
        sentences = [(BALANCED if len(self.balanced) else self.metric).meaning]
        sentences.append(caption.over_seeds(seeds, self.spread, averaged))
        for name, block in blocks(self.studies).items():
            first, shown = block[0], len(targets_of(block))
            domains = len(first.domains) - len(first.sources)
            if 0 < shown < domains:
                others = f"the {domains} other domains of {name}"
                whole = others if first.sources else f"{name}'s {domains} domains"
                sentences.append(f"The average covers {shown} of {whole}.")
        sentences += [caption.combined(self.studies), caption.shrinkage(self.studies)]
        sentences += caption.provenance(self.studies)
        if len(self.published):
            sentences.append("Published rows follow their papers' protocols and are not ranked.")
        return sentences


def _cells(studies: Sequence[StoredStudy], metric: Metric, published: bool = False) -> pd.DataFrame:
    """`score_frame` with one row per cell: `score` is the mean, and `seeds` has each seed's."""
    scores = score_frame(studies, metric, published)
    if metric.of_classes:
        require_counts(scores, metric.title)
    records: list[Record] = []
    for block in split(scores[scores.shown], "block").values():
        targets = targets_of(block.study.unique())
        for arm in split(block, "arm").values():
            cells = {
                target: dict(rows.iloc[0]) | {"score": fmean(rows.score), "seeds": by_seed(rows)}
                for target, rows in split(arm, "target").items()
            }
            # A paper gives its own average, and with no target there is none to take.
            is_whole = arm.runs.iloc[0] == PUBLISHED or not targets
            records += cells.values() if is_whole else _with_average(cells, targets)
    return pd.DataFrame(record | {"seeds": [*record["seeds"].values()]} for record in records)


def _with_average(found: dict[str, Record], targets: Sequence[str]) -> list[Record]:
    """One arm's cell for every target of its block, and then its average."""
    passes = max(cell["passes"] for cell in found.values())
    blank: Record = next(iter(found.values())) | {"score": math.nan, "seeds": {}, "passes": passes}
    absent: Record = blank | {"note": "not combined" if passes else "not searched"}
    cells: list[Record] = [found.get(target) or absent | {"target": target} for target in targets]
    missing = [cell["target"] for cell in cells if not cell["seeds"]]
    if missing:
        lacking = "any target" if missing == targets else listed(missing)
        note = f"no average without a result for {lacking}"
        return [*cells, blank | {"target": OVERALL, "note": note}]
    seeds = paired.seed_averages([cell["seeds"] for cell in cells])
    note = "provisional" if any(cell["study"].is_provisional() for cell in cells) else ""
    if any(len(cell["seeds"]) != len(seeds) for cell in cells):
        seeds, note = {}, joined(note, "no spread, because the targets' seeds differ")
    mean = fmean(cell["score"] for cell in cells)
    return [*cells, blank | {"target": OVERALL, "score": mean, "seeds": seeds, "note": note}]
