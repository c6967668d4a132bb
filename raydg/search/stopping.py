"""When a trial's first run is hopeless enough to be stopped in the middle.

At each rung it is set against the winner's run of the same seed. The margin follows the winner's
spread over seeds there, which is wide while curves still climb, so a slow learner is spared.

The rungs are at 10%, 30% and 50% of the steps, and the margin is three deviations. What is judged
is plain validation accuracy, under any objective, though the rule has been tried only under
`val_acc` and `val_balanced`, and on short runs. A stopped run is a row with a curve and no scores.
Trial 0 is never stopped, and nor is any trial before the study has a winner.
"""

import math
from collections.abc import Callable
from statistics import pvariance

from raydg.results.schema import Row
from raydg.search.study import Study
from raydg.spec.run import Slot
from raydg.training.rungs import Bars, level_at

RUNGS = (0.1, 0.3, 0.5)
MARGIN = 3.0
"""In deviations over seeds. `benchmarks/stopping.py` chose this and the rungs."""
_USUAL_DEVIATION = 0.03  # This counts as one more seed, so that a few that agree prove nothing.


def bars_of(study: Study, slot: Slot, curve_of: Callable[[Row], Row | None]) -> Bars | None:
    if not study.search.early_stopping or not study.winner or not study.may_stop(slot):
        return None
    slots = (slot._replace(trial=study.winner.number, seed=s) for s in range(study.search.seeds))
    curves, bars = [curve_of(study.rows[one]) for one in slots], {}
    for rung in RUNGS:
        found = [curve and level_at(rung, curve, curve["step"][-1]) for curve in curves]
        levels = [level for level in found if isinstance(level, float)]
        if len(levels) == len(curves):
            deviation = math.sqrt(pvariance(levels) + _USUAL_DEVIATION**2 / len(levels))
            bars[rung] = levels[0] - MARGIN * deviation
    return bars
