"""Spreads and paired tests over seeds."""

import math
import warnings
from collections.abc import Collection, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from raydg.analysis.selection.study import BySeed

LEVEL = 0.05
FEWEST_SEEDS = 5
"""With fewer, a small p rests on the differences being normal, which they cannot show."""
SPREADS = {
    "std": "sample standard deviation",
    "sem": "standard error",
    "ci": "half the 95% t-interval",
}


class Difference(NamedTuple):
    """A tested mean difference. Too few seeds leave it without an interval, and one without `p`."""

    mean: float
    low: float
    high: float
    p: float
    n: int

    @property
    def reach(self) -> float:
        """Half the interval."""
        return self.high - self.mean

    @property
    def is_clear(self) -> bool:
        return self.n >= FEWEST_SEEDS and self.p < LEVEL

    @property
    def bounded(self) -> bool:
        return not math.isnan(self.reach)


def deviation(values: Collection[float]) -> float:
    """The sample standard deviation, or not a number where there is none."""
    return stdev(values) if len(values) > 1 and all(map(math.isfinite, values)) else math.nan


def spread(values: Collection[float], kind: str) -> float:
    if kind == "std" or len(values) < 2:
        return deviation(values)
    error = deviation(values) / math.sqrt(len(values))
    if kind == "sem":
        return error
    from scipy.special import stdtrit  # A table without intervals need not wait for SciPy.

    return error * float(stdtrit(len(values) - 1, 1 - LEVEL / 2))


def shared_seeds(samples: Sequence[BySeed]) -> list[int]:
    return sorted(set(samples[0]).intersection(*samples[1:]))


def seed_averages(samples: Sequence[BySeed]) -> BySeed:
    """For each seed that all `samples` have, its mean over them."""
    return {seed: fmean([sample[seed] for sample in samples]) for seed in shared_seeds(samples)}


def gaps(first: BySeed, second: BySeed) -> BySeed:
    return {seed: first[seed] - second[seed] for seed in shared_seeds([first, second])}


def t_tests(samples: Sequence[BySeed], comparisons: int) -> list[Difference]:
    """Two-sided tests of paired differences, Bonferroni-corrected for `comparisons`.

    `samples` have equally many seeds, so that one call tests a study's hundreds of trials.
    """
    from scipy.stats import ttest_1samp

    if not (rows := [[_denoised(value) for value in sample.values()] for sample in samples]):
        return []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of no spread
        test = ttest_1samp(rows, 0, axis=1)
        lows, highs = test.confidence_interval(1 - LEVEL / comparisons)
    found = []
    for row, low, high, p in zip(rows, lows, highs, test.pvalue * comparisons, strict=True):
        if len(row) > 1 and len(set(row)) == 1:
            found.append(_sign_test(row[0], len(row), comparisons))
        else:
            found.append(
                Difference(fmean(row), float(low), float(high), min(float(p), 1.0), len(row))
            )
    return found


def _sign_test(gap: float, n: int, comparisons: int) -> Difference:
    """For `n` equal gaps, where t is undefined. Accuracies are counts, so a few agree by chance."""
    p = min(2 * 0.5**n * comparisons, 1.0) if gap else 1.0
    end = gap if p < LEVEL or not gap else math.nan
    return Difference(gap, end, end, p, n)


def t_test(differences: BySeed, comparisons: int = 1) -> Difference:
    return t_tests([differences], comparisons)[0]


def spearman(first: Sequence[float], second: Sequence[float]) -> float:
    """Not a number for fewer than three pairs, or where one side is constant."""
    from scipy.stats import spearmanr

    sides = [[_denoised(value) for value in side] for side in (first, second)]
    if len(first) < 3 or any(len(set(side)) == 1 for side in sides):
        return math.nan
    return float(spearmanr(*sides).statistic)


def _denoised(value: float) -> float:
    """Float noise between equal accuracies must not pass for a difference."""
    return round(value, 12)
