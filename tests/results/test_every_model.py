"""Two folders that commit 373fda6 wrote, with every kind of model. See every-model/make.py.

Every later release must open, table and extend them as they are, and give their predictions.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from raydg import class_table, combine_models, domain_table, load_curves, load_model, load_runs
from tests.results.test_format_1 import write_shapes
from tests.search.searches import search_here

STORED = Path(__file__).with_name("every-model")
PREDICTED = pd.read_csv(STORED / "predictions.csv", index_col=["model", "image"])
RUN_COUNTS = {"single": 20, "combined": 6}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the folders beside their data, on a machine whose cache has never seen them."""
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    write_shapes(Path("shapes"))


def predictions(model):
    method_file = "label_smoothing.py" if "/own/" in model else None
    return load_model(model, method_file).predict(PREDICTED.loc[model].index)


def assert_predicts_as_it_did(model):
    expected = PREDICTED.loc[model]
    predicted = predictions(model)
    assert list(predicted.columns) == list(expected.columns)
    assert predicted.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)


def extend(folder, *overrides):
    """Returns the runs, once it has checked that the stored ones are as they were."""
    runs = search_here(folder, *overrides, spec=f"{folder}.yaml")
    assert set(runs.status) == {"ok"}
    before, after = pd.read_parquet(STORED / folder / "runs"), pd.read_parquet(f"{folder}/runs")
    assert_frame_equal(after[before.columns].head(len(before)), before)
    return runs


@pytest.mark.parametrize("folder", RUN_COUNTS)
def test_it_tables_as_it_did(folder):
    assert len(load_runs(STORED / folder)) == RUN_COUNTS[folder]
    assert len(load_curves(STORED / folder)) == 2 * RUN_COUNTS[folder]
    expected = pd.read_csv(STORED / f"{folder}.csv")
    table = domain_table(STORED / folder)
    assert_frame_equal(table[expected.columns], expected, check_dtype=False)

    # The target has equally many images of each class, so the classes' mean is its accuracy.
    by_class = class_table(STORED / folder).groupby("method")["mean"].mean()
    assert dict(by_class) == pytest.approx(dict(expected.groupby("method")["mean"].mean()))


@pytest.mark.parametrize("model", PREDICTED.index.unique("model"))
def test_each_model_predicts_as_it_did_without_its_backbones_files(model, copy):
    shutil.rmtree("dinov2")
    shutil.rmtree("resnet")
    assert_predicts_as_it_did(model)


def test_all_of_them_become_the_members_of_one_model(copy):
    names, code = PREDICTED.index.unique("model"), "label_smoothing.py"
    combine_models([load_model(name, code) for name in names], "all.safetensors")
    mean = PREDICTED.groupby("image").mean()
    predicted = load_model("all.safetensors", code).predict(mean.index)
    assert predicted.to_numpy() == pytest.approx(mean.to_numpy(), abs=1e-4)


def test_a_search_of_single_models_resumes_and_gains_a_trial(copy):
    assert len(extend("single")) == RUN_COUNTS["single"]
    runs = extend("single", "search.trials=3")
    assert list(runs.groupby("method").size()) == [6] * 5
    assert runs.decoder_fingerprint.nunique() == 1
    for method in set(runs.method):
        assert list(predictions(f"single/models/{method}/blue").sum(axis=1)) == pytest.approx(
            [1] * 8
        )


def test_stored_members_are_combined_with_a_new_one(copy):
    models = [name for name in PREDICTED.index.unique("model") if name.startswith("combined")]
    assert len(extend("combined")) == RUN_COUNTS["combined"]
    for model in models:
        assert_predicts_as_it_did(model)

    assert len(extend("combined", "search.confirm_seeds=3")) == RUN_COUNTS["combined"] + 2
    passes = domain_table("combined").groupby("method").passes.max()
    assert list(passes[["erm+ensemble", "faft+ensemble", "erm+soup", "faft+soup"]]) == [3, 3, 1, 1]
    for model in models:
        assert abs(predictions(model).to_numpy() - PREDICTED.loc[model].to_numpy()).max() > 1e-3
