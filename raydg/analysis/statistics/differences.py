"""Paired differences within one block of `cell_scores`: against a control, and against trial 0.

Each function gives one row per arm and target, and then one for the arm's `OVERALL` difference.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.scores import CellScores, why_dropped
from raydg.analysis.sources.study import OVERALL, Record, joined, targets_of
from raydg.analysis.statistics import images, paired
from raydg.wording import listed

COSTS = ["passes_per_image", "against_passes_per_image", "image_size", "against_image_size"]
"""The columns that say what a prediction costs on either side."""


def against_control(cells: Sequence[CellScores], control: str) -> pd.DataFrame:
    arms = grouped((cell for cell in cells if cell.shown), lambda cell: cell.arm)
    controls = {cell.target: cell for cell in arms.pop(control, [])}
    searched, gaps = _of_kind(cells, "search"), {}
    for arm, row in arms.items():
        pairs = [[cell, controls[cell.target]] for cell in row if cell.target in controls]
        studies = [cell.study for pair in pairs for cell in pair]
        # Fresh seeds pair only with fresh seeds, so an arm uses them everywhere or nowhere.
        all_fresh = all(study.fresh_runs for study in studies if study.winners())
        gaps[arm] = {cell.target: _gaps({}, "the control lacks this target") for cell in row}
        for pair in pairs:
            if not all_fresh and not any(cell.passes for cell in pair):
                pair = [searched[cell.arm, cell.target] for cell in pair]
            gaps[arm][pair[0].target] = _over_control(*pair)
    return _tested(gaps, cells)


def against_untuned(cells: Sequence[CellScores]) -> pd.DataFrame:
    """Trial 0 has only the search's seeds, so the winner is taken on those too."""
    cells = [cell for cell in cells if not cell.study.is_best]
    untuned = _of_kind(cells, "untuned")
    gaps = {
        arm: {cell.target: _over_trial_0(cell, untuned[arm, cell.target]) for cell in row}
        for arm, row in grouped(_of_kind(cells, "search").values(), lambda cell: cell.arm).items()
        if any(cell.study.budget > 1 for cell in row)
    }
    return _tested(gaps, cells)


def _of_kind(cells: Sequence[CellScores], runs: str) -> dict[tuple[str, str], CellScores]:
    return {(cell.arm, cell.target): cell for cell in cells if cell.runs == runs}


def _over_control(cell: CellScores, control: CellScores) -> Record:
    if cell.study.dropped:
        return _gaps({}, cell.note)
    note = joined(cell.note, control.note and f"the control: {control.note}")
    if cell.study.won_by == control.arm:
        note = joined(cell.note, "the control won")
    if not (cell.shown and control.shown):
        note = joined(note, "on the search's seeds, because not all of this row has fresh ones")
    provisional = cell.study.is_provisional() or control.study.is_provisional()
    # An ensemble or a soup is one value, so it is set against the other side's mean, untested.
    if cell.passes or control.passes:
        gap = {0: cell.score - control.score} if cell.seeds and control.seeds else {}
        return _gaps(gap, note, provisional, tested=False) | _costs(cell, control)
    return _between(cell, control, note, provisional)


def _over_trial_0(winner: CellScores, first: CellScores) -> Record:
    note = joined(winner.note, first.note, "trial 0 won" if winner.trial == 0 else "")
    return _between(winner, first, note, winner.study.is_provisional())


def _between(cell: CellScores, other: CellScores, note: str, provisional: bool) -> Record:
    record = _gaps(paired.gaps(cell.seeds, other.seeds), note, provisional) | _costs(cell, other)
    return record | {"images": images.of_gap(cell, other)}


def _costs(cell: CellScores, other: CellScores) -> Record:
    sizes = (one.study.protocol.get("data.image_size", math.nan) for one in (cell, other))
    costs = dict(zip(COSTS, [cell.per_image, other.per_image, *sizes], strict=True))
    return costs if cell.seeds and other.seeds else {}


def _gaps(gaps: paired.BySeed, note: str, provisional: bool = False, tested: bool = True) -> Record:
    note = note or ("" if gaps else "no seed in common")
    record = {"gaps": gaps, "note": note, "provisional": provisional, "tested": tested}
    return record | dict.fromkeys([*COSTS, "images"], math.nan)


def _average(cells: dict[str, Record], dropped: str) -> Record:
    missing = [target for target, cell in cells.items() if not cell["gaps"]]
    if missing:
        return _gaps({}, dropped or f"no average without a result for {listed(missing)}")
    averages = paired.seed_averages([cell["gaps"] for cell in cells.values()])
    provisional = any(cell["provisional"] for cell in cells.values())
    note = "provisional" if provisional else ""
    if any(len(cell["gaps"]) != len(averages) for cell in cells.values()):
        note = joined(note, f"the targets have only {len(averages)} of their seeds in common")
    costs = {name: fmean(cell[name] for cell in cells.values()) for name in COSTS}
    average = _gaps(averages, note, provisional, all(c["tested"] for c in cells.values())) | costs
    return average | {"images": images.of_average([cell["images"] for cell in cells.values()])}


def _tested(gaps: dict[str, dict[str, Record]], block: Sequence[CellScores]) -> pd.DataFrame:
    """Add each arm's average to the `gaps` on its targets, and test them all."""
    records: list[Record] = []
    repeats: set[tuple[str, str]] = set()
    targets = targets_of(cell.study for cell in block)
    arms = grouped(block, lambda cell: cell.arm)
    for arm, found in gaps.items():
        cells = {target: found.get(target) or _gaps({}, "not searched") for target in targets}
        shown = [cell for cell in arms[arm] if cell.shown]
        cells[OVERALL] = _average(cells, why_dropped(shown)) if targets else found[OVERALL]
        if shown[0].study.is_best:
            # Its tests are those of the arms that won. Only an average over several arms is new.
            is_new = len({cell.study.won_by for cell in shown}) > 1
            repeats |= {(arm, target) for target in cells if target != OVERALL or not is_new}
        passes = max(cell.passes for cell in arms[arm])
        own = {"arm": arm, "selection": arms[arm][-1].selection, "passes": passes}
        records += [own | {"target": target} | cell for target, cell in cells.items()]
    # The averages are one family of tests, and the single targets are another.
    tests = [r for r in records if r["gaps"] and r["tested"]]
    family_sizes = Counter(
        r["target"] == OVERALL for r in tests if (r["arm"], r["target"]) not in repeats
    )
    for record in records:
        family = family_sizes[record["target"] == OVERALL] or 1
        test = paired.t_test(record.pop("gaps"), family, record["images"])
        verdict = "unclear" if test.n else "missing"
        if test.is_clear:
            verdict = "better" if test.mean > 0 else "worse"
        record |= test._asdict() | {"verdict": verdict}
    return pd.DataFrame(records)
