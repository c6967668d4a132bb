"""Each run's predictions, as a search stores them and `load_predictions` gives them."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax

from raydg import load_model, load_predictions
from raydg.errors import InputError
from raydg.results.segments import as_parquet
from raydg.training.predictions import NO_CLASS, VALUES_PER_DOMAIN, tabulate
from tests.search.searches import search_here, write_images

ADAPTING = """
import torch
from raydg.methods import Declaration
from raydg.methods.erm import ERM

class Adapting(ERM):
    declares = Declaration({})

    def predict(self, query):
        self.network.classifier.bias.data += torch.randn(10) * query.images.mean()
        return super().predict(query)
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The domain `handwriting` is neither a source nor a target, and one file is unreadable."""
    root, out = write_images(tmp_path_factory.mktemp("set")), tmp_path_factory.mktemp("out")
    (root / "fonts/train/0/0-broken.png").write_bytes(b"no image")
    data = [f"data.root={root}", "data.unreadable=skip", "sources=fonts", "train.steps=12"]
    return root, out, search_here(out, *data, "search.save_models=true")


def test_predictions_give_each_rows_scores_on_every_domain_that_it_did_not_train_on(searched):
    root, out, runs = searched
    predictions = load_predictions(out, log_probabilities=True)
    for run in runs.itertuples():
        own = predictions.query(
            "method == @run.method and trial == @run.trial and seed == @run.seed"
        )
        files = [*root.glob("fonts/val/*/*"), *root.glob("[hp]*/*/*/*")]
        assert sorted(own.image) == sorted(str(path.relative_to(root)) for path in files)
        accuracy = (own.label == own.predicted).groupby(own.domain).mean()
        assert (accuracy["fonts"], accuracy["photos"]) == (run.val_acc, run.test_acc)
        val = own[own.domain == "fonts"]
        loss = -np.stack(val.log_probabilities)[np.arange(len(val)), val.label.astype(int)].mean()
        assert loss == pytest.approx(run.val_loss, rel=1e-3)
    parts = [Path(image).parts for image in predictions.image]
    assert [(p[0], p[2]) for p in parts] == list(
        zip(predictions.domain, predictions.label, strict=True)
    )


def test_they_are_what_the_saved_model_predicts_for_those_files(searched):
    root, out, _ = searched
    stored = load_predictions(out, method="erm", seed=0, domain=["photos", "handwriting"])
    model = load_model(out / "models/erm/photos")
    files = [str(root / image) for image in stored.image]
    probabilities = model.predict(files).loc[files].to_numpy()
    assert list(stored.predicted) == [model.classes[i] for i in probabilities.argmax(axis=1)]
    np.testing.assert_allclose(stored.probability, probabilities.max(axis=1), rtol=2e-3)


def test_a_filter_reads_only_its_own_runs_files(searched, tmp_path):
    _, out, runs = searched
    copy = shutil.copytree(out, tmp_path / "copy")
    for run in runs[runs.method == "faft"].run:
        (copy / f"predictions/{run}.parquet").unlink()
    kept = load_predictions(copy, method="erm", seed=[1], label=3)
    assert (set(kept.method), set(kept.seed), set(kept.label)) == ({"erm"}, {1}, {"3"})
    for filters, cause in [
        ({}, "parquet is missing or damaged"),
        ({"method": "ERM2"}, "no finished run with method='ERM2'"),
        ({"seed": "first"}, "not a value of that column"),
        ({"sead": 1}, "no column 'sead'"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_predictions(copy, **filters)


def test_an_older_folder_says_that_it_has_none():
    with pytest.raises(InputError, match="the release that stored them kept none"):
        load_predictions(Path(__file__).parent / "format-1")


def test_predicting_on_the_target_changes_nothing_on_a_held_out_source(tmp_path):
    (file := tmp_path / "adapting.py").write_text(ADAPTING)
    given = [f"methods=[{file}]", "targets=fonts", "space={}", "search={seeds: 1, lodo: true}"]
    seen = []
    for name, scrambled in [("real", ()), ("scrambled", ("fonts",))]:
        root = write_images(tmp_path / f"{name}-images", *scrambled)
        search_here(tmp_path / name, f"data.root={root}", "data.name=digits", *given)
        frame = load_predictions(tmp_path / name, phase="lodo", domain=["handwriting", "photos"])
        seen.append(json.loads(frame.to_json()))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("images", "classes", "kept"), [(2_000, 7, 7), (4_000, 345, 32), (100_000, 20, 2)]
)
def test_the_size_is_bounded_and_the_likeliest_classes_are_kept(images, classes, kept):
    random = np.random.default_rng(0)
    log_p = log_softmax(3 * random.normal(size=(images, classes)), axis=1)
    log_p[0], log_p[1, 1:] = np.nan, -np.inf
    labels = np.sort(random.integers(classes, size=images))
    data = SimpleNamespace(labels=labels, stored_labels=np.arange(classes))
    table = tabulate(data, "site", np.arange(images), log_p)
    order = np.array(table["classes"].to_pylist())
    assert order.shape == (images, kept)
    assert list(order[:, 0]) == [NO_CLASS, *log_p[1:].argmax(axis=1)]
    assert len(as_parquet(table)) < 4 * max(VALUES_PER_DOMAIN, 3 * images)
