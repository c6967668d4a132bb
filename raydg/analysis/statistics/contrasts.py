"""Paired differences in accuracy: against a control, and against the untuned setting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.metrics import ACCURACY, Metric
from raydg.analysis.selection.outcomes import Outcome, outcomes, untuned
from raydg.analysis.selection.study import BySeed, Choice, targets_of
from raydg.analysis.statistics import paired
from raydg.wording import listed

Verdict = Literal["better", "worse", "unclear", "missing"]


@dataclass(frozen=True)
class Contrast:
    """A method's tested difference from a baseline, on one target or on average."""

    method: str
    target: str | None
    """None for the average or, where nothing is held out, for source validation."""
    selection: str
    difference: paired.Difference | None
    """In percentage points, with its interval and p-value corrected."""
    note: str
    provisional: bool = False
    passes: int | None = None
    """Set for a combination: the networks that one prediction runs."""
    tested: bool = True
    """Not where a side is a combination, which is one value."""

    @property
    def verdict(self) -> Verdict:
        if not self.difference:
            return "missing"
        if self.difference.is_clear:
            return "better" if self.difference.mean > 0 else "worse"
        return "unclear"


class _Gaps(NamedTuple):
    """Each seed's difference in percentage points, before it is tested."""

    by_seed: BySeed
    note: str
    provisional: bool = False
    tested: bool = True


_Row = dict[str | None, _Gaps]


def against_control(
    block: Sequence[Choice], control: str, metric: Metric = ACCURACY
) -> list[Contrast]:
    """`block` holds the choices of one data set and setting."""
    rows = grouped(found := outcomes(block, metric), lambda one: one.method)
    controls = {one.target: one for one in rows.pop(control, [])}
    return _tested({method: _control_row(row, controls) for method, row in rows.items()}, found)


def against_untuned(block: Sequence[Choice], metric: Metric = ACCURACY) -> list[Contrast]:
    """Winners against trial 0, which has only the search's seeds."""
    found = [one for one in outcomes(block, metric) if not one.way]
    rows: dict[str, _Row] = {
        method: {one.target: _tuning_gaps(one, metric) for one in row}
        for method, row in grouped(found, lambda one: one.method).items()
        if any(one.choice.study.budget > 1 for one in row)
    }
    return _tested(rows, found)


def _control_row(row: Sequence[Outcome[float]], controls: dict[str | None, Outcome[float]]) -> _Row:
    pairs = [(one, controls[one.target]) for one in row if one.target in controls]
    decided = [side.choice for pair in pairs for side in pair if side.choice.winners]
    # Fresh seeds pair only with fresh seeds, so a row uses them everywhere or nowhere.
    fresh = all(choice.confirmed for choice in decided)
    gaps: _Row = {one.target: _Gaps({}, "the control lacks this target") for one in row}
    for one, control in pairs:
        notes = [one.note, control.note and f"the control: {control.note}"]
        provisional = one.choice.provisional or control.choice.provisional
        if one.way or control.way:
            first, second = (
                {0: fmean(o.shown.values())} if o.shown else {} for o in (one, control)
            )
            gaps[one.target] = _gaps(first, second, notes, provisional)._replace(tested=False)
            continue
        if not fresh and (one.choice.confirmed or control.choice.confirmed):
            notes.append("on the search's seeds, because not all of this row has fresh ones")
        first, second = (o.confirmed if fresh else o.searched for o in (one, control))
        gaps[one.target] = _gaps(first, second, notes, provisional)
    return gaps


def _tuning_gaps(outcome: Outcome[float], metric: Metric) -> _Gaps:
    choice, (first_trial, caveat) = outcome.choice, untuned(outcome, metric)
    kept = choice.winners and all(winner.trial == 0 for winner in choice.winners)
    notes = [outcome.note, caveat, "trial 0 won" if kept else ""]
    return _gaps(outcome.searched, first_trial, notes, choice.provisional)


def _gaps(first: BySeed, second: BySeed, notes: Sequence[str], provisional: bool) -> _Gaps:
    gaps = {seed: 100 * gap for seed, gap in paired.gaps(first, second).items()}
    note = "; ".join(filter(None, notes)) or ("" if gaps else "no seed in common")
    return _Gaps(gaps, note, provisional)


def _tested(rows: dict[str, _Row], found: Sequence[Outcome[float]]) -> list[Contrast]:
    """The averages are one family of tests, and the single targets another."""
    targets = targets_of([one.choice for one in found])
    cells: dict[tuple[str, str | None], _Gaps] = {}
    for method, row in rows.items():
        whole = {target: row.get(target, _Gaps({}, "not searched")) for target in targets}
        cells |= {(method, target): gaps for target, gaps in whole.items()}
        cells[method, None] = _average(whole) if targets else row[None]
    tests = Counter(t is None for (_, t), gaps in cells.items() if gaps.by_seed and gaps.tested)
    rules = {one.method: one.choice.rule.name for one in found}
    combinations = grouped((one for one in found if one.way), lambda one: one.method)
    passes = {method: max(one.passes for one in row) for method, row in combinations.items()}
    return [
        Contrast(
            method,
            target,
            rules[method],
            paired.t_test(by_seed, tests[target is None] or 1) if by_seed else None,
            note,
            provisional,
            passes.get(method),
            tested,
        )
        for (method, target), (by_seed, note, provisional, tested) in cells.items()
    ]


def _average(row: dict[str, _Gaps]) -> _Gaps:
    if missing := [target for target, gaps in row.items() if not gaps.by_seed]:
        return _Gaps({}, f"no average without a result for {listed(missing)}")
    averages = paired.seed_averages([gaps.by_seed for gaps in row.values()])
    provisional = any(gaps.provisional for gaps in row.values())
    notes = ["provisional"] if provisional else []
    if any(len(gaps.by_seed) != len(averages) for gaps in row.values()):
        notes.append(f"the targets have only {len(averages)} of their seeds in common")
    return _Gaps(averages, "; ".join(notes), provisional, all(g.tested for g in row.values()))
