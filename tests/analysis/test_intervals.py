"""Intervals that cover the sampling of images as well as the seeds."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import raydg
from benchmarks.intervals import rates
from raydg.analysis import compare_methods
from raydg.confusion import accuracy_interval
from tests.search.searches import search_here
from tests.shipping.test_trust import SHIP

PROBES = [{"name": "erm", "label": f"w{w}", "train": {"width": w}, "space": {}} for w in (8, 32)]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A probe is the same on every seed, so its intervals are those of the images alone."""
    folder, spec = tmp_path_factory.mktemp("intervals"), SHIP | {"methods": PROBES}
    search_here(folder, "targets=[fonts, photos]", "search.lodo=false", spec=spec)
    return folder


@pytest.fixture(scope="module")
def right(out):
    answers = raydg.load_predictions(out, seed=0).query("domain == target")
    answers = answers.assign(right=100.0 * (answers.label == answers.predicted))
    return answers.pivot(index=["target", "label", "image"], columns="method", values="right")


def test_in_simulation_they_cover_about_95_per_cent_where_the_seeds_alone_do_not():
    found = rates(250, 140, 0.87, 5, False)
    assert all(91 <= found[name] <= 99 for name in ("table", "compare", "evaluate")), found
    assert 1 <= found.stars_itself <= 9 and found.table_by_seeds < 70, found


def test_a_table_has_the_binomial_interval_and_averages_its_targets(out, right):
    table = raydg.domain_table(out, spread="ci").set_index(["method", "target"]).ci["w32"]
    errors = right.w32.groupby("target").sem()
    assert [*table[errors.index]] == pytest.approx([*1.96 * errors], rel=0.02)
    assert table["average"] == pytest.approx(np.hypot(*table[errors.index]) / 2)


def test_a_class_has_the_interval_of_its_own_images(out, right):
    table = raydg.class_table(out, spread="ci").set_index(["method", "target", "class"]).ci
    for label, own in right.w32["photos"].groupby("label"):
        low, high = proportion_confint(own.sum() / 100, len(own), method="agresti_coull")
        assert 100 * (high - low) / 2 - 1 <= table["w32", "photos", label] <= 35


def test_a_comparison_is_paired_by_image(out, right):
    row = compare_methods(out, "w8").set_index("target").loc["photos"]
    gaps = (right.w32 - right.w8)["photos"]
    assert row.high - row["mean"] == pytest.approx(stats.norm.ppf(1 - 0.05 / 4) * gaps.sem(), 1e-3)


@pytest.mark.parametrize("right", [0, 20, 122, 140])
def test_one_models_interval_is_agresti_and_coulls(right):
    expected = proportion_confint(right, 140, method="agresti_coull")
    assert accuracy_interval(right, 140) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("images", [1, 2, 5])
def test_balanced_accuracy_is_covered_with_many_tiny_classes(images):
    draws = np.random.default_rng(0).binomial(images, 0.7, (1000, 31))
    low, high = np.array([accuracy_interval(right, [images] * 31) for right in draws]).T
    assert 0.93 < ((low <= 0.7) & (high >= 0.7)).mean() < 0.99
