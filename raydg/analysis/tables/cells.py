"""The numbers of a per-domain table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.metrics import ACCURACY, Metric
from raydg.analysis.selection.outcomes import Outcome, outcomes, require_counts
from raydg.analysis.selection.setting import Setting
from raydg.analysis.selection.study import Choice, blocks, targets_of
from raydg.analysis.statistics.paired import seed_averages
from raydg.wording import listed

_ORDINARY = Setting()


@dataclass(frozen=True)
class Cell:
    """A method's accuracy on one target, or on average."""

    dataset: str
    method: str
    target: str | None
    """None for the average or, where nothing is held out, for source validation."""
    selection: str
    mean: float = math.nan
    """In per cent, like `values`."""
    values: list[float] = field(default_factory=list)
    """One per seed; empty where no spread can be given."""
    note: str = ""
    demo: bool = False
    setting: Setting = _ORDINARY
    passes: int | None = None
    """Set for a combination: the networks that one prediction runs."""

    @property
    def block(self) -> str:
        return self.setting.heading(self.dataset)


def measured_cells(choices: Sequence[Choice], metric: Metric = ACCURACY) -> list[Cell]:
    found = [(outcomes(block, metric), targets_of(block)) for block in blocks(choices).values()]
    require_counts([one for block, _ in found for one in block], metric.title)
    return [
        cell
        for block, targets in found
        for row in grouped(block, lambda outcome: outcome.method).values()
        for cell in _row(row, targets)
    ]


def _row(row: Sequence[Outcome[float]], targets: Sequence[str]) -> list[Cell]:
    first, study = row[0], row[0].choice.study
    blank = Cell(
        study.dataset,
        first.method,
        None,
        first.choice.rule.name,
        demo=study.demo,
        setting=study.setting,
        passes=max(outcome.passes for outcome in row) if first.way else None,
    )
    by_target = {outcome.target: _cell(outcome, blank) for outcome in row}
    if not study.setting.held_out:
        return [by_target[None]]
    absent = "not combined" if first.way else "not searched"
    cells = [by_target.get(t) or replace(blank, target=t, note=absent) for t in targets]
    if missing := [str(one.target) for one in cells if not one.values]:
        lacking = "any target" if len(missing) == len(targets) else listed(missing)
        return [*cells, replace(blank, note=f"no average without a result for {lacking}")]
    notes = ["provisional"] if any(outcome.choice.provisional for outcome in row) else []
    averages = [100 * value for value in seed_averages([one.shown for one in row]).values()]
    if any(len(one.values) != len(averages) for one in cells):
        averages = []
        notes.append("no spread, because the targets' seeds differ")
    centre = fmean([one.mean for one in cells])
    return [*cells, replace(blank, mean=centre, values=averages, note="; ".join(notes))]


def _cell(outcome: Outcome[float], blank: Cell) -> Cell:
    values = [100 * value for value in outcome.shown.values()]
    return replace(
        blank,
        target=outcome.target,
        selection=outcome.choice.rule.name,
        mean=fmean(values) if values else math.nan,
        values=values,
        note=outcome.note,
        passes=outcome.passes if outcome.way else None,
    )
