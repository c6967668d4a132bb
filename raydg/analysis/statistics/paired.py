"""Spreads and paired tests over seeds. SciPy is imported late, since a plain table needs none.

`images` is always a variance from `statistics/images.py`, or NaN where that is not known.
"""

import math
from collections.abc import Collection, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

BySeed = dict[int, float]

LEVEL = 0.05
FEWEST_SEEDS = 5
"""With fewer seeds, a small p rests on the differences being normal, which they cannot show."""
SPREADS = {
    "std": "sample standard deviation",
    "sem": "standard error",
    "ci": "half the 95% t-interval",
}
# Scores are rounded to this many digits, so that float noise never passes for a difference.
_DIGITS = 12


class Difference(NamedTuple):
    """A tested mean difference. With one seed it has neither an interval nor `p`."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    n: int = 0

    @property
    def is_clear(self) -> bool:
        return self.n >= FEWEST_SEEDS and self.p < LEVEL


def spread(values: Collection[float], kind: str = "std", images: float = math.nan) -> float:
    """One of `SPREADS`, or NaN where there is none. Only an interval covers the images."""
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return math.nan
    if kind == "std":
        return stdev(values)
    error = stdev(values) / math.sqrt(len(values))
    if kind == "sem":
        return error
    from scipy.special import stdtrit

    error, freedom = _with_images(error, len(values), images)
    return error * float(stdtrit(freedom, 1 - LEVEL / 2))


def _with_images(error: float, seeds: int, images: float) -> tuple[float, float]:
    """The standard error, and its degrees of freedom by Satterthwaite. The images have many."""
    if not images > 0:
        return error, seeds - 1
    variance = error**2 + images
    return math.sqrt(variance), (seeds - 1) * min(variance / (error**2 or 1e-300), 1e3) ** 2


def shared_seeds(samples: Sequence[BySeed]) -> list[int]:
    return sorted(set(samples[0]).intersection(*samples[1:]))


def seed_averages(samples: Sequence[BySeed]) -> BySeed:
    """For each seed that all `samples` have, its mean over them."""
    return {seed: fmean([sample[seed] for sample in samples]) for seed in shared_seeds(samples)}


def gaps(first: BySeed, second: BySeed) -> BySeed:
    return {seed: first[seed] - second[seed] for seed in shared_seeds([first, second])}


def t_test(differences: BySeed, comparisons: int = 1, images: float = math.nan) -> Difference:
    """A two-sided test of paired differences, Bonferroni-corrected for `comparisons`.

    `scipy.stats.ttest_1samp` gives the same, but is too slow for a search's thousands of trials.
    """
    from scipy.special import stdtr, stdtrit

    values, n = [round(gap, _DIGITS) for gap in differences.values()], len(differences)
    if n < 2:
        return Difference(values[0] if values else math.nan, n=n)
    # Equal gaps can still round apart in their last digit.
    if max(values) - min(values) < 10 ** (2 - _DIGITS) and not images > 0:
        return _sign_test(values[0], n, comparisons)
    mean = fmean(values)
    error = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1) / n)
    error, freedom = _with_images(error, n, images)
    reach = error * float(stdtrit(freedom, 1 - LEVEL / comparisons / 2))
    p = 2 * float(stdtr(freedom, -abs(mean) / error)) * comparisons
    return Difference(mean, mean - reach, mean + reach, min(p, 1.0), n)


def _sign_test(gap: float, n: int, comparisons: int) -> Difference:
    """Test `n` equal gaps, whose t is undefined. Accuracies are counts, so a few can be equal."""
    p = min(2 * 0.5**n * comparisons, 1.0) if gap else 1.0
    end = gap if p < LEVEL or not gap else math.nan
    return Difference(gap, end, end, p, n)


def spearman(first: Collection[float], second: Collection[float]) -> float:
    """The rank correlation, which is NaN for fewer than three pairs or a constant side."""
    from scipy.stats import spearmanr

    sides = [[round(value, _DIGITS) for value in side] for side in (first, second)]
    if len(first) < 3 or any(len(set(side)) == 1 for side in sides):
        return math.nan
    return float(spearmanr(*sides).statistic)
