"""As much of the GPU path as can be checked without a GPU."""

from contextlib import nullcontext

import pytest
import torch
from torch._dynamo.testing import CompileCounter

from benchmarks.gpu import gap, outputs, trainer_of
from tests.methods.runs import CPU, METHODS, configured, on_cpu  # noqa: F401


@pytest.mark.parametrize("name", METHODS)
def test_a_step_stays_on_its_device_and_never_reads_from_it(name, monkeypatch):
    """The meta device holds no values, and refuses to mix with CPU tensors."""
    config = configured(name)
    trainer_of(config, CPU).step()  # Looks up and renders what the cache keeps.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    trainer = trainer_of(config, torch.device("meta"))
    assert [trainer.step().is_meta for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("name", METHODS)
def test_bfloat16_stays_close_to_float32(name, monkeypatch):
    config = configured(name, "train.optimizer=sgd")
    exact = outputs(config, CPU, "float32")
    monkeypatch.setattr("raydg.training.device.half_type", lambda *_: torch.bfloat16)
    assert 0 < gap(outputs(config, CPU, "mixed"), exact) < 0.05


@pytest.mark.parametrize("backbone", ["convnet", "test_resnet"])
def test_a_worker_compiles_a_backbone_once(backbone, monkeypatch):
    counter, real_compile = CompileCounter(), torch.compile
    monkeypatch.setattr(torch, "compile", lambda model: real_compile(model, backend=counter))
    compiled = []
    for seed in range(2):
        config = configured("erm", f"train.backbone={backbone}", "train.weights=none", seed=seed)
        trainer_of(config, CPU, compile=True).step()
        compiled.append(counter.frame_count)
    assert compiled[0] == compiled[1] > 0
