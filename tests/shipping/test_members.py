"""Models whose members differ, and frozen backbones that members and models share."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from raydg import combine_models, load_model, train
from raydg.data.feed.images import to_float
from raydg.errors import InputError
from raydg.models.blueprint import Blueprint
from raydg.models.weights import cache_weights, read_weights, serialise
from raydg.spec.schema import TrainSpec
from raydg.training.frozen.extractor import Extractor
from raydg.training.frozen.parts import views_of
from tests.methods.runs import BATCH_NORM, configured, file_of, own_file, trained
from tests.search.searches import SPEC, search_here
from tests.shipping.models import FROZEN, images, member, model_path, write_image
from tests.shipping.private import assert_private, content_of
from tests.shipping.test_export import EXAMPLE

FROZEN_RESNET = (*FROZEN, *BATCH_NORM)
KINDS = [
    ["erm"],
    ["coral", *FROZEN_RESNET],
    ["faft", *FROZEN_RESNET],
    ["erm", *FROZEN_RESNET, "data.image_size=24"],
    ["own", "data.resize=crop"],
]
WEIGHTS = np.array([1, 2, 3, 4, 5])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """They are not square, so that cropping is not squashing."""
    root = tmp_path_factory.mktemp("photos")
    for number, image in enumerate(images(20)):
        path = write_image(root / str(number // 2) / f"{number}.png", image)
        Image.open(path).resize((45, 31)).save(path)
    return root


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, photos):
    """A model of all the kinds, and the weighted mean of their own probabilities."""
    path = tmp_path_factory.mktemp("mixed") / "mixed.safetensors"
    models = [load_model(model_path(*kind), own_file(kind[0])) for kind in KINDS]
    combine_models(models, path, WEIGHTS)
    own = [model.predict(photos) for model in models]
    mean = sum(weight * one for weight, one in zip(WEIGHTS / WEIGHTS.sum(), own, strict=True))
    assert all((mean - one).abs().to_numpy().max() > 1e-3 for one in own)
    return load_model(path, own_file("own")), path, mean


def test_it_predicts_and_evaluates_as_the_weighted_mean_of_its_members(raydg, mixed, photos):
    model, path, mean = mixed
    assert [(size, one.resize) for size, one in model.card.inputs] == [
        *((16, "squash"), (24, "squash"), (16, "crop"))
    ]
    np.testing.assert_allclose(model.predict(photos), mean, atol=1e-6)
    printed = json.loads(
        raydg("predict", path, photos, "--json", "--method-file", own_file("own"))[1]
    )
    found = [list(one["probabilities"].values()) for one in printed]
    np.testing.assert_allclose(found, mean, atol=1e-6)
    right = mean.idxmax(axis=1) == [image.split("/")[-2] for image in mean.index]
    per_class = right.groupby(lambda image: image.split("/")[-2]).mean()
    assert model.evaluate(photos)["per_class"] == dict(per_class)
    assert_private(path, member("erm").config)


def copies_of_the_backbone(content):
    backbone = load_model(model_path(*KINDS[1])).members[0].extractor.backbone
    # A 1 by 1 convolution has the same bytes in any memory format.
    weight = next(one for one in backbone.parameters() if one.shape[2:] == (1, 1))
    return content.count(weight.detach().numpy().tobytes())


def test_its_file_holds_a_backbone_once_for_all_members_and_sizes(mixed):
    assert copies_of_the_backbone(mixed[1].read_bytes()) == 1


def test_members_share_each_pass_of_their_backbone(mixed, photos, monkeypatch):
    passes, features = Counter(), Extractor.features

    def counted(extractor, batch):
        passes[batch.shape[-1]] += len(batch)
        return features(extractor, batch)

    monkeypatch.setattr(Extractor, "features", counted)
    mixed[0].predict(photos)
    assert passes == {16: 20 * len(views_of(member(*KINDS[2]).config)), 24: 20}


def test_the_manuals_program_gives_the_mean_from_its_onnx_file(mixed, tmp_path, monkeypatch):
    model, _, mean = mixed
    monkeypatch.chdir(tmp_path)
    model.export("model.onnx")
    exec(EXAMPLE.read_text(), program := {})
    for photo, expected in mean.iterrows():
        assert program["probabilities"](photo) == pytest.approx(dict(expected), abs=1e-4)
    assert copies_of_the_backbone((tmp_path / "model.onnx").read_bytes()) == 1


def test_its_pt2_file_gives_the_mean(mixed, tmp_path):
    model, _, mean = mixed
    about = json.loads(model.export(out := tmp_path / "model.pt2").read_text())
    assert [one["image_size"] for one in about["inputs"].values()] == [16, 24, 16]
    assert "image_size" not in about
    decoded = zip(*(model.decode(tmp_path / photo) for photo in mean.index), strict=True)
    found = torch.export.load(out).module()(*(to_float(torch.tensor(np.stack(d))) for d in decoded))
    np.testing.assert_allclose(found, mean, atol=1e-4)
    assert copies_of_the_backbone(content_of(out)[: out.stat().st_size]) == 1


def test_a_member_that_predicts_from_a_batch_keeps_its_batches(tmp_path):
    for number, image in enumerate(images(70)):
        write_image(tmp_path / f"new/{number}.png", image)
    models = [load_model(model_path(*KINDS[3])), load_model(file_of(member("arm", seed=1)))]
    combine_models(models, out := tmp_path / "both.safetensors")
    mean = sum(model.predict(tmp_path / "new") for model in models) / 2
    np.testing.assert_allclose(load_model(out).predict(tmp_path / "new"), mean, atol=1e-6)


def test_each_own_method_is_named_and_an_ensemble_counts_as_one_model(tmp_path):
    files = [own_file("own"), own_file("own-mldg")]
    models = [load_model(model_path("own"), files[0]), load_model(model_path("own-mldg"), files[1])]
    models.append(load_model(model_path("erm", way="ensemble")))
    combine_models(models, out := tmp_path / "all.safetensors", [1, 1, 2])
    assert [one.weight for one in load_model(out, files).card.members] == [0.25] * 4
    with pytest.raises(InputError, match="not the file that this model was trained with"):
        load_model(out, files[0])


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, -1], [1, float("nan")], [1, float("inf")]])
def test_bad_weights_are_refused(tmp_path, weights):
    with pytest.raises(InputError, match="one weight above 0 for each model"):
        combine_models([load_model(model_path("erm"))] * 2, tmp_path / "m.safetensors", weights)


def test_models_of_other_classes_are_not_combined(tmp_path):
    one, other = load_model(model_path("erm")), load_model(model_path("erm"))
    other.card.classes = other.classes[::-1]
    with pytest.raises(InputError, match="same classes"):
        combine_models([one, other], tmp_path / "m.safetensors")
    with pytest.raises(InputError, match="a list of models from"):
        combine_models([model_path("erm")], tmp_path / "m.safetensors")


def test_starting_weights_are_refused_if_any_member_has_seen_the_target(tmp_path):
    other = trained(configured("erm", "train.width=8", "targets=fonts"))
    models = [load_model(model_path("erm")), load_model(file_of(other))]
    combine_models(models, out := tmp_path / "both.safetensors")
    with pytest.raises(InputError, match="has seen the held-out domain 'photos'"):
        train(SPEC, "erm", overrides=[f"train.weights={out}#members.0"])


def test_starting_weights_are_refused_if_the_members_are_normalised_differently(tmp_path):
    models = [load_model(model_path("erm")), load_model(model_path("erm", *BATCH_NORM))]
    models[1].members[0].card.blueprint = Blueprint(mean=[0.1] * 3, std=[1] * 3)
    combine_models(models, out := tmp_path / "both.safetensors")
    with pytest.raises(InputError, match="different backbones or normalisations"):
        cache_weights(TrainSpec(backbone="convnet", width=8, weights=str(out)), 16)


SEARCH = [
    *FROZEN,
    *("targets=[photos, fonts]", "search.trials=1", "search.seeds=1", "search.save_models=true"),
    *("search.confirm_seeds=2", "search.combine=[ensemble, soup]", "train.head_init=zero"),
]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    search_here(out := tmp_path_factory.mktemp("search") / "out", *SEARCH)
    return out


def test_a_frozen_search_keeps_one_backbone_and_predicts_anywhere(
    searched, photos, tmp_path, monkeypatch
):
    paths = sorted(searched.glob("models/**/trial-*.safetensors"))
    expected = [load_model(path).predict(photos) for path in paths]
    assert len(paths) == 2 * 2 * 5
    backbone = load_model(paths[0]).members[0].extractor.backbone
    weight = max(backbone.parameters(), key=torch.numel).detach().numpy().tobytes()
    holders = [path for path in searched.rglob("*.safetensors") if weight in path.read_bytes()]
    assert [path.parent.name for path in holders] == ["frozen.parts"]
    assert len(list(searched.glob("models/frozen.parts/*"))) == 3, "and the styles of each target"
    for part in searched.glob("models/frozen.parts/*"):
        assert_private(part, member("erm").config.model_copy(update={"targets": []}))
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "empty"))
    shutil.copytree(searched / "models", tmp_path / "elsewhere")
    for path, probabilities in zip(paths, expected, strict=True):
        moved = tmp_path / "elsewhere" / path.relative_to(searched / "models")
        assert load_model(moved).predict(photos).equals(probabilities)


def test_a_file_copied_out_of_it_says_what_to_do_and_both_ways_work(raydg, searched, tmp_path):
    model = searched / "models/faft+ensemble/photos"
    expected, image = load_model(model).of_images(images()), write_image(tmp_path / "new.png")
    copied = shutil.copy(next(model.iterdir()), tmp_path)
    status, _, errors = raydg("predict", copied, image)
    assert status == 2 and "raydg export DIR/models/METHOD/TARGET --out model.safetensors" in errors
    whole = tmp_path / "model.safetensors"
    assert raydg("export", model, "--out", whole)[0] == 0
    assert_close(load_model(whole).of_images(images()), expected, rtol=0, atol=0)
    assert load_model(whole).card == load_model(model).card
    shutil.copytree(searched / "models/frozen.parts", tmp_path / "frozen.parts")
    assert_close(load_model(copied).of_images(images()), expected, rtol=0, atol=0)


def test_its_model_as_starting_weights_says_what_to_do(searched, tmp_path):
    def start_from(path):
        return cache_weights(TrainSpec(backbone="convnet", width=8, weights=str(path)), 16)

    model = searched / "models/erm/photos/trial-0.safetensors"
    with pytest.raises(InputError, match=r"does not hold its frozen backbone.*\n  raydg export"):
        start_from(model)
    load_model(model).save(whole := tmp_path / "whole.safetensors")
    assert start_from(whole)


def test_saved_and_exported_files_need_neither_the_folder_nor_the_cache(
    raydg, searched, tmp_path, monkeypatch
):
    model = load_model(searched / "models/faft/photos")
    expected = model.of_images(images())
    saved, batch = tmp_path / "saved.safetensors", images()
    replay = ("--trial", 0, "--method", "faft", "--target", "photos")
    assert raydg("train", searched, *replay, "--save", saved)[0] == 0
    model.export(exported := tmp_path / "model.pt2")
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "empty"))
    assert_close(load_model(saved).of_images(batch), expected, rtol=0, atol=0)
    assert_close(torch.export.load(exported).module()(batch), expected, rtol=0, atol=1e-4)


def test_a_replay_saves_the_file_that_an_export_of_the_winner_is(searched, tmp_path):
    train(searched, "faft", "photos", trial=0, save=tmp_path / "replayed.safetensors")
    load_model(searched / "models/faft/photos").save(tmp_path / "saved.safetensors")
    assert len({path.read_bytes() for path in tmp_path.glob("*.safetensors")}) == 1


def test_a_damaged_backbone_is_named_and_can_be_made_again(searched, tmp_path):
    out = shutil.copytree(searched, tmp_path / "out")
    model = out / "models/erm/photos/trial-0.safetensors"
    part = out / f"models/frozen.parts/{load_model(model).card.members[0].backbone}.safetensors"
    content = part.read_bytes()
    part.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(InputError, match=f"{part} is damaged.*delete it and {model}"):
        load_model(model)
    part.unlink()
    model.unlink()
    search_here(out, *SEARCH)
    assert part.read_bytes() == content and load_model(model)


def test_a_cards_part_is_never_a_path(searched, tmp_path):
    path = searched / "models/erm/photos/trial-0.safetensors"
    tensors, about = read_weights(path)
    (edited := tmp_path / "m.safetensors").write_bytes(
        serialise(tensors, about.replace(load_model(path).card.members[0].backbone, "../mine"))
    )
    with pytest.raises(InputError, match="not a model that a raydg search saved"):
        load_model(edited)
