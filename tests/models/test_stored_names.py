"""A saved model outlives the release of transformers that named its tensors."""

import pytest
import transformers as hf
from safetensors.torch import load_file
from torch.testing import assert_close

from raydg import load_model
from raydg.errors import InputError
from raydg.models.weights import serialise
from raydg.training.saved.combine import combine
from raydg.training.saved.file import below, read_model
from tests.methods.runs import CPU, configured, file_of, predicted, trained
from tests.models.folders import HALVES, IMAGES, PATCHES, saved
from tests.shipping.models import write_older

SMALL_IMAGES = IMAGES[:, :, :16, :16]
MODELS = {
    "renamed": lambda: hf.ViTModel(hf.ViTConfig(**PATCHES), add_pooling_layer=False),
    "split": lambda: hf.Dinov2Model(hf.Dinov2Config(**PATCHES, use_swiglu_ffn=True)),
    "classifier": lambda: hf.CLIPForImageClassification(hf.CLIPConfig(**HALVES)),
}


def stored(folder, kind="renamed", method="erm-avg"):
    saved(folder, MODELS[kind])
    method = trained(configured(method, f"train.backbone={folder}", "train.steps=1"))
    return method, file_of(method)


def rewritten(path, card, tensors):
    path.write_bytes(serialise(tensors, card.model_dump_json()))
    return path


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_holds_its_checkpoints_names_and_predicts_as_it_did(kind, tmp_path):
    method, path = stored(tmp_path, kind)
    _, card, tensors = read_model(path)
    assert card.members[0].transformers_version == hf.__version__
    names = {key for key in load_file(tmp_path / "model.safetensors") if "classifier" not in key}
    assert below("members.0.average.network.backbone.model.", tensors).keys() == names
    own = {key for key in tensors if key.startswith("members.")}
    assert (own == method.state_dict(prefix="members.0.").keys()) == (kind == "classifier")
    assert_close(load_model(path).of_images(SMALL_IMAGES), predicted(method, SMALL_IMAGES).exp())


def test_a_backbone_that_its_method_has_altered_is_restored_and_combined(tmp_path):
    method, path = stored(tmp_path, method="arm")
    assert_close(
        load_model(path).members[0].method.state_dict(), method.state_dict(), rtol=0, atol=0
    )
    assert combine("ensemble", [path.stem] * 2, method.config, CPU).method


def test_a_model_from_before_cards_had_the_version_predicts_as_it_did(tmp_path):
    method, path = stored(tmp_path, "split")
    card, tensors = read_model(path).card, method.state_dict(prefix="method/")
    older = write_older(tmp_path / "older.safetensors", card, tensors, transformers_version=None)
    assert_close(load_model(older).of_images(SMALL_IMAGES), predicted(method, SMALL_IMAGES).exp())


def test_names_that_this_release_cannot_read_are_put_down_to_the_version(tmp_path):
    _, card, tensors = read_model(stored(tmp_path)[1])
    card.members[0].transformers_version = "9.1.0"
    unknown = {name.replace("layernorm_before", "norm1"): one for name, one in tensors.items()}
    with pytest.raises(InputError, match=r"lacks .*layernorm_before.*transformers 9\.1\.0"):
        load_model(rewritten(tmp_path / "newer.safetensors", card, unknown))
