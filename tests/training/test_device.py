"""Choosing, probing and setting up a device."""

import json
import threading
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.testing import CompileCounter

from benchmarks.gpu import trainer_of
from raydg.data.feed.arrays import ArrayKey, cached_arrays
from raydg.data.feed.images import laid_out, to_device
from raydg.errors import InputError
from raydg.spec.run import configure_decoder
from raydg.training.prepare.decoder import trained_decoder
from raydg.training.run import run
from raydg.training.runtime import gpu_check
from raydg.training.runtime.device import (
    autocast,
    claim_device,
    device_name,
    find_device,
    half_type,
)
from raydg.training.runtime.faults import UnusableDevice, describe, fault_of
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.runs import CPU, configured, on_cpu, untrained  # noqa: F401

MPS = torch.device("mps")


def raising(error):
    def action(*_, **__):
        raise error

    return action


def test_a_run_that_was_given_a_gpu_never_takes_the_cpu(monkeypatch):
    old = RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please")
    monkeypatch.setattr(torch.cuda, "init", raising(old))
    with pytest.raises(UnusableDevice, match=r"cannot use the GPU: .* too old .*12040\)\.$"):
        find_device(0.25)
    assert find_device(None) == find_device(0) == CPU


def test_apple_silicon_trains_on_mps(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [find_device(gpus) for gpus in (None, 1, 0)] == [MPS, MPS, CPU]
    assert device_name(MPS).startswith("mps") and half_type(MPS, "mixed") is None


@pytest.mark.parametrize("device", [CUDA, MPS])
def test_mps_gets_neither_channels_last_nor_copies_that_do_not_wait(device):
    tensor = SimpleNamespace(device=device, to=lambda _, **how: how, contiguous=lambda **how: how)
    assert to_device(tensor, device) == {"non_blocking": device == CUDA}
    assert laid_out(tensor) == ({"memory_format": torch.channels_last} if device == CUDA else {})


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_mixed_precision_follows_the_card(card, native, dtype):  # noqa: F811
    config, card.bfloat16 = configured("erm"), native
    with card:
        trainer = trainer_of(config, CUDA)
    assert half_type(CUDA, "mixed") == dtype and trainer.optimizers._scaler.is_enabled() != native
    assert trainer.optimizers._by_name["main"].defaults["fused"]


def test_float32_turns_tf32_off_for_its_own_run_alone():
    untrained(configured("erm", "train.precision=float32"))
    assert not torch.backends.cudnn.allow_tf32
    claim_device(1)
    assert torch.backends.cudnn.allow_tf32


def test_arrays_of_one_precision_never_serve_another():
    arrays, key, values = cached_arrays(CPU, 1), ArrayKey(shape=(1,), dtype="float32"), []
    for value, precision in enumerate(["bfloat16", "float16", "float32", "bfloat16"]):
        with autocast(CPU, precision):
            rows = [torch.tensor([float(value)])]
            values.append(arrays(key, lambda rows=rows: rows)[0])
    assert values == [0, 1, 2, 0]


def test_a_decoder_trains_on_the_gpu(card):  # noqa: F811
    decoder = configure_decoder(configured("fast", "style.steps=2"))
    with card:
        assert trained_decoder(decoder, CUDA)
    assert card.dtypes


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        (torch.OutOfMemoryError("Tried to allocate 9 GiB."), "memory"),
        (torch.AcceleratorError("CUDA error: out of memory"), "memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `create`"), "memory"),
        (
            RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
            "memory",
        ),
        (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "memory"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), "memory"),
        (torch.AcceleratorError("uncorrectable ECC error encountered"), "error"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "error"),
        (RuntimeError("cuDNN Frontend error: No execution plans support the graph."), "error"),
        (RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"), "error"),
        (RuntimeError("CUDA driver error: unknown error"), "error"),
        (RuntimeError("FIND was unable to find an engine to execute this computation"), "error"),
        (RuntimeError("Expected all tensors to be on one device, found cuda:0 and cpu"), None),
        (KeyError("lamb"), None),
    ],
)
def test_errors_of_the_device_are_told_from_others(error, fault):
    assert fault_of(error) == fault
    assert describe(error).startswith("Out of GPU memory") == (fault == "memory")


@pytest.mark.parametrize("failure", [None, RuntimeError("cuFFT error: CUFFT_EXEC_FAILED")])
def test_a_failing_clean_up_hides_neither_result_nor_error(card, failure, monkeypatch):  # noqa: F811
    config = configured("erm")
    monkeypatch.setattr(torch.cuda, "empty_cache", raising(RuntimeError("CUDA error: unknown")))
    if failure:
        monkeypatch.setattr("raydg.training.run.Loop", raising(failure))
    with card:
        assert run(config, CUDA).measured.get("error") == (failure and describe(failure))


@pytest.mark.parametrize(("setting", "attempts"), [("auto", [None, True]), ("false", [False])])
def test_a_run_that_does_not_fit_starts_again_recomputing(card, setting, attempts, monkeypatch):  # noqa: F811
    from raydg.training.loop import Loop

    config, seen = configured("erm", f"resources.recompute={setting}"), []

    def on_a_small_card(method, *images):
        seen.append(method.config.recompute)
        if not method.config.recompute:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return Loop(method, *images)

    monkeypatch.setattr("raydg.training.run.Loop", on_a_small_card)
    with card:
        outcome = run(config, CUDA)
    assert (seen, outcome.fault) == (attempts, None if setting == "auto" else "memory")


def test_the_check_passes_a_device_that_computes(monkeypatch):
    monkeypatch.setenv("RAYDG_LOGICAL_GPUS", "1")
    assert gpu_check.checked_gpu() == CPU


@pytest.mark.parametrize(
    ("convolve", "message"),
    [
        (raising(RuntimeError("CUDA error: no kernel image\nMore.")), "no kernel image$"),
        (lambda x, w: torch.conv2d(x, w) / 2, "wrong result"),
        (lambda *_: threading.Event().wait(3), "did not answer"),
    ],
)
def test_the_check_refuses_a_device_that_fails_errs_or_hangs(convolve, message, monkeypatch):
    monkeypatch.setenv("RAYDG_LOGICAL_GPUS", "1")
    monkeypatch.setattr(gpu_check.F, "conv2d", convolve)
    monkeypatch.setattr(gpu_check, "CHECK_SECONDS", 0.1 if "answer" in message else 120)
    gpu_check._compute_once.cache_clear()
    with pytest.raises(UnusableDevice, match=message):
        gpu_check.checked_gpu()


def test_a_gpu_that_others_fill_is_the_machines_fault(card, monkeypatch):  # noqa: F811
    monkeypatch.setattr(gpu_check, "_compute_once", lambda _: None)
    card.free, card.reserved = 0.1e9, 23e9
    assert gpu_check.checked_gpu() == CUDA and gpu_check.crowding(CUDA) is None
    card.reserved = 4e9
    assert gpu_check.crowding(CUDA) == "Other programs hold 19.9 of the GPU's 24.0 GB."
    card.reserved = 0
    assert gpu_check.checked_gpu(shared=True) == CUDA
    with pytest.raises(UnusableDevice, match=r"Other programs hold 23\.9"):
        gpu_check.checked_gpu()


@pytest.mark.parametrize("backbone", ["convnet", "test_resnet"])
@pytest.mark.parametrize("recompute", ["auto", "true"])
def test_a_worker_compiles_a_backbone_once(backbone, recompute, monkeypatch):
    counter, real_compile = CompileCounter(), torch.compile
    monkeypatch.setattr(torch, "compile", lambda model: real_compile(model, backend=counter))
    torch.compiler.reset()
    compiled, network = [], (f"train.backbone={backbone}", "train.weights=none")
    for seed in range(2):
        config = configured("erm", *network, f"resources.recompute={recompute}", seed=seed)
        trainer_of(config, CPU, compile=True).step()
        compiled.append(counter.frame_count)
    assert compiled[0] == compiled[1] > 0


def test_compiling_without_headers_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    with pytest.raises(InputError, match="needs Python's headers"):
        configured("erm", "train.compile=true")


def test_compiling_without_a_compiler_is_refused_before_the_search(raydg, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "no-such-c++")
    status, _, said = raydg("search", "quickstart", "train.compile=true", "--out", tmp_path / "out")
    assert status == 2 and "needs a C++ compiler (no-such-c++)" in said
    assert not (tmp_path / "out").exists()


def test_the_doctor_trains_on_each_device_and_names_the_one_that_fails(raydg, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "63")
    status, out, said = raydg("doctor", "--json")
    (node,) = json.loads(out)["nodes"]
    cpu, gpu = node["devices"]
    assert cpu["error"] is None and cpu["loss"] > 0 and node["disk"]["free_gb"] > 0
    assert node["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert status == 1 and "cannot use the GPU" in gpu["error"] and "GPU 63" in said
