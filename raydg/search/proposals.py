"""New configurations for a study, from Optuna.

Trial 0 is the defaults, each moved to the nearest value in the space, and no configuration runs
twice. TPE and GP start after five trials, since Optuna's ten would be half of a small budget. They
learn from the runs that have finished, and rank a failed trial last. So a whole search repeats
exactly only with `resources.max_concurrent: 1`, or with the grid or random sampler and no racing.
"""

import math
import random
import warnings
from itertools import count, product
from statistics import fmean
from typing import Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from raydg.hashing import seed_of
from raydg.results.trials import Trial
from raydg.search.study import Study
from raydg.spec.space import Dimension, Params, Space, Value, nearest, values_of

STARTUP_TRIALS = 5  # Optuna's ten would be half of a small budget.
_TRIES_BEFORE_RANDOM = 3
_STATES = {
    "open": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution(dimension)
    low, high, step, log = dimension.low, dimension.high, dimension.step, dimension.log
    if isinstance(low, int):
        return IntDistribution(low, int(high), log, int(step or 1))
    return FloatDistribution(low, high, log, step)


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {name: _distribution(dimension) for name, dimension in space.items()}


def direction_of(study: Study) -> Literal["maximize", "minimize"]:
    return "maximize" if study.objective.sign > 0 else "minimize"


def optuna_trial(study: Study, trial: Trial) -> FrozenTrial:
    """A trial as Optuna sees it. Its intermediate values are the means of its first seeds."""
    sign, seeds = study.objective.sign, trial.pruned_after or 0
    return optuna.trial.create_trial(
        state=_STATES[trial.state],
        value=None if trial.value is None else sign * trial.value,
        params={name: trial.params[name] for name in study.plan.space},
        distributions=distributions_of(study.plan.space),
        intermediate_values={
            n: sign * fmean(trial.scores[:n]) for n in range(1, min(seeds, len(trial.scores)) + 1)
        },
    )


def sampler_trial(study: Study, trial: Trial) -> FrozenTrial:
    """A trial in a form that the sampler learns from. Optuna's samplers ignore failed trials, and
    so would return to them again and again. Its GP sampler ignores pruned trials too."""
    told = optuna_trial(study, trial)
    if trial.state in ("failed", "pruned") and study.search.sampler == "gp":
        told.state, told.value = TrialState.COMPLETE, study.objective.sign * _guess(study, trial)
    elif trial.state == "failed":
        told.state = TrialState.PRUNED  # With no intermediate value, TPE ranks it last.
    return told


def _guess(study: Study, trial: Trial) -> float:
    """A stopped trial's signed objective, less the luck that its seeds brought trial 0."""
    scores, first = trial.scores[: trial.pruned_after or 0], study.trials[0]
    if not scores:
        return -math.inf  # The GP takes this as the worst value that it knows.
    luck = 0 if first.value is None else fmean(first.scores[: len(scores)]) - first.value
    return fmean(scores) - luck


class Proposer:
    """A proposal depends only on the stored trials, so a resumed search proposes the same."""

    def __init__(self, study: Study) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study, self._space = study, study.plan.space
        self._optuna = optuna.create_study(direction=direction_of(study))
        self._tried: set[tuple[Value, ...]] = set()
        self._asked: dict[int, optuna.Trial] = {}
        """The trials that Optuna has as running, by their number here."""
        if study.search.sampler == "grid":
            # Optuna's GridSampler stops its study from within `tell`, which ask and tell forbid.
            points = list(product(*map(values_of, self._space.values())))
            random.Random(self._seed("grid")).shuffle(points)
            self._grid = iter(points)

    def propose(self) -> Params:
        """Return a new configuration, which the caller must add as the study's next trial."""
        self._catch_up()
        first, number = self._study.plan.first, len(self._study.trials)
        if not number:
            return first
        for attempt in count():
            point = self._sample(number, attempt)
            if point not in self._tried:
                break
        return first | dict(zip(self._space, point, strict=True))

    def _sample(self, number: int, attempt: int) -> tuple[Value, ...]:
        if self._study.search.sampler == "grid":
            return next(self._grid)
        self._optuna.sampler = self._sampler(number, attempt)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Clip non-finite values")
            asked = self._optuna.ask(distributions_of(self._space))
        # Samplers ignore failed trials. If the study takes this point, `_catch_up` adds it again.
        self._optuna.tell(asked, state=TrialState.FAIL)
        return tuple(nearest(values, asked.params[name]) for name, values in self._space.items())

    def _sampler(self, number: int, attempt: int) -> BaseSampler:
        seed, name = self._seed(number, attempt), self._study.search.sampler
        if name == "random" or attempt >= _TRIES_BEFORE_RANDOM:
            return RandomSampler(seed)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            sampler = GPSampler if name == "gp" else TPESampler
            return sampler(seed=seed, n_startup_trials=STARTUP_TRIALS)

    def _seed(self, *parts: object) -> int:
        plan, search = self._study.plan, self._study.search
        # Targets that propose the same configuration share its leave-one-source-out runs.
        target = None if search.runs_folds else plan.target
        return seed_of(search.seed, plan.method, target, *parts)

    def _catch_up(self) -> None:
        """Give Optuna the trials that are new to it, and the outcomes of those that have ended."""
        for trial in self._study.trials[len(self._tried) :]:
            self._tried.add(tuple(trial.params[name] for name in self._space))
            stored = sampler_trial(self._study, trial)
            if stored.state == TrialState.RUNNING:
                self._optuna.enqueue_trial(stored.params)
                self._optuna.sampler = RandomSampler(0)
                self._asked[trial.number] = self._optuna.ask(stored.distributions)
            else:
                self._optuna.add_trial(stored)
        for number in [n for n in self._asked if self._study.trials[n].state != "open"]:
            asked = self._asked.pop(number)
            ended = sampler_trial(self._study, self._study.trials[number])
            for seeds, value in ended.intermediate_values.items():
                asked.report(value, seeds)
            self._optuna.tell(asked, ended.value, ended.state)
