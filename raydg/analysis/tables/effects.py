"""The table of what each hyperparameter does."""

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.search_study import searches
from raydg.analysis.selection.setting import filled_marks
from raydg.analysis.sources.loading import Results, load_studies
from raydg.analysis.statistics.effects import effect_records
from raydg.errors import InputError


def parameter_effects(results: Results) -> pd.DataFrame:
    """Two effects of each numeric parameter on accuracy, in points, over all of a method's targets.

    The complete trials' means are fitted with a level per target and a parabola per parameter.
    `term` is `high - low`, from one end of the range to the other, or `middle - ends`. `low` and
    `high` bound a robust (HC3) 95% interval over trials, Bonferroni-corrected within a method and
    `score`. It holds for the search's seeds, and best for `search.sampler: random`.
    """
    studies = searches(load_studies(results))
    if any(study.having("pruned") for study in studies):
        raise InputError(
            "Racing stopped the trials that did badly, which would hide what harms. "
            "Search with search.racing=false search.sampler=random."
        )
    started = [study for study in studies if study.having("complete")]
    rows = grouped(started, lambda study: (study.block, study.method, *study.plan.space))
    records = [record for row in rows.values() for record in effect_records(row)]
    if not records:
        raise InputError(
            "No method has enough varied trials to tell its parameters apart: "
            "that takes more than one per target and two per numeric parameter."
        )
    return filled_marks(pd.DataFrame(records))
