"""The scores behind each cell: a winner's, or a combination's, on one domain."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from raydg.analysis.selection.metrics import ACCURACY, Metric
from raydg.analysis.selection.search_study import SearchStudy, brief
from raydg.analysis.selection.study import BySeed, Choice
from raydg.errors import InputError
from raydg.results.confusion import Counts, class_accuracies, counts_of
from raydg.results.schema import Row
from raydg.results.trials import Run
from raydg.wording import counted

Value = TypeVar("Value")
Reader = Callable[[SearchStudy, Row, str | None], Value]
"""A score from a stored row, on a target or, for None, on source validation."""


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    """One row's scores on one domain, by seed. Each kind of seed is there whole or not at all."""

    choice: Choice
    method: str
    target: str | None
    """None for source validation, where nothing is held out."""
    searched: dict[int, Value] = field(default_factory=dict)
    confirmed: dict[int, Value] = field(default_factory=dict)
    note: str = ""
    way: str = ""
    """How the winner's fresh runs were combined, if they were. That gives one value."""
    members: int = 1
    uncounted: bool = False
    """It has no values because its runs lack confusion counts."""

    @property
    def shown(self) -> dict[int, Value]:
        return self.confirmed if self.way or self.choice.confirmed else self.searched

    @property
    def passes(self) -> int:
        return self.members if self.way == "ensemble" else 1


def outcomes(choices: Sequence[Choice], metric: Metric = ACCURACY) -> list[Outcome[float]]:
    return _gathered(choices, _reader(metric))


def winner_outcomes(choices: Sequence[Choice], metric: Metric = ACCURACY) -> list[Outcome[float]]:
    """Without the combinations."""
    return [_winner(c, target, _reader(metric)) for c in choices for target in c.study.columns]


def counted_outcomes(choices: Sequence[Choice]) -> list[Outcome[Counts]]:
    return _gathered(choices, lambda study, row, domain: counts_of(row["counts"], domain))


def require_counts(found: Sequence[Outcome[Any]], what: str) -> None:
    """Refuse where nothing can be shown for want of them."""
    if not any(one.shown for one in found):
        for one in (one for one in found if one.uncounted):
            raise InputError(f"Cannot show {what} of {one.choice.study.folder}: {one.note}.")


def untuned(outcome: Outcome[float], metric: Metric) -> tuple[BySeed, str]:
    """Trial 0's scores on the same domain, and what a reader must know about them."""
    study = outcome.choice.study
    scores, caveat = study.untuned(outcome.choice.rule)
    if not isinstance(study, SearchStudy):
        return scores if metric == ACCURACY else {}, caveat
    runs = study.trials[0].runs if scores else []
    scores, lacking = _read(study, 0, runs, outcome.target, _reader(metric))
    return scores, f"in trial 0, {lacking}" if lacking else caveat


def _reader(metric: Metric) -> Reader[float]:
    if not (of_classes := metric.of_classes):
        return _accuracy
    return lambda study, row, domain: float(
        of_classes(class_accuracies(counts_of(row["counts"], domain), len(study.classes)))
    )


def _accuracy(study: SearchStudy, row: Row, domain: str | None) -> float:
    if len(study.scored) > 1:
        return float(json.loads(row["target_acc"])[domain])
    return float(row["val_acc" if domain is None else "test_acc"])


def _gathered(choices: Sequence[Choice], read: Reader[Value]) -> list[Outcome[Value]]:
    methods = {choice.study.method for choice in choices}
    found = []
    for choice in choices:
        for target in choice.study.columns:
            found.append(_winner(choice, target, read))
            # A user may have given some other method the combination's name.
            found += [
                replace(one, method=f"{one.method} (combined)") if one.method in methods else one
                for one in _combinations(choice, target, read)
            ]
    return found


def _winner(choice: Choice, target: str | None, read: Reader[Value]) -> Outcome[Value]:
    study = choice.study
    blank: Outcome[Any] = Outcome(choice, study.method, target, note=choice.note)
    if not choice.winners:
        return blank
    if not isinstance(study, SearchStudy):
        if read is _accuracy:
            return replace(blank, searched=choice.searched)
        return replace(blank, note="DomainBed does not record confusion counts", uncounted=True)
    trial = study.trials[choice.winners[0].trial]
    searched, lacking = _read(study, trial.number, trial.runs, target, read)
    confirmed: dict[int, Value] = {}
    if choice.confirmed:
        confirmed, lacking = _read(study, trial.number, trial.confirmations, target, read)
    note = "; ".join(filter(None, [choice.note, lacking]))
    return Outcome(choice, study.method, target, searched, confirmed, note, uncounted=bool(lacking))


def _read(
    study: SearchStudy, trial: int, runs: Sequence[Run], domain: str | None, read: Reader[Value]
) -> tuple[dict[int, Value], str]:
    """The score of every seed, or else why there is none."""
    rows = {run.seed: run._asdict() for run in runs if run.phase != "lodo"}
    if read is not _accuracy:
        key = (study.plan.method, study.plan.target, trial)
        for seed, row in rows.items():
            row["counts"] = study.details.counts(*key, row["phase"], seed)
        if lacking := sum(not row["counts"] for row in rows.values()):
            return (
                {},
                f"no confusion counts are stored for {lacking} of {counted(len(rows), 'run')}",
            )
    return {seed: read(study, rows[seed], domain) for seed in sorted(rows)}, ""


def _combinations(
    choice: Choice, target: str | None, read: Reader[Value]
) -> Iterator[Outcome[Value]]:
    study = choice.study
    if not isinstance(study, SearchStudy) or choice.rule != study.own_rule:
        return
    label, members = study.plan.method, study.search.confirm_seeds
    for way in study.search.combine:
        method = f"{label}+{way}{study.method.removeprefix(label)}"
        row, note = _combination(study, choice, way)
        value = {0: read(study, row, target)} if row else {}
        yield Outcome(choice, method, target, confirmed=value, note=note, way=way, members=members)


def _combination(study: SearchStudy, choice: Choice, way: str) -> tuple[Row | None, str]:
    """The present winner's, if it succeeded, and what a reader must know."""
    if not choice.winners:
        return None, choice.note
    trial, members = study.trials[choice.winners[0].trial], study.search.confirm_seeds
    row = study.details.combination(
        study.plan.method, study.plan.target, trial.number, way, members
    )
    if row and row["status"] == "ok":
        return row, study.noted(study.progress())
    if row:
        return None, f"the {way} failed ({brief(row['error'] or 'no reason')})"
    if failed := sum(run.status != "ok" for run in trial.confirmations):
        return None, f"no {way}, because {failed} of its {counted(members, 'run')} failed"
    return None, f"the winner's {way} has not been made yet"
