"""The per-domain table: methods by targets, with data sets side by side."""

import logging
import math
from collections.abc import Sequence
from typing import Literal

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.imbalance import flattered
from raydg.analysis.selection.metrics import ACCURACY, BALANCED, metric_named
from raydg.analysis.selection.setting import filled_marks
from raydg.analysis.selection.study import Choice, blocks, targets_of
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.statistics import paired
from raydg.analysis.tables.caption import (
    combined,
    over_seeds,
    provenance,
    row_label,
    shrinkage,
    titled,
)
from raydg.analysis.tables.cells import Cell, measured_cells
from raydg.analysis.tables.published import PUBLISHED, published_cells
from raydg.analysis.tables.table import Column, Entry, Table
from raydg.errors import InputError
from raydg.spec.names import match_name
from raydg.wording import listed, printable

log = logging.getLogger(__name__)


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
    table.log_notes()
    return table.frame()


class DomainTable:
    """Target accuracy per method and domain, as a table for people or a frame for programs."""

    def __init__(
        self,
        choices: Sequence[Choice],
        spread: str = "std",
        published: bool = False,
        metric: str = "accuracy",
    ) -> None:
        self.choices, self.spread = choices, match_name(spread, list(paired.SPREADS), "spread")
        self.metric = metric_named(metric)
        if published and self.metric != ACCURACY:
            raise InputError(f"The published rows are plain accuracies, not {self.metric.title}.")
        self.measured = measured_cells(choices, self.metric)
        is_flattered = self.metric == ACCURACY and flattered(choices)
        self.balanced = measured_cells(choices, BALANCED) if is_flattered else []
        """Cell for cell beside `measured`, where accuracy alone would mislead."""
        self.published = published_cells(choices) if published else []

    def frame(self, notes: bool = False) -> pd.DataFrame:
        """One row per cell, as from `domain_table`."""
        combining = any(cell.passes for cell in self.measured)
        frame = pd.DataFrame(
            {
                "dataset": cell.dataset,
                "method": cell.method,
                "target": cell.setting.tidy(cell.target),
                "mean": cell.mean,
                "std": paired.deviation(cell.values),
                "n": len(cell.values),
                "selection": cell.selection,
                self.spread: paired.spread(cell.values, self.spread),
            }
            | cell.setting.marks(self.metric)
            | ({"passes": cell.passes or 1} if combining else {})
            | ({"note": cell.note, "demo": cell.demo} if notes else {})
            for cell in [*self.measured, *self.published]
        )
        if self.balanced:
            frame["balanced"] = pd.Series([cell.mean for cell in self.balanced])
        return filled_marks(frame)

    def log_notes(self) -> None:
        for cell in self.measured:
            if cell.note:
                place = f"{cell.block}, {cell.method}, {cell.setting.tidy(cell.target)}"
                log.warning("%s", printable(f"{place}: {cell.note}"))

    def as_table(self) -> Table:
        """The table with its caption and footnotes, for `show`."""
        places = {(cell.block, cell.target): cell.setting for cell in self.measured}
        names = list(blocks(self.choices))
        columns = [
            Column(s.column(t), name if names[1:] else "") for (name, t), s in places.items()
        ]
        measures = {setting.measure(self.metric) for setting in places.values()}
        measure = measures.pop() if len(measures) == 1 else self.metric.title
        table = Table(
            titled(f"{measure.capitalize()} (%) on {listed(names)}", self.choices),
            [Column("Method", numeric=False), *columns],
            caption=self._caption(),
        )
        for cells in filter(None, [self.measured, self.balanced, self.published]):
            section = []
            for method, row in grouped(cells, lambda cell: cell.method).items():
                by_place = {(cell.block, cell.target): cell for cell in row}
                source = table.footnote(row[0].note) if cells is self.published else None
                entries = [self._entry(by_place.get(place), cells, table) for place in places]
                label = row_label(method, (cell.passes for cell in row))
                label += ", balanced" if cells is self.balanced else ""
                section.append([Entry(label, note=source), *entries])
            table.sections.append(section)
        return table

    grid = as_table  # The name that released scripts call.

    def _entry(self, cell: Cell | None, among: Sequence[Cell], table: Table) -> Entry:
        if cell is None:
            return Entry("")
        text = "-" if math.isnan(cell.mean) else f"{cell.mean:.1f}"
        if cell.selection == PUBLISHED:
            return Entry(text)
        spread = paired.spread(cell.values, self.spread)
        shown = "" if math.isnan(spread) else f"{spread:.1f}"
        return Entry(text, shown, self._rank(cell, among), table.footnote(cell.note))

    def _rank(self, cell: Cell, among: Sequence[Cell]) -> Literal["best", "second", ""]:
        """Means that print the same share a rank. Published rows are not ranked."""
        column = [
            round(other.mean, 1)
            for other in among
            if (other.block, other.target) == (cell.block, cell.target)
            and not math.isnan(other.mean)
        ]
        if len(column) < 2 or math.isnan(cell.mean):
            return ""
        better = len({value for value in column if value > round(cell.mean, 1)})
        return "best" if better == 0 else "second" if better == 1 else ""

    def _caption(self) -> list[str]:
        seeds = [
            len(c.values)
            for c in self.measured
            if not c.passes and (c.target or not c.setting.held_out)
        ]
        averaged = any(choice.study.scored for choice in self.choices)
        sentences = [
            *filter(None, [(BALANCED if self.balanced else self.metric).meaning]),
            *over_seeds(seeds, self.spread, averaged),
        ]
        for name, block in blocks(self.choices).items():
            shown, study = len(targets_of(block)), block[0].study
            if 0 < shown < (domains := len(study.domains) - len(study.setting.sources)):
                whole = (
                    f"the {domains} other domains of {name}"
                    if study.setting.sources
                    else f"{name}'s {domains} domains"
                )
                sentences.append(f"The average covers {shown} of {whole}.")
        sentences += combined(self.choices) + shrinkage(self.choices) + provenance(self.choices)
        if self.published:
            sentences.append("Published rows follow their papers' protocols and are not ranked.")
        return sentences
