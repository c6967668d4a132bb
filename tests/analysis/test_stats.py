import math

import pytest
import scipy.stats
from hypothesis import assume, given
from hypothesis import strategies as st

from raydg.analysis.statistics import paired

accuracies = st.integers(0, 1000).map(lambda n: n / 1000)
pairs = st.lists(st.tuples(accuracies, accuracies), min_size=2, max_size=12)


def test_spreads_by_hand():
    values = [2, 4, 4, 4, 5, 5, 7, 9]  # The squares about 5 add up to 32, and t(7) is 2.3646.
    assert paired.spread(values, "std") == pytest.approx(math.sqrt(32 / 7))
    assert paired.spread(values, "sem") == pytest.approx(math.sqrt(32 / 7 / 8))
    assert paired.spread(values, "ci") == pytest.approx(2.3646 * math.sqrt(4 / 7), abs=1e-4)


@pytest.mark.parametrize("kind", paired.SPREADS)
def test_one_value_has_no_spread(kind):
    assert math.isnan(paired.spread([0.5], kind))


def test_paired_test_by_hand():
    # Gaps of 1, 2 and 3 give t = 2√3. With two degrees of freedom, p = 1 - t / √(2 + t²).
    gaps = paired.gaps({0: 11, 1: 22, 2: 33, 3: 99}, {2: 30, 1: 20, 0: 10, 7: 0})
    test, reach = paired.t_test(gaps), 4.30265 / math.sqrt(3)
    assert test == pytest.approx((2, 2 - reach, 2 + reach, 1 - math.sqrt(12 / 14), 3), abs=1e-5)


@given(pairs, st.integers(1, 30))
def test_paired_test_is_scipys(pairs, comparisons):
    first, second = zip(*pairs, strict=True)
    assume(len({round(a - b, 9) for a, b in pairs}) > 1)
    theirs = scipy.stats.ttest_rel(first, second)
    ours = paired.t_test(paired.gaps(dict(enumerate(first)), dict(enumerate(second))), comparisons)
    interval = theirs.confidence_interval(1 - 0.05 / comparisons)
    assert (ours.low, ours.high) == pytest.approx(tuple(interval), abs=1e-9)
    assert ours.p == pytest.approx(min(1, comparisons * theirs.pvalue))
    assert (ours.p < 0.05) == (not ours.low <= 0 <= ours.high)
    assert paired.spread(first, "sem") == pytest.approx(scipy.stats.sem(first), abs=1e-12)


@pytest.mark.parametrize(
    ("seeds", "comparisons", "significant"),
    [(2, 1, False), (5, 1, False), (6, 1, True), (10, 24, True), (10, 28, False)],
)
def test_equal_gaps_get_a_sign_test(seeds, comparisons, significant):
    test = paired.t_test(dict.fromkeys(range(seeds), -0.9), comparisons)
    exact = scipy.stats.binomtest(0, seeds).pvalue
    assert (test.mean, test.p) == pytest.approx((-0.9, exact * comparisons))
    assert (test.p < 0.05, not math.isnan(test.high)) == (significant, significant)


def test_equal_gaps_that_round_apart_still_get_a_sign_test():
    gaps = dict(enumerate([0.9345794392524999] * 4 + [0.9345794392525101]))
    assert paired.t_test(gaps).p == 2 / 32


def test_float_noise_is_no_difference():
    assert paired.t_test(dict.fromkeys(range(5), 0.1 + 0.2 - 0.3)) == (0, 0, 0, 1, 5)


def test_rank_correlation_by_hand():
    assert paired.spearman([1, 2, 3, 4], [1, 30, 20, 400]) == pytest.approx(1 - 6 * 2 / (4 * 15))
    assert math.isnan(paired.spearman([1, 2], [1, 2]))
    assert math.isnan(paired.spearman([0.3, 0.1 + 0.2, 0.3], [1, 2, 3]))
