"""Paired differences within one block of `score_frame`: against a control, and against trial 0.

Each function gives one row per arm and target, and then one for the arm's `OVERALL` difference.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.grouping import split
from raydg.analysis.scores import by_seed
from raydg.analysis.sources.study import OVERALL, Record, joined, targets_of
from raydg.analysis.statistics import paired
from raydg.wording import listed


def against_control(scores: pd.DataFrame, control: str) -> pd.DataFrame:
    scores = scores[scores.runs != "untuned"]
    controls, gaps = split(scores[scores.arm == control], "target"), {}
    for arm, rows in split(scores[scores.arm != control], "arm").items():
        cells = split(rows, "target")
        both = [side[t].study.iloc[0] for t in cells if t in controls for side in (cells, controls)]
        # Fresh seeds pair only with fresh seeds, so an arm uses them everywhere or nowhere.
        fresh = all(study.fresh_runs for study in both if study.winners())
        gaps[arm] = {
            target: _over_control(cell, controls[target], fresh)
            if target in controls
            else _gaps({}, "the control lacks this target")
            for target, cell in cells.items()
        }
    return _tested(gaps, scores)


def against_untuned(scores: pd.DataFrame) -> pd.DataFrame:
    """Trial 0 has only the search's seeds, so the winner is taken on those too."""
    gaps = {
        arm: {target: _over_trial_0(cell) for target, cell in split(rows, "target").items()}
        for arm, rows in split(scores[scores.passes == 0], "arm").items()
        if any(study.budget > 1 for study in rows.study)
    }
    return _tested(gaps, scores)


def _over_control(cell: pd.DataFrame, control: pd.DataFrame, fresh: bool) -> Record:
    studies = [cell.study.iloc[0], control.study.iloc[0]]
    # An ensemble or a soup is one value, so it is set against the other side's mean, untested.
    tested = not (cell.passes.any() or control.passes.any())
    on_search_seeds = tested and not fresh
    first, second = (s[s.runs == "search" if on_search_seeds else s.shown] for s in (cell, control))
    note = joined(first.note.iloc[0], second.note.iloc[0] and f"the control: {second.note.iloc[0]}")
    if on_search_seeds and any(study.fresh_runs for study in studies):
        note = joined(note, "on the search's seeds, because not all of this row has fresh ones")
    sides = [by_seed(first), by_seed(second)]
    if not tested:
        sides = [{0: fmean(side.values())} if side else {} for side in sides]
    provisional = any(study.is_provisional() for study in studies)
    return _gaps(paired.gaps(*sides), note, provisional, tested)


def _over_trial_0(cell: pd.DataFrame) -> Record:
    winner, first = cell[cell.runs == "search"], cell[cell.runs == "untuned"]
    kept = "trial 0 won" if (winner.trial == 0).all() else ""
    note = joined(winner.note.iloc[0], first.note.iloc[0], kept)
    gaps = paired.gaps(by_seed(winner), by_seed(first))
    return _gaps(gaps, note, cell.study.iloc[0].is_provisional())


def _gaps(gaps: paired.BySeed, note: str, provisional: bool = False, tested: bool = True) -> Record:
    note = note or ("" if gaps else "no seed in common")
    return {"gaps": gaps, "note": note, "provisional": provisional, "tested": tested}


def _average(cells: dict[str, Record]) -> Record:
    missing = [target for target, cell in cells.items() if not cell["gaps"]]
    if missing:
        return _gaps({}, f"no average without a result for {listed(missing)}")
    averages = paired.seed_averages([cell["gaps"] for cell in cells.values()])
    provisional = any(cell["provisional"] for cell in cells.values())
    note = "provisional" if provisional else ""
    if any(len(cell["gaps"]) != len(averages) for cell in cells.values()):
        note = joined(note, f"the targets have only {len(averages)} of their seeds in common")
    return _gaps(averages, note, provisional, all(cell["tested"] for cell in cells.values()))


def _tested(gaps: dict[str, dict[str, Record]], scores: pd.DataFrame) -> pd.DataFrame:
    targets: Sequence[str] = targets_of(scores.study.unique())
    arms = scores.groupby("arm").agg({"selection": "last", "passes": "max"}).to_dict("index")
    records = []
    for arm, found in gaps.items():
        cells = {target: found.get(target) or _gaps({}, "not searched") for target in targets}
        cells[OVERALL] = _average(cells) if targets else found[OVERALL]
        records += [{"arm": arm, "target": t} | arms[arm] | cell for t, cell in cells.items()]
    # The averages are one family of tests, and the single targets are another.
    family_sizes = Counter(r["target"] == OVERALL for r in records if r["gaps"] and r["tested"])
    for record in records:
        test = paired.t_test(record.pop("gaps"), family_sizes[record["target"] == OVERALL] or 1)
        verdict = "unclear" if test.n else "missing"
        if test.is_clear:
            verdict = "better" if test.mean > 0 else "worse"
        record |= test._asdict() | {"verdict": verdict}
    return pd.DataFrame(records)
