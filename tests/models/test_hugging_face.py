"""transformers models as backbones, from tiny folders that `save_pretrained` writes."""

import json
import shutil
from unittest.mock import patch

import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torch.testing import assert_close

from raydg.cache import entry_path
from raydg.data.feed.images import to_float
from raydg.errors import InputError
from raydg.methods.parts.stages import stem_and_stages
from raydg.models.checkpoint import read_about
from raydg.models.weights import cache_weights
from raydg.spec.load import load_spec
from raydg.spec.schema import TrainSpec
from raydg.training.run import run
from raydg.training.saved import SavedModel
from tests.methods.runs import configured, file_of, predicted, trained
from tests.models.folders import (
    HALVES,
    IMAGES,
    OWN,
    PATCHES,
    PIXELS,
    SMALL,
    network_of,
    resnet,
    saved,
)
from tests.search.searches import search_here


def clip():
    return hf.CLIPModel(hf.CLIPConfig(**HALVES))


# Each model, and the features that its own library gives.
MODELS = {
    "resnet": (resnet, lambda m, x: m.resnet(x).pooler_output.flatten(1)),
    "vit": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**PATCHES)),
        lambda m, x: m.vit(x).last_hidden_state[:, 0],
    ),
    "dinov2": (lambda: hf.Dinov2Model(hf.Dinov2Config(**PATCHES)), lambda m, x: m(x).pooler_output),
    "beit, only pretrained": (
        lambda: hf.BeitForMaskedImageModeling(hf.BeitConfig(**PATCHES, vocab_size=9)),
        lambda m, x: nn.functional.layer_norm(m.beit(x)[0][:, 1:].mean(dim=1), [16], eps=1e-12),
    ),
    "clip": (clip, lambda m, x: m.vision_model(x).pooler_output),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_gives_its_librarys_features_with_its_own_normalisation(name, tmp_path):
    build, features = MODELS[name]
    model = saved(tmp_path, build)
    inputs = hf.ViTImageProcessor(**OWN)(list(PIXELS), return_tensors="pt").pixel_values
    found = network_of(tmp_path).features(to_float(torch.from_numpy(PIXELS)))
    assert_close(found, features(model, inputs), rtol=1e-3, atol=1e-4)
    assert network_of(tmp_path, size=48)(torch.rand(2, 3, 48, 48)).shape == (2, 7)


CLASSIFIERS = {
    "CLIPForImageClassification": hf.CLIPConfig(**HALVES),
    "SiglipForImageClassification": hf.SiglipConfig(**HALVES),
    "Dinov2ForImageClassification": hf.Dinov2Config(**PATCHES),
    "BeitForImageClassification": hf.BeitConfig(**PATCHES),
    "Data2VecVisionForImageClassification": hf.Data2VecVisionConfig(**PATCHES),
    "DeiTForImageClassificationWithTeacher": hf.DeiTConfig(**PATCHES),
    "PoolFormerForImageClassification": hf.PoolFormerConfig(depths=[1] * 4, hidden_sizes=[8] * 4),
}


def classifier(name="CLIPForImageClassification"):
    return getattr(hf, name)(CLASSIFIERS[name])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_what_its_own_head_reads(name, tmp_path):
    """Where it has two heads, that is the mean of their inputs."""
    model, read = saved(tmp_path, lambda: classifier(name)), []
    for child, head in model.named_children():
        if "classifier" in child:
            head.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model(hf.ViTImageProcessor(**OWN)(list(PIXELS), return_tensors="pt").pixel_values)
    assert_close(network_of(tmp_path).features(IMAGES), sum(read) / len(read), rtol=1e-3, atol=1e-4)
    assert network_of(tmp_path, size=48)(torch.rand(2, 3, 48, 48)).shape == (2, 7)


def test_a_classifier_that_reads_its_bare_model_keeps_the_fingerprint_of_stored_searches(tmp_path):
    model = saved(tmp_path)
    path = entry_path("weights", cache_weights(TrainSpec(backbone=str(tmp_path)), 32))
    assert list(json.loads(read_about(path))) == ["mean", "std", "bgr", "config"]
    assert load_file(path).keys() == model.resnet.state_dict(prefix="model.").keys()


def test_a_search_on_a_classifiers_pooled_output_predicts_as_before_and_is_not_extended(tmp_path):
    model = saved(folder := tmp_path / "model", classifier)
    spec = ["methods=erm", f"train.backbone={folder}", "train.frozen=true", "data.image_size=32"]
    spec += ["search.seeds=1", "search.save_models=true"]
    with patch("raydg.models.hugging_face._alike", lambda *_: True):
        search_here(out := tmp_path / "out", *spec)
    with pytest.raises(InputError, match="did not yet take the features that its own classifier"):
        search_here(out, *spec, "search.seeds=2")
    stored = SavedModel(next(out.glob("models/erm/*/*.safetensors"))).members[0].extractor
    pooled = model.vision_model(stored.normalise(IMAGES)).pooler_output
    assert_close(stored.features(IMAGES), pooled)


@pytest.mark.parametrize("name", ["Siglip2Model", "Siglip2ForImageClassification"])
def test_naflex_gets_the_patches_that_its_processor_makes(name, tmp_path):
    vision = SMALL | {"intermediate_size": 16, "patch_size": 8, "num_patches": 9}
    config = hf.Siglip2Config(**HALVES | {"vision_config": vision})
    processor = hf.Siglip2ImageProcessor(**OWN, patch_size=8, max_num_patches=20)
    model = saved(tmp_path, lambda: getattr(hf, name)(config), processor)
    output = model.vision_model(**processor(list(PIXELS), return_tensors="pt"))
    expected = output.pooler_output if name == "Siglip2Model" else output[0][:, :16].mean(dim=1)
    assert_close(network_of(tmp_path).features(IMAGES), expected, rtol=1e-3, atol=1e-4)


def test_a_processor_that_gives_no_whole_image_is_refused(tmp_path):
    saved(tmp_path, processor=hf.Qwen2VLImageProcessor())
    with pytest.raises(InputError, match="only models that read one whole image"):
        network_of(tmp_path)


@pytest.mark.parametrize(
    "kept", ["alone", "beside the model", "without config", "among its tensors"]
)
def test_an_adapter_is_never_dropped(kept, tmp_path):
    if kept != "alone":
        saved(tmp_path, classifier)
    if kept == "among its tensors":
        lora = {"vision_model.encoder.layers.0.mlp.fc1.lora_A": torch.ones(2, 16)}
        save_file(load_file(path := tmp_path / "model.safetensors") | lora, path, {"format": "pt"})
    elif kept == "without config":
        save_file({"fc1.lora_A": torch.ones(2, 16)}, tmp_path / "adapter_model.safetensors")
    else:
        (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(InputError, match=r"adapter.*merge_and_unload"):
        network_of(tmp_path)


def test_an_adapter_in_a_subfolder_is_named(tmp_path, caplog):
    saved(tmp_path, classifier)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/adapter_config.json").write_text('{"peft_type": "LORA"}')
    network_of(tmp_path)
    assert f"The adapter in {tmp_path / 'mine'} is not applied" in caplog.text


def test_a_processor_that_flips_channels_and_does_not_normalise_is_followed(tmp_path):
    processor = hf.MobileViTImageProcessor(do_resize=False, do_center_crop=False)
    saved(tmp_path, processor=processor)
    found = network_of(tmp_path).normalise(to_float(torch.from_numpy(PIXELS)))
    assert_close(found, processor(list(PIXELS), return_tensors="pt").pixel_values)


def test_a_folder_without_a_processor_says_what_is_assumed(tmp_path, caplog):
    resnet().save_pretrained(tmp_path)
    assert network_of(tmp_path).normalise.mean.flatten()[0] == pytest.approx(0.485)
    assert "ImageNet's mean" in caplog.text


def test_runs_and_saved_models_need_neither_folder_nor_hub(tmp_path):
    saved(folder := tmp_path / "model")
    config = configured("mixstyle", f"train.backbone={folder}")
    shutil.rmtree(folder)
    outcome = run(config)
    assert "transformers" in json.loads(outcome.measured["versions"])
    path = file_of(outcome.method, outcome.measured)
    entry_path("weights", config.fingerprints.weights).unlink()
    Image.fromarray(PIXELS[0, :16, :16]).save(image := tmp_path / "image.png")
    expected = predicted(outcome.method, to_float(torch.from_numpy(PIXELS[:1, :16, :16])))
    assert_close(next(SavedModel(path).probabilities([image])), expected.exp()[0])


@pytest.mark.parametrize("name", ["resnet", "dinov2"])
def test_recomputing_trains_it_alike(name, tmp_path):
    saved(tmp_path, MODELS[name][0])
    config = configured("erm", f"train.backbone={tmp_path}", "train.optimizer=sgd")
    again = trained(config.model_copy(update={"recompute": True}))
    assert_close(again.state_dict(), trained(config).state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("resnet", ["ResNetEmbeddings", *["ResNetStage"] * 4]),
        ("dinov2", ["Conv2d", *["Dinov2Layer"] * 2]),
    ],
)
def test_its_stem_and_stages_are_known(name, parts, tmp_path):
    saved(tmp_path, MODELS[name][0])
    found = stem_and_stages(network_of(tmp_path).backbone)
    assert [type(part).__name__ for part in found] == parts


def test_a_search_resumes_after_its_folder_moved_but_not_after_it_changed(tmp_path):
    saved(first := tmp_path / "first")
    search_here(tmp_path / "out", "methods=erm", f"train.backbone={first}", "search.seeds=1")
    moved = ["methods=erm", f"train.backbone={first.rename(tmp_path / 'second')}"]
    assert list(search_here(tmp_path / "out", *moved).status) == ["ok", "ok"]
    saved(tmp_path / "second")
    with pytest.raises(InputError, match=r"train\.weights was"):
        search_here(tmp_path / "out", *moved)


def test_a_relative_folder_starts_at_the_spec(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(
        "data: {root: x}\nmethods: erm\nrecipe: fast-pacs\ntrain: {backbone: ./model}"
    )
    train = load_spec(spec).train
    assert (train.backbone, train.weights) == (str(tmp_path / "model"), "pretrained")


@pytest.mark.parametrize("model_type", ["resnet", "own"])
def test_a_repositorys_code_never_runs(model_type, tmp_path):
    saved(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = dict.fromkeys(("AutoConfig", "AutoModel", "AutoImageProcessor"), "own.Own")
    for name, more in {"config": {"model_type": model_type}, "preprocessor_config": {}}.items():
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | more | {"auto_map": code}))
    if model_type == "own":
        with pytest.raises(InputError, match="never runs a repository's own code"):
            network_of(tmp_path)
    else:
        assert network_of(tmp_path)(torch.rand(2, 3, 32, 32)).shape == (2, 7)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("build", "lost"),
    [
        (resnet, "embedder.embedder.normalization.running_var"),
        (lambda: classifier("BeitForImageClassification"), "pooler.layernorm.weight"),
        (MODELS["dinov2"][0], "layernorm.weight"),
    ],
)
def test_a_model_is_never_loaded_in_part(build, lost, tmp_path):
    saved(tmp_path, build)
    state = load_file(path := tmp_path / "model.safetensors")
    save_file({key: state[key] for key in state if not key.endswith(lost)}, path, {"format": "pt"})
    with pytest.raises(InputError, match=f"lacks .*{lost}"):
        network_of(tmp_path)


def test_what_is_no_vision_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        network_of(tmp_path)
    saved(tmp_path, lambda: hf.BertModel(hf.BertConfig(**SMALL, vocab_size=9)))
    with pytest.raises(InputError, match="bert model does not take images"):
        network_of(tmp_path)
    with pytest.raises(InputError, match="brings its own weights"):
        network_of(tmp_path, weights="tv_in1k")
