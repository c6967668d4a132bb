"""`train.centre: domain`, and the model that `adapt` makes for one site."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from raydg import combine_models, load_model, train
from raydg.errors import InputError
from raydg.training.frozen.centring import Source, calibrated
from raydg.training.frozen.parts import parts_of
from raydg.training.saved.file import read_model
from tests.methods.runs import configured, splits_of
from tests.search.searches import SPEC, search_here
from tests.shipping.models import FROZEN, SMALL, combined, member, model_path, probabilities
from tests.shipping.models import write_image as write_tensor

CENTRED = (*FROZEN, "train.centre=domain")
TINTS = {"a": (0, 0, 0), "b": (4, 0, 0), "c": (0, 4, 0), "t": (0, 0, 20)}
PROBE = {"frozen": True, "centre": "domain", "precision": "float32", "head_init": "probe"}


def write_tinted(root, tints=TINTS):
    """A class is a colour. The target's tint makes all of its images look like the blue class."""
    for number, (domain, tint) in enumerate(tints.items()):
        for label in range(3):
            (root / domain / str(label)).mkdir(parents=True)
            for n, pixels in enumerate(
                np.random.default_rng([number, label]).integers(200, 210, (20, 16, 16, 3))
            ):
                pixels += 10 * np.eye(3, dtype=int)[label] + tint
                Image.fromarray(pixels.astype(np.uint8)).save(root / f"{domain}/{label}/{n}.png")
    return root


def spec_of(root, **keys):
    data = {"root": str(root), "image_size": 16}
    keys = {"width": 16, "steps": 0} | PROBE | keys
    return SPEC | {"data": data, "methods": "erm", "targets": "t", "space": {}, "train": keys}


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    return write_tinted(tmp_path_factory.mktemp("tinted"))


@pytest.fixture
def model(tinted, tmp_path):
    train(spec_of(tinted), save=tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def every_column(images):
    columns = torch.arange(images.pixels.array.shape[1])[:, None].expand(-1, len(images))
    return images.pixels.views(images.rows, columns)


@pytest.mark.parametrize(
    ("split", "refit"), [("official", False), ("official", True), ("domainbed", False)]
)
def test_each_domain_loses_its_own_mean_in_each_column(split, refit):
    configs = [
        configured("multiview", *SMALL, *keys, f"data.split={split}") for keys in (FROZEN, CENTRED)
    ]
    assert [p.name for p in parts_of(configs[0])] == [p.name for p in parts_of(configs[1])]
    plain, centred = (splits_of(one.model_copy(update={"refit": refit})) for one in configs)
    trained_on = every_column(plain.train()).split(plain.train().sizes.tolist(), dim=1)
    means = torch.stack([source.mean(dim=1) for source in trained_on], dim=1)
    for take in (lambda s: s.train(), lambda s: s.val(), lambda s: s.shifted_val(None)):
        own = means.repeat_interleave(take(plain).sizes, dim=1)
        assert_close(every_column(take(centred)), every_column(take(plain)) - own)
    target = every_column(plain.test("photos"))
    assert_close(every_column(centred.test("photos")), target - target.mean(dim=1, keepdim=True))


def test_a_target_changes_nothing_but_its_own_scores(tinted, tmp_path):
    other = write_tinted(tmp_path / "other", TINTS | {"t": (30, 30, 0)})
    one, two = (train(spec_of(root)) for root in (tinted, other))
    assert one.row["val_loss"] == two.row["val_loss"]
    assert one._model_bytes() == two._model_bytes()


def test_adapting_gives_the_runs_score_where_the_sources_mean_fails(tinted, tmp_path, caplog):
    run, out = train(spec_of(tinted)), tmp_path / "site.safetensors"
    run.model.adapt(tinted / "t", out)
    site = load_model(out)
    assert site.evaluate(tinted / "t")["accuracy"] == run.scores["test_acc"] == 1
    assert (site.card.adapted_on, run.model.card.adapted_on) == (60, None)
    assert "raydg adapt" not in caplog.text
    # Until it is adapted, the model subtracts the mean of its sources.
    assert run.model.evaluate(tinted / "t")["accuracy"] < 0.7
    assert run.model.evaluate(tinted / "a")["accuracy"] == 1
    assert caplog.text.count("raydg adapt") == 1
    before, after = (m.members[0].centring for m in (run.model, site))
    assert [one.shape for one in after] == [one.shape for one in before]
    assert str(tinted).encode() not in out.read_bytes()


@pytest.mark.parametrize(
    ("name", "way"), [("faft", None), ("multiview", "ensemble"), ("erm", "soup")]
)
def test_a_model_adapted_on_a_target_predicts_as_its_run_did(name, way, tmp_path):
    method = combined(way, name, *CENTRED).method if way else member(name, *CENTRED)
    target = splits_of(method.config).test("photos")
    pixels = splits_of(configured("erm", *SMALL)).test("photos").take(torch.arange(len(target)))
    files = [write_tensor(tmp_path / f"{n}.png", image) for n, image in enumerate(pixels)]
    out = tmp_path / "site.safetensors"
    load_model(model_path(name, *CENTRED, way=way)).adapt(files, out, force=True)
    site, expected = load_model(out), probabilities(method, target)
    assert_close(site.of_images(pixels), expected, atol=1e-4, rtol=0)
    assert_close(site.of_images(pixels[:1]), expected[:1], atol=1e-4, rtol=0)


def test_a_combination_adapts_the_members_that_can_be_and_exports(tmp_path):
    paths = [model_path("erm", *FROZEN), model_path("multiview", *CENTRED)]
    pixels = splits_of(configured("erm", *SMALL)).test("photos").take(torch.arange(4))
    files = [write_tensor(tmp_path / f"{n}.png", image) for n, image in enumerate(pixels)]
    both, site, alone = (tmp_path / f"{name}.safetensors" for name in ("both", "site", "alone"))
    plain, centred = map(load_model, paths)
    combine_models([plain, centred], both)
    load_model(both).adapt(files, site, force=True)
    centred.adapt(files, alone, force=True)
    combine_models([plain, load_model(alone)], both)
    assert both.read_bytes() == site.read_bytes()
    # An export is refused unless it gives the model's probabilities.
    about = load_model(site).export(tmp_path / "site.pt2", plain=True)
    assert json.loads(about.read_text())["adapted_on"] == 4


@pytest.mark.parametrize(
    ("sample", "cause"), [("t/0/*", "mostly of one class"), ("t/*/[01].png", "6 images are too")]
)
def test_a_sample_that_would_mislead_needs_force(sample, cause, model, tinted, tmp_path, raydg):
    files, out = sorted(tinted.glob(sample)), tmp_path / "site.safetensors"
    status, _, error = raydg("adapt", model, *files, "--out", out)
    assert (status, out.exists()) == (2, False)
    assert cause in error and "--force" in error
    assert raydg("adapt", model, *files, "--out", out, "--force")[0] == 0
    assert read_model(out).card.adapted_on == len(files)


def test_unreadable_files_are_not_counted_and_one_image_is_never_stored(model, tinted, tmp_path):
    folder, out = shutil.copytree(tinted / "t", tmp_path / "t"), tmp_path / "site.safetensors"
    (folder / "0/0.png").write_text("not a picture")
    load_model(model).adapt(folder, out)
    assert read_model(out).card.adapted_on == 59
    with pytest.raises(InputError, match="from 1 readable image"):
        load_model(model).adapt([folder / "0/0.png", folder / "0/1.png"], out, force=True)


@pytest.mark.parametrize(("rare", "sources"), [(100, 2), (100, 1), (2, 2)])
def test_a_site_that_is_as_skewed_as_its_sources_passes(rare, sources):
    def source(seed):
        labels = (torch.arange(200) < rare).long()
        features = torch.randn(200, 16, generator=torch.Generator().manual_seed(seed))
        # The classes differ across the direction in which a class's own images vary most.
        features[:, :2] += 10 * features[:, 2:3]
        features[:, 0] += 6 * labels
        return Source(features - features.mean(dim=0), labels)

    centring, site = calibrated(torch.zeros(1, 16), [*map(source, range(sources))]), source(2)
    assert centring.mixedness(site.features) > 1
    assert centring.mixedness(site.features[:1].expand(30, -1)) < 1
    if rare == 100:
        assert centring.mixedness(site.features[95:]) < 1


def test_only_a_frozen_model_that_was_trained_for_it_adapts(tinted, tmp_path):
    with pytest.raises(InputError, match=r"train\.centre.*erm is not frozen"):
        train(spec_of(tinted, frozen=False))
    with pytest.raises(InputError, match="not trained to be adapted"):
        load_model(model_path("erm", *FROZEN)).adapt(tinted, tmp_path / "x.safetensors")


def test_a_search_across_arms_says_that_it_adapted_and_refits_its_model(tinted, tmp_path, raydg):
    spec = spec_of(tinted, checkpoint="last")
    spec["methods"] = ["erm", {"name": "erm", "label": "plain", "train": {"centre": "sources"}}]
    spec["search"] = {"seeds": 1, "across": True, "refit": True, "save_models": True}
    search_here(tmp_path / "out", spec=spec)
    text = " ".join(raydg("table", tmp_path / "out")[1].split())
    assert "For erm, each domain was centred" in text
    assert "] read the target's unlabelled images: adaptation, not generalisation" in text
    out = tmp_path / "site.safetensors"
    load_model(tmp_path / "out/models/erm/t").adapt(tinted / "t", out)
    assert load_model(out).evaluate(tinted / "t")["accuracy"] == 1
