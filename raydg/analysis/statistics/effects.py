"""What each hyperparameter does to accuracy with the others held fixed, by least squares."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import numpy as np
import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE, SOURCE
from raydg.analysis.sources.loading import Results, load_studies
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import Record, marked_frame, require_rule
from raydg.analysis.statistics.paired import LEVEL
from raydg.analysis.statistics.sensitivity import categories, share_of_range
from raydg.errors import InputError, RaydgError
from raydg.spec.space import count


def parameter_effects(results: Results) -> pd.DataFrame:
    """Two effects of each numeric parameter on accuracy, in points, over all of a method's targets.

    The complete trials' means are fitted with a level per target and a parabola per parameter.
    `term` is `high - low`, from one end of the range to the other, or `middle - ends`. `low` and
    `high` bound a robust (HC3) 95% interval over trials, Bonferroni-corrected within a method and
    `score`. It holds for the search's seeds, and best for `search.sampler: random`. This needs
    raydg's `effects` extra.
    """
    studies = searches(load_studies(results))
    if any(study.having("pruned") for study in studies):
        raise InputError(
            "Racing stopped the trials that did badly, which would hide what harms. "
            "Search with search.sampler=random, and without racing or early stopping."
        )
    if not find_spec("statsmodels"):
        raise RaydgError("The effects are fitted by statsmodels. Install raydg's `effects` extra.")
    started = [study for study in studies if study.having("complete") and not study.lacks(SOURCE)]
    arms = grouped(started, lambda study: (study.block, study.method, *study.plan.space))
    records = [record for arm in arms.values() for record in _effects(arm)]
    if not records:
        require_rule(studies, SOURCE, "fit the effects")
        raise InputError(
            "No method has enough varied trials to tell its parameters apart: "
            "that takes more than one per target and two per numeric parameter."
        )
    return marked_frame(records)


def _effects(arm: Sequence[SearchStudy]) -> Iterator[Record]:
    """One method's effects. It has none where its trials cannot tell the terms apart."""
    from statsmodels.regression.linear_model import OLS

    first, terms = arm[0], {}
    trials = [(study, trial) for study in arm for trial in study.having("complete")]
    for name, dimension in first.plan.space.items():
        if not categories(dimension):
            x = np.array([share_of_range(s.plan.space[name], t.params[name]) for s, t in trials])
            terms[name, "high - low"] = x
            if count(dimension) > 2:
                terms[name, "middle - ends"] = 4 * x * (1 - x)
    levels = [[study is one for study, _ in trials] for one in arm]
    design = np.column_stack([*terms.values(), *levels]).astype(float)
    if not terms or np.linalg.matrix_rank(design) < design.shape[1]:
        return
    for rule in [SOURCE, ORACLE] if first.scored else [SOURCE]:
        model = OLS([100 * trial.mean(rule.score) for _, trial in trials], design)
        # A trial that alone decides a term leaves no residual to judge the term by.
        if np.isclose(model.fit().get_influence().hat_matrix_diag, 1).any():
            return
        # Bad settings also scatter more, so HC3 weighs each trial by its own residual.
        fit = model.fit(cov_type="HC3", use_t=True)
        intervals = fit.conf_int(LEVEL / len(terms))
        for (name, term), mean, (low, high) in zip(terms, fit.params, intervals, strict=False):
            place = {"dataset": first.dataset, "method": first.method, "parameter": name}
            effect = {"term": term, "score": rule.score.column, "mean": mean, "low": low}
            yield place | effect | {"high": high, "trials": len(trials)} | first.marks()
