"""Weights as training scripts save them. Each must give what the bare state dict gives."""

import argparse
import enum
import re
from collections import defaultdict, deque
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn
from torch.testing import assert_close

from raydg.cache import entry_path
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.models.weights import cache_weights, cached_blueprint, pretrained_backbone, serialise
from raydg.spec.load import load_spec
from raydg.spec.pretraining import domains_seen
from raydg.spec.schema import TrainSpec
from raydg.training.run import run
from tests.methods.runs import configured, file_of, keys

NET = "test_resnet"


def randomised(model, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand(tensor.shape, generator=generator))
    return model


@cache
def model(seed=0):
    return randomised(timm.create_model(NET, num_classes=7), seed)


def whole(prefix="", seed=0):
    return dict(model(seed).state_dict(prefix=prefix))


def trunk(prefix="", seed=0):
    return {prefix + key: value for key, value in whole(seed=seed).items() if key[:3] != "fc."}


def linear(name):
    return dict(nn.Linear(96, 7).state_dict(prefix=f"{name}."))


class Settings(dict):
    """As Lightning's hyperparameters are."""


class Stage(enum.Enum):
    FIT = 1


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def clutter():
    optimizer = torch.optim.Adam(model().parameters())
    for parameter in model().parameters():
        optimizer.state[parameter] = {"exp_avg": torch.zeros_like(parameter)}
    circular = Settings(lr=0.1, root=Path("data"))
    circular["parent"] = circular
    return {
        "args": argparse.Namespace(lr=0.1),
        "best": np.float64(0.9),
        "history": [np.arange(3.0), deque([1]), defaultdict(list, a=[1]), {Stage.FIT: {1}}],
        "hyper_parameters": circular,
        "optimizer": optimizer.state_dict(),
        "scheduler": {"successor": torch.optim.lr_scheduler.StepLR(optimizer, 1)},
    }


@pytest.fixture
def save(tmp_path):
    def saved(content, name="weights.pth", **options):
        torch.save(content, tmp_path / name, **options)
        return str(tmp_path / name)

    return saved


def loaded(path, backbone=NET, size=32, **train):
    train = TrainSpec(backbone=backbone, weights=str(path), **train)
    return pretrained_backbone(train, size, "train.weights").state_dict()


def assert_same(state, expected):
    assert_close(dict(state), dict(expected), rtol=0, atol=0)


SAVED = {
    "tutorial": lambda: {"epoch": 9, "model_state_dict": whole(), "loss": torch.tensor(0.3)},
    "ddp": lambda: {"net": whole("module.")},
    "compiled-ddp": lambda: whole("_orig_mod.module."),
    "compiled-blocks": lambda: {
        re.sub(r"^layer\d", r"\g<0>._orig_mod", key): value for key, value in whole().items()
    },
    "lightning": lambda: {"state_dict": whole("model.") | {"loss.weight": torch.ones(7)}},
    "domainbed": lambda: {
        "args": {"algorithm": "ERM"},
        "model_dict": trunk("featurizer.network.")
        | linear("classifier")
        | trunk("network.0.network.")
        | linear("network.1"),
    },
    "dassl": lambda: {"state_dict": trunk("backbone.") | linear("classifier"), **clutter()},
    "timm": lambda: {"state_dict": whole(), "args": argparse.Namespace(lr=0.1)},
    "scores-among-tensors": lambda: whole() | {"epoch": 3, "accuracy": np.float32(0.5)},
    "other-head": lambda: trunk() | linear("last_linear") | linear("projector.0"),
    "children": lambda: nn.Sequential(*model().children(), nn.Linear(7, 2)).state_dict(),
    "list": lambda: [whole(), 9],
    "whole-model": model,
    "parameters": lambda: {"weights": model().state_dict(keep_vars=True), **clutter()},
}


@pytest.mark.parametrize("kind", SAVED)
def test_the_backbone_is_found(save, kind):
    assert_same(loaded(save(SAVED[kind]())), trunk())


@pytest.mark.parametrize("kind", ["dassl", "whole-model"])
@pytest.mark.parametrize(
    "options", [{"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}], ids=str
)
def test_torchs_other_formats_are_read(save, kind, options, recwarn):
    path = save(SAVED[kind](), "model.pkl", **options)
    recwarn.clear()
    assert_same(loaded(path), trunk())
    assert not recwarn


@pytest.mark.parametrize("name", ["model.pkl", "model.pth.tar-50", "last.ckpt#state_dict"])
def test_a_spec_names_a_checkpoint_beside_it(save, tmp_path, name):
    save(SAVED["lightning"](), name.partition("#")[0])
    (spec := tmp_path / "spec.yaml").write_text(
        f"{{data: {{root: data}}, methods: [erm], train: {{weights: '{name}'}}}}"
    )
    assert_same(loaded(load_spec(spec).train.weights), trunk())


def test_a_fingerprint_is_of_the_backbones_tensors_alone(save):
    for content in (whole(), {"model": whole("module."), "ema": whole(seed=1)}, SAVED["dassl"]()):
        train = TrainSpec(backbone=NET, weights=save(content))
        assert cache_weights(train, 32) == fingerprint_of(serialise(trunk()))


@pytest.mark.parametrize("zipped", [True, False])
def test_code_beside_the_tensors_never_runs(save, tmp_path, zipped):
    content = {"model": whole(), "hook": Touches(tmp_path / "ran")}
    assert_same(loaded(save(content, _use_new_zipfile_serialization=zipped)), trunk())
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_code_and_is_refused(tmp_path):
    torch.jit.trace(nn.Linear(1, 1), torch.ones(1)).save(path := tmp_path / "traced.pt")
    with pytest.raises(InputError, match="TorchScript"):
        loaded(path)


@pytest.mark.parametrize(
    ("content", "first", "second"),
    [
        (
            lambda: {"student": trunk("module.backbone."), "teacher": trunk("backbone.", 1)},
            "student",
            "teacher",
        ),
        (
            lambda: {"state_dict": whole("module.encoder_q.") | whole("module.encoder_k.", 1)},
            "encoder_q",
            "encoder_k",
        ),
        (lambda: {"state_dict": whole("model.") | whole("ema.module.", 1)}, "model", "ema"),
    ],
    ids=["dino", "moco", "lightning"],
)
def test_of_two_networks_the_user_picks_one(save, content, first, second):
    path = save(content())
    with pytest.raises(InputError, match=f"(?s)2 different networks.*{first}.*{second}") as refusal:
        loaded(path)
    offered = [line.strip() for line in str(refusal.value).splitlines()[1:]]
    for seed, name in enumerate([first, second]):
        assert_same(loaded(offered[seed]), trunk(seed=seed))
        assert_same(loaded(f"{path}#{name}"), trunk(seed=seed))
    with pytest.raises(InputError, match=f"no network 'third'.*{first}.*{second}"):
        loaded(f"{path}#third")


def test_beside_an_average_the_state_dict_is_taken_and_both_are_named(save, caplog):
    path = save({"state_dict_ema": whole(seed=1), **SAVED["timm"]()}, "run#2.pth.tar")
    assert_same(loaded(path), trunk())
    assert "'state_dict' is taken" in caplog.text and f"{path}#state_dict_ema" in caplog.text
    assert_same(loaded(f"{path}#state_dict_ema"), trunk(seed=1))


def test_what_is_left_out_is_named(save, caplog):
    loaded(save(whole()))
    assert not caplog.text
    loaded(save(SAVED["other-head"]()))
    assert "last_linear, projector" in caplog.text


@pytest.mark.parametrize(
    ("backbone", "larger", "message"),
    [
        (NET, {"layers": (2, 1, 1, 1)}, "also has layer1.1.conv1.weight"),
        (NET, {"in_chans": 1}, r"another shape of conv1.0.weight, \[16, 1, 3, 3\] for \[16, 3,"),
        ("test_vit", {"depth": 7}, "also has blocks.6"),
        ("test_vit", {"pre_norm": True}, "also has norm_pre"),
        ("test_vit", {"reg_tokens": 1}, "also has reg_token"),
    ],
)
def test_a_part_of_another_network_is_never_loaded(save, backbone, larger, message):
    path = save({"net": timm.create_model(backbone, **larger).state_dict(prefix="encoder.")})
    with pytest.raises(InputError, match=message):
        loaded(path, backbone)


def test_a_refusal_shows_both_sets_of_keys_and_no_terminal_codes(save):
    with pytest.raises(InputError) as refusal:
        loaded(save({"net": {"\x1b[1mstem.weight": torch.ones(2, 3)}, **clutter()}))
    _, found, expected = str(refusal.value).splitlines()
    assert "stem.weight [2, 3]" in found and "conv1.0.weight" in expected
    assert "\x1b" not in str(refusal.value)


def test_a_wrapped_vit_of_another_size_gets_timms_positions(save):
    state = randomised(timm.create_model("test_vit")).state_dict()
    got = loaded(save({"teacher": {f"backbone.{k}": v for k, v in state.items()}}), "test_vit", 64)
    assert_close(got["pos_embed"], timm.layers.resample_abs_pos_embed(state["pos_embed"], [4, 4]))


def test_timm_converts_the_names_of_a_models_authors(save):
    state = randomised(timm.create_model("test_convnext", num_classes=0)).state_dict()
    names = {"stem.": "downsample_layers.0.", "conv_dw": "dwconv", "head.norm": "norm"}
    theirs = {re.sub("|".join(names), lambda m: names[m[0]], k): v for k, v in state.items()}
    theirs = {re.sub(r"\.blocks", "", key): value for key, value in theirs.items()}
    theirs = {
        re.sub(r"stages.(\d).downsample", r"downsample_layers.\1", key): value
        for key, value in theirs.items()
    }
    assert_same(loaded(save({"model": theirs}), "test_convnext"), state)


@pytest.mark.parametrize(
    ("name", "build", "older"),
    [
        (
            "densenet121",
            lambda: torchvision.models.DenseNet(4, (2, 2), 8),
            lambda key: re.sub(r"(layer\d\.[a-z]+)(\d)", r"\1.\2", key),
        ),
        (
            "vit_b_16",
            lambda: torchvision.models.VisionTransformer(32, 8, 1, 2, 8, 8),
            lambda key: key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"),
        ),
        ("mnasnet0_5", lambda: torchvision.models.MNASNet(0.1), str),
    ],
    ids=["densenet", "vit", "mnasnet"],
)
def test_torchvisions_own_downloads_load(save, monkeypatch, name, build, older):
    monkeypatch.setattr(torchvision.models, "get_model", lambda *_, **__: build())
    state = randomised(build()).state_dict()
    got = loaded(save({older(key): value for key, value in state.items()}), f"torchvision/{name}")
    assert_same(got, {k: v for k, v in state.items() if not k.startswith(("classifier", "heads"))})


def test_dassls_convnet_loads(save):
    blocks = [nn.Conv2d(inputs, 4, 3) for inputs in (3, 4, 4, 4)]
    state = nn.ModuleDict(
        {f"conv{i}": nn.ModuleDict({"conv": conv}) for i, conv in enumerate(blocks)}
    ).state_dict(prefix="backbone.")
    got = loaded(save({"state_dict": state}), "convnet", width=4)
    assert_close(list(got.values()), list(state.values()), rtol=0, atol=0)


def test_a_saved_model_gives_its_backbone_and_its_normalisation(tmp_path):
    save_file(timm.create_model(NET).state_dict(), start := tmp_path / "start.safetensors")
    config = f'{{"architecture": "{NET}", "pretrained_cfg": {{"mean": [0,0,0], "std": [1,1,1]}}}}'
    (tmp_path / "config.json").write_text(config)
    for weights, mean in ((start, 0), ("none", 0.5)):
        outcome = run(configured("erm", *keys("train", backbone=NET, weights=weights, steps=1)))
        saved = file_of(outcome.method, outcome.measured)
        again = cache_weights(TrainSpec(backbone=NET, weights=str(saved)), 16)
        trained = outcome.method.network.backbone.state_dict()
        assert_same(load_file(entry_path("weights", again)), trained)
        assert cached_blueprint(again).mean == (mean,) * 3
        assert domains_seen(str(saved)) == ["fonts", "handwriting"]
