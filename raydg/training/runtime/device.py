"""The device of a run, and its arithmetic.

On an NVIDIA GPU, `mixed` is bfloat16, or float16 with loss scaling on a card that lacks it, and
`float32` turns TF32 off. Decoders serve methods of any precision, so they train in float32.
"""

import ctypes
import gc
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import torch
from torch import nn

from raydg.data.feed.images import laid_out
from raydg.errors import InputError
from raydg.training.runtime.faults import UnusableDevice

CPU = torch.device("cpu")
_HALF_TYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}


def find_device(gpus: float | None = None) -> torch.device:
    """`gpus` is `resources.gpus_per_run`. None prefers a GPU, and a value above 0 requires one."""
    if gpus == 0:
        return CPU
    if torch.cuda.is_available():
        return torch.device("cuda")
    if torch.backends.mps.is_available():
        return torch.device("mps")
    if gpus is None or os.environ.get("RAYDG_LOGICAL_GPUS") == "1":
        return CPU
    raise UnusableDevice(f"torch {torch.__version__} cannot use the GPU: {_why_no_gpu()}")


def _why_no_gpu() -> str:
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return str(error).partition(". ")[0].rstrip(".") + "."
    return "it sees none."


def named_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"Cannot use the device {str(name)!r}: {reason}.") from None


def device_of(module: nn.Module) -> torch.device:
    """The module's device without its index, since a run's data is cached under `cuda`."""
    return torch.device(next(module.parameters()).device.type)


def claim_device(threads: int, device: torch.device | None = None) -> torch.device:
    """Set this process up to compute on `device`, by default the best that it has."""
    torch.set_num_threads(threads)
    _keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    set_tf32("mixed")
    return device or find_device()


def set_tf32(precision: str) -> None:
    """Forbid TF32 under `float32`. By default cuDNN rounds a convolution's inputs to ten bits."""
    torch.backends.cudnn.allow_tf32 = precision != "float32"
    torch.backends.cuda.matmul.allow_tf32 = False


@contextmanager
def convolutions_in(device: torch.device, precision: str) -> Iterator[None]:
    """Set cuDNN's precision as `set_tf32` does, and restore the caller's setting afterwards."""
    with ExitStack() as undo:
        if device.type == "cuda":
            convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
            undo.callback(setattr, convolutions, "fp32_precision", convolutions.fp32_precision)
            convolutions.fp32_precision = "ieee" if precision == "float32" else "tf32"
        yield


def release_memory(device: torch.device) -> None:
    """Hand cached memory back to the GPU, since other runs may share it."""
    if device.type != "cpu":
        gc.collect()
        torch.get_device_module(device).empty_cache()


def _keep_freed_memory() -> None:
    """Stop glibc from returning memory to the system after each step, which costs page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # These option numbers are from malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def place(module: nn.Module, device: torch.device) -> None:
    """Move a module to the device, and put its convolutions' weights in that device's layout."""
    module.to(device)
    for parameter in module.parameters():
        if parameter.dim() == 4:
            parameter.data = laid_out(parameter.data)


def half_type(device: torch.device, precision: str) -> torch.dtype | None:
    """The type of mixed precision, or None for float32 throughout."""
    if precision != "mixed" or device.type != "cuda":
        return _HALF_TYPES.get(precision)
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float16


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    instructions = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(instructions.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = half_type(device, precision)
    # Cached casts of the weights would go stale when a step or an average changes them.
    return torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def seconds(action: Callable[[], object], times: int = 1) -> float:
    """Return the mean time of `action`, including the work that it leaves queued on the GPU."""
    started = time.perf_counter()
    for _ in range(times):
        action()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return (time.perf_counter() - started) / times


@cache
def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "mps: Apple GPU"
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"cpu: {names[0] if names else platform.machine()}"
