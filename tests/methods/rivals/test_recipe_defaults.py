"""The defaults that the general recipes give the rivals, and that the papers' recipes do not."""

from dataclasses import replace
from functools import cache

import pytest

from raydg import train
from raydg.methods import Range
from raydg.methods.irm import IRM
from raydg.spec.load import load_spec
from raydg.spec.methods import BUILT_IN
from raydg.spec.recipes import RECIPES
from raydg.spec.studies import plan_studies
from tests.search.searches import search_here

PUBLISHED = {
    "cdann": {"dann_weight": 1.0},
    "cirl": {"cirl_weight": 5.0},
    "dann": {"dann_weight": 1.0},
    "fishr": {"fishr_weight": 1000.0},
    "irm": {"irm_weight": 100.0},
    "jigen": {"jigen_weight": 0.7},
    "mmd": {"mmd_weight": 1.0, "mmd_estimator": "biased"},
    "rsc": {"rsc_feature_share": 1 / 3},
    "sand-mask": {"sand_rescale": True},
    "vrex": {"vrex_weight": 10.0},
}


def study_of(method, recipe):
    spec = load_spec({"data": {"root": "/nowhere"}, "methods": method, "recipe": recipe})
    return plan_studies(spec, "abcd")[0]


@pytest.mark.parametrize("recipe", [name for name in RECIPES if not name.startswith("general")])
def test_the_papers_recipes_keep_the_published_values_and_ranges(recipe):
    for method, values in PUBLISHED.items():
        study = study_of(method, recipe)
        for name, value in values.items():
            assert study.first[name] == pytest.approx(value)
            assert study.space.get(name) == BUILT_IN[method].params[name].search


@pytest.mark.parametrize("method", PUBLISHED)
def test_the_default_search_starts_at_the_recipes_default(method):
    study = study_of(method, "general-convnet")
    for name, published in PUBLISHED[method].items():
        assert study.first[name] == study.paper[name] != published


def test_a_logarithmic_range_moves_with_its_default():
    assert study_of("fishr", "general").space["fishr_weight"] == Range(
        low=0.01, high=10.0, log=True
    )


def test_a_stored_search_keeps_its_default_and_its_range(tmp_path, monkeypatch):
    default_search = ["methods=irm", "space=null", "search.seeds=1"]
    with monkeypatch.context() as patch:
        patch.setattr(IRM, "declares", replace(IRM.declares, by_recipe={}))
        search_here(tmp_path, *default_search, "search.trials=1")
    # A search whose range had moved would be refused here.
    runs = search_here(tmp_path, *default_search, "search.trials=2", "targets=[photos, fonts]")
    assert len(runs) == 4
    assert list(runs[runs.trial == 0].irm_weight) == [100.0, 100.0]


@cache
def source_validation(method):
    """After a short run of the recipe's own SGD. The contract tests train with Adam."""
    spec = {
        "data": {"root": "demo://digits", "image_size": 16},
        "recipe": "general-convnet",
        "methods": method,
        "targets": ["photos"],
        "train": {"width": 24, "steps": 200, "batch_size": 24, "augment": "none", "eval_every": 50},
    }
    return train(spec).row["val_acc"]


@pytest.mark.parametrize("method", ["fishr", "irm", "mmd", "sand-mask", "vrex"])
def test_a_rival_at_its_defaults_validates_nearly_as_well_as_erm(method):
    assert source_validation("erm") > 0.9
    assert source_validation(method) > source_validation("erm") - 0.08
