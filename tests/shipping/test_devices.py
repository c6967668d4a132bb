"""Where a model is saved from and opened, and what that does to the caller's process."""

import random

import numpy as np
import pytest
import torch

from raydg import load_model
from raydg.data.feed import splits
from raydg.errors import InputError
from raydg.training.run import run
from raydg.training.saved import SavedModel, cache_model
from raydg.training.saved.target_sample import cache_target_sample
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.runs import configured
from tests.shipping.models import FROZEN, images, model_path, write_image

CUDNN, MATMUL = torch.backends.cudnn, torch.backends.cuda.matmul


def process_state():
    generators = [
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    ]
    precisions = [CUDNN.conv.fp32_precision, CUDNN.rnn.fp32_precision, MATMUL.fp32_precision]
    return generators, precisions, CUDNN.benchmark, torch.get_num_threads()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", [["erm"], ["erm", *FROZEN]], ids=["trained", "frozen"])
def test_a_model_computes_where_asked_and_leaves_the_process_as_it_was(
    kind, device, request, monkeypatch
):
    path, batch, seeds = model_path(*kind), images(), []
    gpu = request.getfixturevalue("card")
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    monkeypatch.setattr(CUDNN, "benchmark", False)
    monkeypatch.setattr(CUDNN, "allow_tf32", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    MATMUL.fp32_precision = "tf32"
    before = process_state()
    with gpu:
        model = load_model(path) if device == "cpu" else load_model(path, device=device)
        assert {tensor.device.type for tensor in model.network.state_dict().values()} == {device}
        assert model.of_images(batch).shape == (7, 10)
    assert (process_state(), seeds) == (before, [])


def test_on_a_gpu_its_convolutions_are_in_full_float32(request, monkeypatch):
    path, batch, seen = model_path("erm"), images(), []
    monkeypatch.setattr(CUDNN, "allow_tf32", True)
    with request.getfixturevalue("card"):
        model = load_model(path, device="cuda")
        backbone = model.members[0].method.network.backbone
        backbone.register_forward_hook(lambda *_: seen.append(CUDNN.conv.fp32_precision))
        model.of_images(batch)
    assert seen == ["ieee"]


def test_the_predict_command_takes_the_gpu_that_it_finds(raydg, request, tmp_path, monkeypatch):
    path, image, devices = model_path("erm"), write_image(tmp_path / "new.png"), []
    monkeypatch.setattr(
        SavedModel, "classified", lambda self, *_: devices.append(self.device) or []
    )
    with request.getfixturevalue("card"):
        assert raydg("predict", path, image)[0] == 0
    assert [device.type for device in devices] == ["cuda"]


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_named(device):
    with pytest.raises(InputError, match=f"Cannot use the device '{device}'"):
        load_model(model_path("erm"), device=device)


def test_saving_a_run_does_not_upload_its_data_again(card):  # noqa: F811
    config = configured("erm", "train.steps=2", "data.max_per_class=2")
    with card:
        outcome = run(config, CUDA)
        uploads = splits._pixels.cache_info().misses
        cache_model(outcome.method, outcome.measured)
        cache_target_sample(outcome.method)
    assert splits._pixels.cache_info().misses == uploads
