"""Spreads and paired tests over seeds."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from raydg.analysis.study import BySeed
from raydg.results.scores import mean

LEVEL = 0.05
SPREADS = {
    "std": "sample standard deviation",
    "sem": "standard error",
    "ci": "half the 95% t-interval",
}


class Difference(NamedTuple):
    """With one seed, only `mean` and `n` are numbers."""

    mean: float
    low: float
    high: float
    p: float
    n: int


def deviation(values: Collection[float]) -> float:
    if len(values) < 2:
        return math.nan
    centre = mean(values)
    return math.sqrt(math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1))


def spread(values: Collection[float], kind: str, level: float = LEVEL) -> float:
    if kind == "std" or len(values) < 2:
        return deviation(values)
    error = deviation(values) / math.sqrt(len(values))
    if kind == "sem":
        return error
    from scipy.special import stdtrit  # A table without intervals need not wait for SciPy.

    return error * float(stdtrit(len(values) - 1, 1 - level / 2))


def shared_seeds(samples: Sequence[BySeed]) -> list[int]:
    return sorted(set(samples[0]).intersection(*samples[1:]))


def seed_averages(samples: Sequence[BySeed]) -> BySeed:
    """For each seed that all `samples` have, its mean over them."""
    return {seed: mean([sample[seed] for sample in samples]) for seed in shared_seeds(samples)}


def paired(first: BySeed, second: BySeed, comparisons: int = 1) -> Difference:
    """A two-sided paired t-test of `first - second`, Bonferroni-corrected for `comparisons`."""
    from scipy.special import stdtr

    # Rounding keeps float noise between equal accuracies from passing as a steady gap.
    gaps = [round(first[seed] - second[seed], 12) for seed in shared_seeds([first, second])]
    centre, error = mean(gaps), spread(gaps, "sem")
    if len(gaps) < 2:
        return Difference(centre, math.nan, math.nan, math.nan, len(gaps))
    p = 2 * float(stdtr(len(gaps) - 1, -abs(centre) / error)) if error else float(centre == 0)
    reach = spread(gaps, "ci", LEVEL / comparisons)
    return Difference(centre, centre - reach, centre + reach, min(1.0, p * comparisons), len(gaps))
