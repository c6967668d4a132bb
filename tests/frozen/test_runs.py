"""Runs on a frozen backbone: a seeded random ConvNet, on the demo digits."""

import json
import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch.testing import assert_close

from raydg import load_model
from raydg.cache import cache_root
from raydg.data.feed.arrays import cached_arrays
from raydg.errors import InputError
from raydg.spec.bank import View, ViewBank, plan_bank
from raydg.spec.run import Slot, configure_run
from raydg.spec.schema import StyleSpec
from raydg.spec.space import Range
from raydg.style.draws import HASHES
from raydg.style.kinds.adain import BankedAdaINViews
from raydg.style.kinds.fourier import BankedFourierViews
from raydg.training.cost import long_search
from raydg.training.evaluate import _predict_all
from raydg.training.frozen import parts
from raydg.training.frozen.extractor import cached_extractor
from raydg.training.frozen.parts import extraction_of, parts_of
from raydg.training.run import run
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.exceptions import SLOW
from tests.methods.runs import (
    CPU,
    class_of,
    configured,
    file_of,
    methods_where,
    own_file,
    planned,
    splits_of,
    trained,
)

FROZEN = ("train.frozen=true", "train.precision=float32", "style.alphas=[0.5, 1.0]")


@torch.no_grad()
def on_target(method):
    target = splits_of(method.config).test(method.config.target)
    return _predict_all(method.eval(), target).exp()


@torch.no_grad()
def accuracy(method, images):
    guesses = _predict_all(method.eval(), images).argmax(dim=1)
    return (guesses == images.labels).double().mean().item()


@methods_where(lambda declared: not declared.cannot_freeze)
def test_it_learns_and_its_saved_model_gives_the_cached_answers_from_files(
    name, tmp_path, monkeypatch
):
    config = configured(name, *FROZEN, "train.steps=60", "train.eval_every=60")
    outcome = run(config)
    assert outcome.measured.get("error") is None
    scored = {"val_acc": splits_of(config).val(), "test_acc": splits_of(config).test("photos")}
    for column, images in scored.items():
        assert outcome.measured[column] == pytest.approx(accuracy(outcome.method, images))
    train = splits_of(config).train()
    guesses = torch.cat([outcome.method.predict(query) for query in train.chunks()]).argmax(dim=1)
    least = 0.15 if name in SLOW else 0.3  # chance is 0.1
    assert (guesses == train.labels).float().mean() > least
    assert outcome.method.network.backbone.narrow.weight.any(), "the neck trains"

    model = file_of(outcome.method, outcome.measured)
    splits, cached = splits_of(config), on_target(outcome.method)
    paths = [tmp_path / f"{row}.png" for row in splits.test(config.target).rows.tolist()]
    for path in paths:
        Image.fromarray(np.array(splits.dataset.images[int(path.stem)])).save(path)
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "empty"))
    uncached = torch.stack(list(load_model(model, own_file(name)).probabilities(paths)))
    assert_close(uncached, cached, rtol=0, atol=1e-4)


def test_cached_features_are_the_backbones_of_the_very_images_of_each_split(monkeypatch):
    monkeypatch.setattr(parts, "PART_IMAGES", 64)
    for split in ("official", "domainbed"):
        settings = ("data.max_per_class=9", f"data.split={split}", "train.steps=60")
        config = configured("erm", *FROZEN, *settings, seed=3)
        frozen, plain = splits_of(config), splits_of(configured("erm", *settings, seed=3))
        backbone, arrays = cached_extractor(extraction_of(config), CPU), cached_arrays(CPU, 1)
        sets = [lambda s: s.train(), lambda s: s.val(), lambda s: s.test("photos")]
        if split == "official":
            sets.append(lambda s, arrays=arrays: s.shifted_val(arrays))
        for pick in sets:
            index = torch.arange(len(pick(plain)))
            assert_close(pick(frozen).take(index), backbone(pick(plain).take(index), View()))
            assert torch.equal(pick(frozen).labels, pick(plain).labels)
        outcome = run(config)
        shifted = accuracy(outcome.method, frozen.shifted_val(arrays))
        assert outcome.measured["val_shifted"] == pytest.approx(shifted)
        assert 0.1 < shifted < outcome.measured["val_acc"]  # Chance is 0.1.


@pytest.mark.parametrize(
    ("key", "value"), [("alpha", 0.6), ("beta", 0.5), ("eta", 0.5), ("k", 2), ("queue_size", 8)]
)
def test_each_of_the_five_parameters_changes_a_run(key, value):
    config = configured("fagt-ccm", *FROZEN, "train.steps=20")
    changed = config.model_copy(update={"params": config.params | {key: value}})
    assert parts_of(changed) == parts_of(config)
    assert (on_target(trained(changed)) - on_target(trained(config))).abs().max() > 1e-4


def test_draws_from_the_bank_keep_to_eta_and_average_alpha():
    bank, sources = ViewBank(per_source=4, fourier_slots=4, alphas=[0.5, 1.0]), ["a", "b"]
    views, generator = [View(), *bank.views(sources)], torch.Generator().manual_seed(0)
    hashes, styles = torch.arange(HASHES), torch.randint(8, (4, HASHES), generator=generator)
    draws = (hashes, styles, torch.rand(4, HASHES, generator=generator))
    for strength in (0.0, 0.3, 0.5, 0.8, 1.0):
        fourier = BankedFourierViews(bank, sources, 4, "random", eta=strength)
        columns = fourier.columns(*draws)
        lams = torch.cat([torch.zeros(HASHES, 1), fourier.lams[:, :, 1:].flatten(1)], dim=1)
        assert lams[hashes, columns].max() <= strength
        assert lams[hashes, columns].mean() == pytest.approx(strength / 2, abs=0.05)
        adain = BankedAdaINViews(bank, sources, 4, "random", alpha=strength).columns(*draws)
        alphas = [views[column].alpha for column in adain.flatten()]
        assert np.mean(alphas) == pytest.approx(strength, abs=0.02)
        for kind, drawn in (("fourier", columns), ("adain", adain)):
            for column, style in zip(drawn[0].tolist(), styles[0].tolist(), strict=True):
                assert views[column][:2] in [("plain", ""), (kind, sources[style // 4])]


def test_only_what_the_space_can_ask_for_is_rendered():
    style = StyleSpec(reuse=4)
    assert plan_bank(style, {"alpha": [0.75], "eta": [0.0]}) == ViewBank(
        per_source=4, fourier_slots=0, alphas=[0.75]
    )
    narrow = plan_bank(style, {"alpha": Range(low=0.3, high=0.5), "eta": Range(low=0.0, high=0.3)})
    assert (narrow.alphas, narrow.fourier_slots) == ([0.25, 0.5], 2)
    with pytest.raises(InputError, match=r"style\.alphas: α can be 0\.75"):
        planned("fagt", "train.frozen=true", "style.alphas=0.5")


@methods_where(lambda declared: declared.cannot_freeze)
def test_a_method_that_needs_pixels_or_inner_layers_is_refused_with_the_reason(name):
    reason = re.escape(class_of(name).declares.cannot_freeze)
    with pytest.raises(InputError, match=f"{name} cannot run on a frozen .*{reason}"):
        planned(name, *FROZEN)


@pytest.mark.parametrize(
    ("images", "refusal"),
    [
        ("0.7 * x + 0.3 * x.roll(1, 0)", None),
        ("x.flip(-1)", "changes the pixels"),
        ("(x + 0.01 * torch.randn_like(x))", "changes the pixels"),
        ("x.flip(-1) if self.progress > 0.5 else x", "changes the pixels"),
        ("x + self.params['noise'] * torch.randn_like(x)", "changes the pixels"),
        ("x.clamp(0, 1)", "changes the pixels"),
        ("x[:, :, 1:]", r"(?s)IndexError.*own.py, line 7.*does not happen on images"),
        ("self.network.backbone.layer1(x)", r"AttributeError: .*'layer1' \(own.py, line 7\)"),
        ("x * self.params['nois']", r"(?s)^(?!.*frozen).*KeyError: 'nois' \(own.py, line 7\)"),
        ("x @ torch.ones(5, 5)", r"(?s)^(?!.*frozen).*RuntimeError.*in Own.loss: return torch"),
    ],
)
def test_an_own_method_that_touches_pixels_is_found_out(images, refusal, tmp_path):
    (path := tmp_path / "own.py").write_text(
        "import torch\nfrom raydg.methods import Declaration, Method, Param\n"
        "class Own(Method):\n    declares = Declaration({'noise': Param(0.0)})\n"
        "    def loss(self, batch):\n        x = batch.images\n"
        f"        return torch.nn.functional.cross_entropy(self.network({images}), batch.labels)\n"
    )
    if refusal:
        with pytest.raises(InputError, match=refusal):
            configured("erm", *FROZEN, f"methods={path}", "train.steps=100", "space.noise=[0, 1]")
    else:
        curve = run(configured("erm", *FROZEN, f"methods={path}", "train.steps=60")).curve
        assert curve["train_loss"][-1] < 0.9 * curve["train_loss"][0]


@pytest.mark.parametrize("name", ["erm", "fagt-ccm"])
def test_features_and_runs_keep_to_the_gpu(name, card, tmp_path, monkeypatch):  # noqa: F811
    config = configured(name, *FROZEN, "train.steps=2", "data.max_per_class=2")
    shutil.copytree(cache_root(), tmp_path / "cache", ignore=shutil.ignore_patterns("features"))
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))  # Its features are made up.
    with card:
        outcome = run(config, CUDA)
        assert outcome.measured.get("error") is None
        assert all(tensor.is_cuda for tensor in outcome.method.state_dict().values())
    cached_extractor.cache_clear()


def test_plan_measures_features_apart_from_runs(raydg, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path))
    words = ["quickstart", *FROZEN, "methods=faft", "space={}", "data.max_per_class=2"]
    words.append("targets=all")
    features = json.loads(raydg("plan", *words, "--measure", "--json")[1])["estimate"]["features"]
    for target in ("fonts", "handwriting", "photos"):
        assert raydg("train", *words, "--method", "faft", "--target", target)[0] == 0
    parts = [safetensors.torch.load_file(path) for path in tmp_path.glob("features/*/*")]
    parts += [safetensors.torch.load_file(path) for path in tmp_path.glob("passes/*/*")]
    stored = sum(tensor.nbytes for part in parts for tensor in part.values())
    assert features["hours"] > 0
    assert features["disk_gb"] * 1e9 == pytest.approx(stored, rel=0.02)


def test_a_search_of_days_on_cpus_names_the_frozen_backbone(caplog):
    plan = planned("faft", "train.backbone=test_resnet", "train.weights=none", "train.epochs=50")
    (study,), prints = plan.studies, configured("erm").fingerprints
    config = configure_run(plan.spec, study, Slot(0, 0), study.first, prints, 1)
    long_search.warn_if_long([(config, 1)], workers=10**6)
    assert not caplog.text
    long_search.warn_if_long([(config, 10**9)], workers=2)
    assert "days" in caplog.text and "train.frozen=true" in caplog.text
    caplog.clear()
    frozen = configured("fast", *FROZEN)
    endless = frozen.model_copy(update={"style": frozen.style.model_copy(update={"steps": 10**12})})
    long_search.warn_if_long([(endless, 1)], workers=2)
    assert "light style encoder" in caplog.text
