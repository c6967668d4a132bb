"""The per-domain table: arms by targets, with data sets side by side."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ACCURACY, BALANCED, Metric, metric_named
from raydg.analysis.scores import (
    CellScores,
    flattered_cells,
    log_notes,
    require_counts,
    shown_cells,
    why_dropped,
)
from raydg.analysis.sources.best import with_best
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.published import PUBLISHED
from raydg.analysis.sources.study import (
    OVERALL,
    StoredStudy,
    blocks,
    joined,
    marked_frame,
    targets_of,
)
from raydg.analysis.statistics import images, paired
from raydg.analysis.tables import caption
from raydg.analysis.tables.estimates import estimate_columns, estimate_tables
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
    balanced, worst, lodo, lodo-balanced or oracle; by default, each search's own objective.
    `metric` is accuracy, balanced or worst-class. A `spread` of sem or ci adds that column, and
    `sources`, `measure`, `passes`, `balanced`, `won_by` and `estimate` appear where some row needs
    them. Why a cell is missing or provisional is logged.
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
        cells = _cells(choices, self.metric, self.spread, published)
        self.measured = [cell for cell in cells if cell.runs != PUBLISHED]
        self.published = [cell for cell in cells if cell.runs == PUBLISHED]
        misleads = self.metric == ACCURACY and flattered_cells(choices)
        self.balanced = _cells(choices, BALANCED, self.spread) if misleads else []
        """The cells in balanced accuracy, where accuracy alone would mislead."""

    def frame(self, notes: bool = False) -> pd.DataFrame:
        """One row per cell, as from `domain_table`."""
        combining, records = any(cell.passes for cell in self.measured), []
        won_by = {(c.block, c.arm, c.target): _won_by(c, self.measured) for c in self.measured}
        competing = any(cell.study.is_best for cell in self.measured)
        for cell in self.measured + self.published:
            record = {
                "dataset": cell.study.dataset,
                "method": cell.arm,
                "target": cell.study.target_name(cell.target),
                "mean": cell.score,
                "std": paired.spread(cell.seeds.values()),
                "n": len(cell.seeds),
                "selection": cell.selection,
                self.spread: self._spread(cell),
            } | cell.study.marks(self.metric)
            if not (cell.study.scored or cell.passes):
                record |= estimate_columns(cell.study, self.metric)
            if combining:
                record["passes"] = cell.passes or 1
            if competing:
                record["won_by"] = won_by.get((cell.block, cell.arm, cell.target))
            if notes:
                record |= {"note": cell.note, "demo": cell.study.demo and cell.runs != PUBLISHED}
            records.append(record)
        frame = marked_frame(records)
        if self.balanced:
            frame["balanced"] = pd.Series([cell.score for cell in self.balanced])
        return frame

    def _spread(self, cell: CellScores) -> float:
        return paired.spread(cell.seeds.values(), self.spread, cell.images)

    def as_tables(self) -> list[Table]:
        """For `show`: the estimates of searches that have no target, and then `as_table`."""
        return [*estimate_tables(self.studies, self.metric), self.as_table()]

    def as_table(self) -> Table:
        """The table with its caption and footnotes."""
        places = {(cell.block, cell.target): cell.study for cell in self.measured}
        names = list(blocks(self.studies))
        columns = [
            Column(s.heading(t), name if names[1:] else "") for (name, t), s in places.items()
        ]
        measures = {study.measure(self.metric) for study in self.studies}
        measure = measures.pop() if len(measures) == 1 else self.metric.title
        title = caption.titled(f"{measure.capitalize()} (%) on {listed(names)}", self.studies)
        # The row `best` has a section of its own, so it is not ranked against the arm it repeats.
        parts = [
            ([cell for cell in cells if cell.study.is_best == is_best], ending)
            for cells, ending in [(self.measured, ""), (self.balanced, ", balanced")]
            for is_best in (False, True)
        ]
        parts.append((self.published, ""))
        sections = [list(self._rows(cells, [*places], end)) for cells, end in parts if cells]
        return Table(title, ["Method", *columns], sections, self._caption())

    def _rows(
        self, cells: Sequence[CellScores], places: Sequence[tuple[str, str]], ending: str
    ) -> Iterator[list[Cell]]:
        columns = grouped(cells, lambda cell: (cell.block, cell.target))
        for arm, row in grouped(cells, lambda cell: cell.arm).items():
            # A paper's row has one note, at its name. Its cells have neither spread nor rank.
            is_published, shown = row[0].runs == PUBLISHED, {}
            for cell in row:
                spread = number(self._spread(cell), missing="")
                rank = _rank(cell, columns[cell.block, cell.target])
                marks = () if is_published else (spread, rank, cell.note)
                shown[cell.block, cell.target] = Cell(number(cell.score), *marks)
            label = caption.arm_label(arm, (cell.passes for cell in row)) + ending
            name = Cell(label, note=row[0].note if is_published else "")
            yield [name, *(shown.get(place, Cell("")) for place in places)]

    def _caption(self) -> list[str]:
        winners = [cell for cell in self.measured if not cell.passes]
        seeds = [len(cell.seeds) for cell in winners if cell.target in cell.study.columns]
        averaged = any(study.scored for study in self.studies)
        sentences = [(BALANCED if self.balanced else self.metric).meaning]
        sentences.append(caption.over_seeds(seeds, self.spread, averaged))
        if self.spread == "ci":
            sentences.append(caption.coverage(c.images for c in winners if len(c.seeds) > 1))
        for name, block in blocks(self.studies).items():
            first, shown = block[0], len(targets_of(block))
            domains = len(first.domains) - len(first.sources)
            if 0 < shown < domains:
                others = f"the {domains} other domains of {name}"
                whole = others if first.sources else f"{name}'s {domains} domains"
                sentences.append(f"The average covers {shown} of {whole}.")
        sentences += [caption.combined(self.studies), caption.shrinkage(self.studies)]
        sentences += caption.provenance(self.studies)
        if self.published:
            sentences.append("Published rows follow their papers' protocols and are not ranked.")
        return sentences


def _won_by(cell: CellScores, cells: Sequence[CellScores]) -> str | None:
    """The arm behind a cell of the row `best`, or the arms behind its average."""
    if not cell.study.is_best or not cell.seeds:
        return None
    row = (other for other in cells if (other.block, other.arm) == (cell.block, cell.arm))
    return listed(c.study.won_by for c in row if c.seeds and cell.target in (c.target, OVERALL))


def _rank(cell: CellScores, column: Sequence[CellScores]) -> str:
    """Means that print the same share a rank, and a mean that is alone in its column has none."""
    printed = [round(other.score, 1) for other in column if not math.isnan(other.score)]
    ranks = dict(zip(sorted(set(printed), reverse=True), ["best", "second"], strict=False))
    return ranks.get(round(cell.score, 1), "") if len(printed) > 1 else ""


def _cells(
    studies: Sequence[StoredStudy], metric: Metric, spread: str, published: bool = False
) -> list[CellScores]:
    """The table's cells, row by row, with each row's average."""
    shown, cells = shown_cells(with_best(studies), metric, published), []
    require_counts(shown, metric.title)
    if spread == "ci":
        shown = [cell._replace(images=images.of_cell(cell)) for cell in shown]
    for block in grouped(shown, lambda cell: cell.block).values():
        targets = targets_of(cell.study for cell in block)
        for row in grouped(block, lambda cell: cell.arm).values():
            # A paper gives its own average, and with no target there is none to take.
            cells += row if row[0].runs == PUBLISHED or not targets else _with_average(row, targets)
    return cells


def _with_average(row: Sequence[CellScores], targets: Sequence[str]) -> list[CellScores]:
    """One arm's cell for every target of its block, and then its average."""
    found, passes = {cell.target: cell for cell in row}, max(cell.passes for cell in row)
    blank = row[0]._replace(target=OVERALL, score=math.nan, seeds={}, passes=passes)
    why = "not combined" if passes else "not searched"
    cells = [found.get(target) or blank._replace(target=target, note=why) for target in targets]
    missing = [cell.target for cell in cells if not cell.seeds]
    if missing:
        lacking = "any target" if missing == targets else listed(missing)
        note = f"no average without a result for {lacking}"
        return [*cells, blank._replace(note=why_dropped(cells) or note)]
    seeds = paired.seed_averages([cell.seeds for cell in cells])
    note = "provisional" if any(cell.study.is_provisional() for cell in cells) else ""
    if any(len(cell.seeds) != len(seeds) for cell in cells):
        seeds, note = {}, joined(note, "no spread, because the targets' seeds differ")
    mean = fmean(cell.score for cell in cells)
    variance = images.of_average([cell.images for cell in cells])
    return [*cells, blank._replace(score=mean, seeds=seeds, note=note, images=variance)]
