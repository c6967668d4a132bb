"""A run's validation accuracy at a share of its schedule. This needs no torch."""

from collections.abc import Mapping
from typing import Any

Bars = Mapping[float, float]
"""For each rung, which is a share of the schedule, the least level that lets a run go on."""


def level_at(rung: float, curve: Mapping[str, Any], total: int) -> float | None:
    """The best accuracy up to the first validation at the rung or past it.

    This is None if the run has not come so far, or if that validation is its last.
    """
    reached = next(
        (i for i, step in enumerate(curve["step"]) if step >= round(rung * total, 6)), None
    )
    if reached is None or curve["step"][reached] >= total:
        return None
    return float(max(curve["val_acc"][: reached + 1]))


def is_hopeless(bars: Bars, curve: Mapping[str, Any], total: int) -> bool:
    levels = {rung: level_at(rung, curve, total) for rung in bars}
    return any(level is not None and level < bars[rung] for rung, level in levels.items())
