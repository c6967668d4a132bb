"""How a study's scores depend on each searched hyperparameter."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.rules import ORACLE, Rule
from raydg.analysis.selection.search_study import SearchStudy, Trial, searches
from raydg.analysis.selection.setting import filled_marks
from raydg.analysis.selection.study import Study
from raydg.analysis.statistics import paired
from raydg.errors import InputError
from raydg.spec.space import Dimension, Range, Value, count

MOST_LEVELS = 20
BINS = 4
TRIALS_PER_PARAMETER = 2


class Level(NamedTuple):
    """The trials that share one value of a parameter, or one bin of its values."""

    value: Any
    trials: int
    mean: float
    std: float
    """Over seeds, of the per-seed means of those trials."""


def categories(dimension: Dimension) -> list[Value]:
    """The choices of a parameter that is no number; otherwise none."""
    return dimension if isinstance(dimension, list) and isinstance(dimension[0], bool | str) else []


def position(dimension: Dimension, value: Any) -> float:
    return names.index(value) if (names := categories(dimension)) else float(value)


def is_logarithmic(dimension: Dimension) -> bool:
    if isinstance(dimension, Range):
        return dimension.log
    values = [position(dimension, value) for value in dimension]
    return 0 < 30 * min(values) <= max(values)


def profile(study: SearchStudy, trials: Sequence[Trial], name: str, rule: Rule) -> list[Level]:
    """The score of `trials` along one parameter, in per cent unless it is a loss."""
    levels = []
    for members in _groups(study.plan.space[name], trials, name):
        values: list[Any] = [trial.params[name] for trial in members]
        by_seed = paired.seed_averages([study.by_seed(trial, rule) for trial in members])
        scores = [rule.scale * score for score in by_seed.values()]
        value = values[0] if len(set(values)) == 1 else float(np.median(values))
        levels.append(Level(value, len(members), fmean(scores), paired.deviation(scores)))
    return levels


def _groups(dimension: Dimension, trials: Sequence[Trial], name: str) -> list[list[Trial]]:
    by_value = grouped(trials, lambda trial: trial.params[name])
    values: list[Any] = sorted(by_value, key=lambda value: position(dimension, value))
    if categories(dimension) or count(dimension) <= MOST_LEVELS or len(values) <= BINS:
        return [by_value[value] for value in values]
    return [[t for value in part for t in by_value[value]] for part in np.array_split(values, BINS)]


def importance(study: SearchStudy) -> dict[str, float]:
    """Each parameter's share of the variance in the objective that a forest explains.

    Empty where there is one parameter, too few trials, or no variance.
    """
    space, rule = study.plan.space, study.own_rule
    complete, trials = study.having("complete"), study.having("complete", "pruned")
    if len(space) < 2 or not complete or len(trials) < TRIALS_PER_PARAMETER * len(space):
        return {}
    from sklearn.ensemble import ExtraTreesRegressor

    # Against the complete trials on the same seeds, so a stopped trial's seeds do not bias it.
    usual = paired.seed_averages([study.by_seed(trial, rule) for trial in complete])
    gaps = [paired.gaps(study.by_seed(trial, rule), usual) for trial in trials]
    scores = [round(100 * fmean(by_seed.values()), 9) for by_seed in gaps]
    if len(set(scores)) == 1:
        return {}
    points = [[coordinate(space[name], t.params[name]) for name in space] for t in trials]
    forest = ExtraTreesRegressor(100, random_state=0)
    forest.fit(points, scores, sample_weight=[len(by_seed) for by_seed in gaps])
    return dict(zip(space, forest.feature_importances_.tolist(), strict=True))


def coordinate(dimension: Dimension, value: Any) -> float:
    return math.log(value) if is_logarithmic(dimension) else position(dimension, value)


def sensitivity_frame(studies: Sequence[Study]) -> pd.DataFrame:
    """One row per level of each parameter, over the complete trials. Accuracies are in per cent."""
    records = []
    for study in searches(studies):
        shares, complete = importance(study), study.having("complete")
        place = {"dataset": study.dataset, "method": study.method, "target": study.target}
        for name in study.plan.space:
            levels = (profile(study, complete, name, rule) for rule in (study.own_rule, ORACLE))
            records += [
                place
                | {"parameter": name, "importance": shares.get(name), "value": score.value}
                | {"trials": score.trials, "score": score.mean, "score_std": score.std}
                | {"test_acc": accuracy.mean, "test_std": accuracy.std}
                | study.setting.marks()
                for score, accuracy in zip(*levels, strict=True)
            ]
    if not records:
        raise InputError("No raydg search here has a complete trial of a searched parameter.")
    return filled_marks(pd.DataFrame(records))
