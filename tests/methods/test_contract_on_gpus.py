"""Every method takes the branches that only a GPU takes, each with a stand-in.

- Fused SGD, Adam and AdamW: the CPU's fused kernels, against the plain optimisers.
- bfloat16, and float16 with loss scaling and a skipped first step: the CPU's autocast and scaler.
- Images on the device or pinned and copied, CUDA's autocast rules, and CCM's pairs in one block:
  whole runs on fake CUDA tensors, which refuse to mix with the CPU's. They have no backward pass.
- A step that reads nothing back: the meta device, backward pass included.
- Recomputing: the CPU, against the plain gradients and statistics.

The rest are in tests/training/ and tests/cluster/.

- The choice of half type, TF32, freeing and measuring memory, the check: a stand-in `torch.cuda`.
- MPS, with no float64, no channels-last and copies that wait: the same, and stand-in tensors.
- `train.compile`, once per worker: a backend that counts. test_compiled.py checks the numbers.
- Device errors, and taking a GPU out: torch's error texts, on real Ray nodes with logical GPUs.
"""

from contextlib import nullcontext
from itertools import filterfalse, product

import pytest
import torch
from torch.testing import assert_close

from benchmarks.gpu import gap, outputs, trainer_of
from raydg.data.feed.arrays import cached_arrays
from raydg.methods import Method
from raydg.training.run import run
from raydg.training.saved import cache_model
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.exceptions import READS_FROM_DEVICE
from tests.methods.runs import (
    BATCH_NORM,
    CPU,
    FEW,
    METHODS,
    class_of,
    configured,
    every_method_with,
    first_batch,
    untrained,
    update,
)


def fuse(monkeypatch):
    monkeypatch.setattr("raydg.methods.parts.optimizers.fuses", lambda _: True)


def stepped(trainer, steps=3):
    for _ in range(steps):
        trainer.step()
    return dict(trainer.method.named_parameters())


@pytest.mark.parametrize("name", FEW)
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_a_fused_optimiser_takes_the_same_steps(name, optimizer, monkeypatch):
    config = configured(name)
    plain = stepped(trainer_of(config, CPU, optimizer=optimizer))
    fuse(monkeypatch)
    trainer = trainer_of(config, CPU, optimizer=optimizer)
    # Adam makes a full step of a gradient that is only rounding, so compare whole tensors.
    fused = stepped(trainer)
    assert all(one.defaults["fused"] for one in trainer.optimizers._by_name.values())
    assert max((fused[key] - plain[key]).abs().mean() for key in plain) < 0.02 * config.train.lr


@every_method_with("optimizer", "sgd", "adam")
def test_a_first_step_that_the_loss_scaler_skips_leaves_no_trace(name, optimizer, monkeypatch):
    def after_an_overflow():
        trainer = trainer_of(configured(name), CPU, optimizer=optimizer, precision="float16")
        start = {key: value.clone() for key, value in trainer.method.named_parameters()}
        trainer.optimizers._scaler = torch.GradScaler("cpu", init_scale=2.0**40)
        assert_close(stepped(trainer, 1), start, rtol=0, atol=0)
        trainer.optimizers._scaler.update(256.0)
        weights = stepped(trainer, 2)
        return torch.cat([(weights[key] - start[key]).flatten() for key in start])

    plain = after_an_overflow()
    fuse(monkeypatch)
    # Memory that was never written is often zero, which would hide the fault.
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", True)
    torch.use_deterministic_algorithms(True)
    try:
        fused = after_an_overflow()
    finally:
        torch.use_deterministic_algorithms(False)
    assert (fused - plain).norm() < 0.05 * plain.norm()


@every_method_with("precision", "float16", "bfloat16")
def test_half_precision_stays_close_to_float32(name, precision):
    config = configured(name, "train.optimizer=sgd")
    assert 0 < gap(outputs(config, CPU, precision), outputs(config, CPU, "float32")) < 0.05


def predicts_as_erm(name):
    hooks = ("predict", "features", "classify", "attach", "after_validation")
    return name not in FEW and all(getattr(class_of(name), h) is getattr(Method, h) for h in hooks)


@pytest.mark.parametrize("name", list(filter(predicts_as_erm, METHODS)))
def test_its_steps_keep_to_the_gpu(name, card):  # noqa: F811
    """The rest of such a method's run is ERM's, which the next test covers."""
    config = configured(name, "train.steps=2")
    with card:
        trainer = trainer_of(config, CUDA)
        assert trainer.step().is_cuda and trainer.step().is_cuda
        assert all(tensor.is_cuda for tensor in trainer.method.state_dict().values())
    assert torch.bfloat16 in card.dtypes
    assert torch.float64 not in card.dtypes, "MPS has no float64"


@pytest.mark.parametrize(
    ("name", "data_fits"),
    [*product(filterfalse(predicts_as_erm, METHODS), [True]), *product(FEW, [False])],
)
def test_a_whole_run_keeps_to_its_device(name, data_fits, card):  # noqa: F811
    config = configured(name, "train.steps=2", "train.eval_every=2", "data.max_per_class=2")
    card.free = 20e9 if data_fits else 1e3
    with card:
        outcome = run(config, CUDA)
        assert (outcome.measured.get("error"), outcome.measured["device"]) == (None, "Fake GPU")
        assert all(tensor.is_cuda for tensor in outcome.method.state_dict().values())
        assert cache_model(outcome.method, outcome.measured)
    assert bool(card.pinned) != data_fits
    assert torch.bfloat16 in card.dtypes
    assert torch.float64 not in card.dtypes, "MPS has no float64"


@pytest.mark.parametrize("name", [name for name in METHODS if name not in READS_FROM_DEVICE])
def test_a_step_stays_on_its_device_and_never_reads_from_it(name, monkeypatch):
    """The meta device holds no values, refuses to mix with CPU tensors, and takes gradients."""
    config = configured(name)
    trainer_of(config, CPU).step()  # Looks up and renders what the cache keeps.
    monkeypatch.setattr(
        "raydg.training.build.cached_arrays", lambda _, cap: cached_arrays(CPU, cap)
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    trainer = trainer_of(config, torch.device("meta"))
    assert [trainer.step().is_meta for _ in range(3)] == [True] * 3


@every_method_with("freeze_bn", False, True)
def test_recomputing_changes_neither_gradients_nor_statistics(name, freeze_bn):
    def after_a_batch(recompute):
        config = configured(
            name, *BATCH_NORM, f"train.freeze_bn={freeze_bn}", "train.optimizer=sgd"
        )
        method = untrained(config.model_copy(update={"recompute": recompute})).train()
        batch, kept = first_batch(config), []
        with torch.no_grad():
            method.after_step(batch)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            update(method, batch)
        gradients = [p.grad.flatten() for p in method.parameters() if p.grad is not None]
        return torch.cat(gradients), method.state_dict(), len(kept)

    (plain, statistics, kept), (gradients, recomputed, fewer) = map(after_a_batch, [False, True])
    assert (gradients - plain).norm() < 1e-4 * plain.norm()
    assert_close(recomputed, statistics)
    assert fewer < kept
