"""A trial's state and score, and a study's winner: pure functions of stored rows.

The search, `status`, `table`, `best` and `predict` all ask here, so they cannot disagree.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self, TypeVar

from raydg.spec.run import FIRST_CONFIRM_SEED, Phase
from raydg.spec.schema import SearchSpec
from raydg.spec.space import Params
from raydg.wording import listed

State = Literal["open", "complete", "pruned", "failed"]
Arm = TypeVar("Arm")


class Score(NamedTuple):
    """A column of the runs of one phase. `sign` is -1 where lower is better."""

    phase: Phase
    column: str
    sign: int


OBJECTIVES = {
    "val_acc": Score("search", "val_acc", 1),
    "val_shifted": Score("search", "val_shifted", 1),
    "val_loss": Score("search", "val_loss", -1),
    "lodo": Score("lodo", "holdout_acc", 1),
    "lodo_balanced": Score("lodo", "holdout_balanced", 1),
    "val_worst": Score("search", "val_worst", 1),
    "val_balanced": Score("search", "val_balanced", 1),
}
ON_TARGET = Score("search", "test_acc", 1)


class Run(NamedTuple):
    """The columns of a run's row that its trial is judged by."""

    seed: int
    phase: str
    status: str
    error: str | None
    val_acc: float
    val_loss: float
    val_shifted: float
    test_acc: float
    holdout_acc: float
    val_worst: float | None = None
    val_balanced: float | None = None
    source_acc: str | None = None
    target_acc: str | None = None
    run: str | None = None
    holdout_balanced: float | None = None
    holdout: str | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """One configuration, with its stored runs."""

    number: int
    params: Params
    search: SearchSpec
    holdouts: int
    """The number of sources that each seed leaves out, in one run each."""
    pruned_after: int | None = None
    stored: Sequence[Run] = ()
    judged_on: int = 0
    """The number of images behind its objective."""

    def with_run(self, run: Run) -> Self:
        return replace(self, stored=[*self.stored, run])

    @cached_property
    def runs(self) -> list[Run]:
        """The stored runs of the search's seeds, without the confirmation runs."""
        seeds = self.search.seeds
        return [run for run in self.stored if run.phase != "confirm" and run.seed < seeds]

    @cached_property
    def confirmations(self) -> list[Run]:
        fresh = range(FIRST_CONFIRM_SEED, FIRST_CONFIRM_SEED + self.search.confirm_seeds)
        return [run for run in self.stored if run.phase == "confirm" and run.seed in fresh]

    @cached_property
    def _required(self) -> list[Run]:
        """The runs that every trial needs, without those that only a winner gets."""
        only_folds = self.search.runs_only_folds
        return [run for run in self.runs if run.phase == "lodo" or not only_folds]

    @property
    def _runs_per_seed(self) -> int:
        return self.holdouts + (0 if self.search.runs_only_folds else 1)

    @property
    def runs_missing(self) -> int:
        return self.search.seeds * self._runs_per_seed - len(self._required)

    def has(self, score: Score) -> bool:
        """Whether every seed has this score. A trial that is judged by its folds alone is
        complete before it has a validation score or a score on the target."""
        succeeded = sum(run.phase == score.phase and run.status == "ok" for run in self.runs)
        return succeeded == self.search.seeds * (self.holdouts if score.phase == "lodo" else 1)

    @property
    def was_stopped(self) -> bool:
        """Whether early stopping ended one of its runs."""
        return any(run.status == "stopped" for run in self.runs)

    @cached_property
    def state(self) -> State:
        """A trial with a failed run is "failed" even if it was pruned, so racing hides nothing."""
        if any(run.status == "failed" for run in self.runs):
            return "failed"
        if self.pruned_after is not None or self.was_stopped:
            return "pruned"
        return "open" if self.runs_missing else "complete"

    @cached_property
    def value(self) -> float | None:
        """The objective, signed so that higher is better, once the trial is complete."""
        objective = OBJECTIVES[self.search.objective]
        return objective.sign * self.mean(objective) if self.state == "complete" else None

    @cached_property
    def scores(self) -> list[float]:
        """The signed objective of the first seeds, as far as all their runs have succeeded."""
        objective = OBJECTIVES[self.search.objective]
        succeeded = Counter(run.seed for run in self._required if run.status == "ok")
        by_seed = self.by_seed(objective)
        seeds = takewhile(lambda seed: succeeded[seed] >= self._runs_per_seed, count())
        return [objective.sign * by_seed[seed] for seed in seeds]

    def mean(self, score: Score) -> float:
        return fmean([getattr(run, score.column) for run in self.runs if run.phase == score.phase])

    def by_seed(self, score: Score) -> dict[int, float]:
        """The score of each seed that has one. A `lodo` score needs all of the seed's folds."""
        values = defaultdict(list)
        for run in self.runs:
            if run.phase == score.phase and run.status == "ok":
                values[run.seed].append(getattr(run, score.column))
        due = self.holdouts if score.phase == "lodo" else 1
        return {seed: fmean(values[seed]) for seed in sorted(values) if len(values[seed]) == due}


def winner(trials: Iterable[Trial], score: Score) -> Trial | None:
    """The best of the trials that are complete and have this score."""
    complete = {t.number: t for t in trials if t.state == "complete" and t.has(score)}
    if not complete:
        return None
    signed = {number: score.sign * trial.mean(score) for number, trial in complete.items()}
    leader, first = complete[best_trial(signed)], complete.get(0)
    if not leader.search.cautious or score != OBJECTIVES[leader.search.objective]:
        return leader
    if first and signed[leader.number] - signed[0] <= _standard_error(signed[0], first.judged_on):
        return first
    return max(complete.values(), key=lambda trial: merit(trial, score))


def merit(trial: Trial, score: Score) -> tuple[float, float]:
    """A key that ranks trials by their score, and those that tie by their validation loss."""
    loss = trial.mean(Score(score.phase, "val_loss", -1))
    return round(score.sign * trial.mean(score), 12), -loss


def _standard_error(accuracy: float, images: int) -> float:
    """One right and one wrong image are added, so that a perfect score on a few is not certain."""
    smoothed = (accuracy * images + 1) / (images + 2)
    return math.sqrt(smoothed * (1 - smoothed) / (images + 2))


def own_winner(trials: Sequence[Trial]) -> Trial | None:
    """The winner by the objective that the trials were searched with."""
    return winner(trials, OBJECTIVES[trials[0].search.objective]) if trials else None


def best_arm(winners: Mapping[Arm, Trial | None], score: Score | None = None) -> Arm | None:
    """The arm whose winner is best by `score`, which by default is the objective."""
    merits = {
        arm: merit(trial, score or OBJECTIVES[trial.search.objective])
        for arm, trial in winners.items()
        if trial
    }
    return max(merits, key=merits.__getitem__, default=None)


def best_trial(signed_means: Mapping[int, float]) -> int:
    """The trial with the highest score. The earlier trial takes a tie."""
    return min(signed_means, key=lambda trial: (-round(signed_means[trial], 12), trial))


def score_gap(row: Mapping[str, Any], measured: Mapping[str, Any]) -> str:
    """How the scores of a run that was made again differ from its row's, if they do."""
    return listed(
        f"{name} is {measured[name]:.6g}, not {row[name]:.6g}"
        for name in ("val_acc", "val_shifted", "val_loss", "test_acc", "holdout_acc")
        if row.get(name) is not None
        and measured.get(name) is not None
        and not math.isclose(row[name], measured[name], rel_tol=1e-5, abs_tol=1e-7)
    )
