"""When a trial's first run is hopeless enough to be stopped in the middle."""

from collections.abc import Callable

from raydg.results.schema import Row
from raydg.search.study import Study
from raydg.spec.run import Slot
from raydg.training.rungs import Bars, level_at

RUNGS = (0.2, 0.4, 0.6)
MARGIN = 0.02


def bars_of(study: Study, slot: Slot, curve_of: Callable[[Row], Row | None]) -> Bars | None:
    if not study.search.early_stopping or not study.winner or not study.may_stop(slot):
        return None
    curve = curve_of(study.rows[slot._replace(trial=study.winner.number)])
    if not curve:
        return None
    levels = {r: level_at(r, curve, curve["step"][-1]) for r in RUNGS}
    return {rung: level - MARGIN for rung, level in levels.items() if level is not None}
