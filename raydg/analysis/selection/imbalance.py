"""Where plain accuracy flatters, because a model fails on the rarer classes."""

import logging
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from raydg.analysis.selection.metrics import BALANCED
from raydg.analysis.selection.outcomes import Outcome, winner_outcomes
from raydg.analysis.selection.study import Choice
from raydg.errors import InputError
from raydg.results.confusion import is_well_below

log = logging.getLogger(__name__)


class Flattered(NamedTuple):
    """A cell with both of its scores, as fractions."""

    outcome: Outcome[float]
    accuracy: float
    balanced: float


def flattered(choices: Sequence[Choice]) -> list[Flattered]:
    try:
        found = [one for one in winner_outcomes(choices, BALANCED) if one.shown]
    except InputError as damage:  # The accuracies lie in other files, and can still be shown.
        log.warning("Balanced accuracy was not checked. %s", damage)
        return []
    cells = [
        Flattered(one, fmean(plain.shown.values()), fmean(one.shown.values()))
        for one in found
        for plain in winner_outcomes([one.choice])
        if plain.target == one.target
    ]
    return [cell for cell in cells if is_well_below(cell.balanced, cell.accuracy)]
