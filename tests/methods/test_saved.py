import json
import shutil

import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from raydg import load_model
from raydg.data.feed.images import to_bytes
from raydg.errors import InputError
from raydg.models.weights import read_weights, serialise
from raydg.training.saved import SavedModel
from tests.methods.runs import (
    BATCH_NORM,
    METHODS,
    OWN_METHOD,
    file_of,
    own_file,
    predicted,
    target_images,
    trained_once,
)
from tests.shipping.private import assert_private

SCORES = {"val_acc": 0.5, "val_shifted": 0.25, "test_acc": 0.125}


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """Train and save, then move to a machine whose cache is empty."""

    def ship(name, *overrides, n=6):
        method = trained_once(name, *overrides)
        images = target_images(method.config, n)
        expected = predicted(method, images).exp()
        paths = [tmp_path / f"{i}.png" for i in range(n)]
        for path, pixels in zip(paths, to_bytes(images).numpy(), strict=True):
            Image.fromarray(pixels).save(path)
        model = tmp_path / "model.safetensors"
        shutil.copy(file_of(method, SCORES), model)
        assert_private(model, method.config)
        monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "empty"))
        return model, paths, expected

    return ship


@pytest.mark.parametrize(
    "settings",
    [*([name] for name in METHODS), ["ccm", *BATCH_NORM], ["fast", "style.size=24"]],
    ids=" ".join,
)
def test_a_saved_model_predicts_as_trained_without_the_training_data(shipped, settings):
    model, paths, expected = shipped(*settings)
    saved = load_model(model, own_file(settings[0]))
    assert_close(torch.stack(list(saved.probabilities(paths))), expected)
    assert saved.card.scores == {"val_acc": 0.5, "val_shifted": 0.25}


def test_predict_prints_every_image_in_order(shipped, raydg):
    model, paths, expected = shipped("faft", n=70)
    arguments = ["predict", model, *paths]
    lines = raydg(*arguments)[1].splitlines()
    assert [line.split("\t")[:2] for line in lines] == [
        [str(path), str(int(p.argmax()))] for path, p in zip(paths, expected, strict=True)
    ]
    results = json.loads(raydg(*arguments, "--json")[1])
    assert_close(torch.tensor([list(r["probabilities"].values()) for r in results]), expected)


def test_a_users_method_needs_the_file_that_it_was_trained_with(shipped, tmp_path):
    model = shipped("own")[0]
    with pytest.raises(InputError, match="Pass --method-file"):
        SavedModel(model)
    (edited := tmp_path / "edited.py").write_text(OWN_METHOD.read_text() + "# edited\n")
    with pytest.raises(InputError, match="not the file that this model was trained with"):
        SavedModel(model, edited)


def test_a_model_file_cannot_name_code_outside_the_cache(shipped, tmp_path):
    model = shipped("erm")[0]
    (tmp_path / "empty" / "methods").mkdir(parents=True)
    (tmp_path / "beside.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    tensors, about = read_weights(model)
    card = json.loads(about)
    card["members"][0]["config"]["fingerprints"]["code"] = "../../beside"
    (edited := tmp_path / "edited.safetensors").write_bytes(serialise(tensors, json.dumps(card)))
    with pytest.raises(InputError):
        SavedModel(edited)
    assert not (tmp_path / "ran").exists()


def test_other_weights_are_not_taken_for_a_model(tmp_path):
    (path := tmp_path / "other.safetensors").write_bytes(serialise({"w": torch.ones(2)}))
    with pytest.raises(InputError, match="not a model that a raydg search saved"):
        SavedModel(path)
