"""How a study's scores depend on each searched hyperparameter."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE, Rule
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import StoredStudy, marked_frame
from raydg.analysis.statistics import paired
from raydg.errors import InputError
from raydg.results.trials import Trial
from raydg.spec.space import Dimension, Range, Value, count

MOST_LEVELS = 20
BINS = 4
TRIALS_PER_PARAMETER = 2


def sensitivity_frame(studies: Sequence[StoredStudy]) -> pd.DataFrame:
    """One row per level of each parameter, over the complete trials. Accuracies are in per cent."""
    records = []
    for study in searches(studies):
        shares, on_target = importance(study), not study.lacks(ORACLE)
        place = {"dataset": study.dataset, "method": study.method, "target": study.target}
        for name, dimension in study.plan.space.items():
            for value, trials in levels(study.having("complete"), name, dimension).items():
                score, score_std = mean_and_std(trials, study.own_rule)
                test_acc, test_std = mean_and_std(trials if on_target else [], ORACLE)
                level = {"parameter": name, "importance": shares.get(name), "value": value}
                level |= {"trials": len(trials), "score": score, "score_std": score_std}
                level |= {"test_acc": test_acc, "test_std": test_std}
                records.append(place | level | study.marks())
    if not records:
        raise InputError("No raydg search here has a complete trial of a searched parameter.")
    return marked_frame(records)


def levels(trials: Sequence[Trial], name: str, dimension: Dimension) -> dict[Any, list[Trial]]:
    """The trials by their value of a parameter. Many values are binned, under each bin's median."""
    by_value = grouped(trials, lambda trial: trial.params[name])
    values: list[Any] = sorted(by_value, key=lambda value: position(dimension, value))
    if categories(dimension) or count(dimension) <= MOST_LEVELS or len(values) <= BINS:
        return {value: by_value[value] for value in values}
    bins = [[t for value in part for t in by_value[value]] for part in np.array_split(values, BINS)]
    return {median(float(trial.params[name]) for trial in trials): trials for trials in bins}


def mean_and_std(trials: Sequence[Trial], rule: Rule) -> tuple[float, float]:
    """The mean and deviation over seeds of the trials' mean score, on the rule's `scale`."""
    if not trials:
        return math.nan, math.nan
    by_seed = paired.seed_averages([trial.by_seed(rule.score) for trial in trials])
    scores = [rule.scale * score for score in by_seed.values()]
    return fmean(scores), paired.spread(scores)


def importance(study: SearchStudy) -> dict[str, float]:
    """Each parameter's share of the variance in the objective, by Optuna's random forest.

    This is empty where there is one parameter, too few trials, or no variance.
    """
    space, score = study.plan.space, study.own_rule.score
    complete, trials = study.having("complete"), study.scored_trials
    if len(space) < 2 or not complete or len(trials) < TRIALS_PER_PARAMETER * len(space):
        return {}
    # A trial is set against the complete ones on its own seeds, or a lucky seed would bias it.
    usual = paired.seed_averages([trial.by_seed(score) for trial in complete])
    gains = [100 * fmean(paired.gaps(trial.by_seed(score), usual).values()) for trial in trials]
    if max(gains) - min(gains) < 1e-9:
        return {}
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)  # Optuna would announce each new study.
    unit: dict[str, Any] = {name: optuna.distributions.FloatDistribution(0, 1) for name in space}
    replay = optuna.create_study()
    for trial, gain in zip(trials, gains, strict=True):
        point = {name: share_of_range(space[name], trial.params[name]) for name in space}
        replay.add_trial(optuna.create_trial(params=point, distributions=unit, value=gain))
    forest = optuna.importance.MeanDecreaseImpurityImportanceEvaluator(seed=0)
    shares = optuna.importance.get_param_importances(replay, evaluator=forest)
    return {name: float(shares[name]) for name in space}


def categories(dimension: Dimension) -> list[Value]:
    """The choices of a parameter that is not a number. A numeric parameter has none."""
    return dimension if isinstance(dimension, list) and isinstance(dimension[0], bool | str) else []


def position(dimension: Dimension, value: Any) -> float:
    """A value's place on an axis."""
    return categories(dimension).index(value) if categories(dimension) else float(value)


def ends(dimension: Dimension) -> tuple[float, float]:
    values = [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
    positions = [position(dimension, value) for value in values]
    return min(positions), max(positions)


def is_logarithmic(dimension: Dimension) -> bool:
    low, high = ends(dimension)
    return dimension.log if isinstance(dimension, Range) else 0 < 30 * low <= high


def share_of_range(dimension: Dimension, value: Any) -> float:
    """A value's place from 0 to 1 in its range, on the scale that the range is searched on."""
    scale = math.log if is_logarithmic(dimension) else float
    low, high, place = (scale(x) for x in (*ends(dimension), position(dimension, value)))
    return (place - low) / (high - low)
