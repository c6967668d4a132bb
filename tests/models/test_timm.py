"""timm's models as their weights were trained: by name, from a file, or from timm's own folder."""

import json
from functools import partial

import pytest
import timm
import torch
from timm.models._hub import save_for_hf
from torch.testing import assert_close
from torchvision.transforms.functional import normalize

from raydg.cache import entry_path
from raydg.models.blueprint import authors_arguments
from raydg.models.checkpoint import read_about
from raydg.models.weights import cache_weights
from raydg.spec.schema import TrainSpec
from tests.models.folders import IMAGES, network_of, trained_a_little

DINO, CLIP = "vit_small_patch16_dinov3", "vit_base_patch32_clip_224"
QUICK = "vit_base_patch32_clip_quickgelu_224"
OWN = {"mean": (0.1, 0.2, 0.3), "std": (0.7, 0.6, 0.5)}
TINY = {"embed_dim": 16, "depth": 1, "num_heads": 2}
create = timm.create_model


def assert_same_features(network, model):
    inputs = normalize(IMAGES, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    expected = model.eval().forward_head(model.forward_features(inputs), pre_logits=True)
    assert_close(network.features(IMAGES), expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def published(monkeypatch):
    """Makes each timm model tiny. Its pretrained weights are those of seed 0."""

    def tiny(name, pretrained=True, **arguments):
        torch.manual_seed(0 if pretrained else 1)
        return trained_a_little(create(name, **TINY | {"img_size": 32} | arguments))

    monkeypatch.setattr(timm, "create_model", tiny)
    return partial(tiny, num_classes=0)


@pytest.mark.parametrize(
    ("backbone", "weights", "authors", "arguments"),
    [
        (DINO, "pretrained", DINO, {"global_pool": "token"}),
        (CLIP, "openai", f"{QUICK}.openai", {}),
        (f"timm/{CLIP}.openai", "pretrained", f"{QUICK}.openai", {}),
        (CLIP, "laion2b", f"{CLIP}.laion2b", {}),
        (CLIP, "openai_ft_in1k", f"{CLIP}.openai_ft_in1k", {}),
    ],
)
def test_named_weights_compute_what_their_authors_do(
    published, backbone, weights, authors, arguments
):
    assert_same_features(network_of(backbone, weights=weights), published(authors, **arguments))


@pytest.mark.parametrize(("classes", "pooling"), [(0, "token"), (5, "avg")])
@pytest.mark.parametrize("form", ["file", "file and config", "folder"])
def test_a_copy_is_read_as_its_authors_do_unless_it_was_fine_tuned(
    published, tmp_path, form, classes, pooling
):
    model = published(DINO, num_classes=classes)
    save_for_hf(model, tmp_path, safe_serialization=True)
    if form == "file":
        (tmp_path / "config.json").unlink()
    file = {} if form == "folder" else {"weights": tmp_path / "model.safetensors"}
    network, model.global_pool = network_of(DINO if file else tmp_path, **file), pooling
    assert_same_features(network, model)


def test_every_model_for_which_timm_advises_the_class_token_gets_it():
    entries = {name: timm.models.model_entrypoint(name) for name in timm.list_models("vit_*")}
    advised = [name for name in entries if "global_pool='token'" in (entries[name].__doc__ or "")]
    assert DINO in advised
    for name in advised:
        with torch.device("meta"):
            is_default = create(name).global_pool == "token"
        assert authors_arguments(name) == ({} if is_default else {"global_pool": "token"}), name


def test_weights_that_timm_builds_rightly_keep_the_fingerprint_of_stored_searches(published):
    train = TrainSpec(backbone=CLIP, weights="laion2b")
    assert read_about(entry_path("weights", cache_weights(train, 32))) is None


def without_arguments(config):
    return {key: value for key, value in config.items() if key != "model_args"}


def flat(config):
    return config["pretrained_cfg"] | {"architecture": config["architecture"]}


@pytest.mark.parametrize(
    ("name", "arguments", "written", "safe"),
    [
        ("test_resnet", {"num_classes": 3}, dict, True),
        ("test_resnet", {}, without_arguments, True),
        ("test_resnet", {}, flat, False),
        ("test_vit", {"depth": 1, "global_pool": "avg"}, dict, False),
        ("test_vit", {"global_pool": "avg"}, without_arguments, True),
    ],
)
def test_a_folder_that_timm_saved_gives_timms_features(
    tmp_path, caplog, name, arguments, written, safe
):
    model = trained_a_little(create(name, pretrained_cfg_overlay=OWN, **arguments))
    save_for_hf(model, tmp_path, safe_serialization=safe)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(written(json.loads(config.read_text()))))
    if name == "test_vit":
        model.set_input_size(32)
    assert_same_features(network_of(tmp_path), model)
    assert "assumed" not in caplog.text


def test_a_folder_that_transformers_saved_of_a_timm_model_is_read_too(tmp_path):
    import transformers as hf

    model = create("test_resnet", pretrained_cfg_overlay=OWN)
    save_for_hf(model, tmp_path / "timm")
    described = json.loads((tmp_path / "timm/config.json").read_text())
    config = hf.TimmWrapperConfig.from_dict(without_arguments(described))
    wrapper = trained_a_little(hf.TimmWrapperForImageClassification(config))
    wrapper.save_pretrained(tmp_path)
    model.load_state_dict(wrapper.timm_model.state_dict())
    assert_same_features(network_of(tmp_path), model)
