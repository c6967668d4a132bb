"""What each hyperparameter does to accuracy with the others held fixed, by least squares."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raydg.analysis.selection.rules import ORACLE, SOURCE
from raydg.analysis.selection.search_study import SearchStudy
from raydg.analysis.statistics.paired import LEVEL
from raydg.analysis.statistics.sensitivity import categories, coordinate
from raydg.spec.space import Range, count

Array = NDArray[np.float64]


def effect_records(row: Sequence[SearchStudy]) -> Iterator[dict[str, Any]]:
    """Of one method's studies. There are none where its trials cannot tell the terms apart."""
    first = row[0]
    trials = [(study, trial) for study in row for trial in study.having("complete")]
    terms: dict[tuple[str, str], Array] = {}
    for name, dimension in first.plan.space.items():
        if not categories(dimension):
            along = np.array([_along(study, name, trial.params[name]) for study, trial in trials])
            terms[name, "high - low"] = along
            if count(dimension) > 2:
                terms[name, "middle - ends"] = 4 * along * (1 - along)
    levels = [[study is one for study, _ in trials] for one in row]
    design = np.column_stack([*terms.values(), *levels]).astype(float)
    # A trial that alone decides a term leaves no residual to judge it by.
    if np.linalg.matrix_rank(design) < design.shape[1] or np.isclose(_leverage(design), 1).any():
        return
    for rule in (rule for rule in (SOURCE, ORACLE) if terms and not first.lacks(rule)):
        accuracy = np.array([100 * trial.mean(rule.score) for _, trial in trials])
        effects, reaches = _fit(design, accuracy, len(terms))
        for (name, term), effect, reach in zip(terms, effects, reaches, strict=False):
            yield {
                "dataset": first.dataset,
                "method": first.method,
                "parameter": name,
                "term": term,
                "score": rule.score.column,
                "mean": effect,
                "low": effect - reach,
                "high": effect + reach,
                "trials": len(trials),
            } | first.setting.marks()


def _along(study: SearchStudy, name: str, value: Any) -> float:
    """0 at the low end of the study's range, and 1 at its high end."""
    dimension = study.plan.space[name]
    values = [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
    ends = [coordinate(dimension, one) for one in values]
    return (coordinate(dimension, value) - min(ends)) / (max(ends) - min(ends))


def _leverage(design: Array) -> Array:
    return np.asarray((design * np.linalg.pinv(design).T).sum(axis=1))


def _fit(design: Array, accuracy: Array, comparisons: int) -> tuple[Array, Array]:
    """The coefficients, and half of their intervals."""
    from scipy.special import stdtrit

    solver = np.linalg.pinv(design)
    effects = solver @ accuracy
    # Bad settings also scatter more, so each trial is weighed by its own residual.
    residuals = (accuracy - design @ effects) / (1 - _leverage(design))
    t = stdtrit(len(accuracy) - len(effects), 1 - LEVEL / comparisons / 2)
    return effects, t * np.sqrt(solver**2 @ residuals**2)
