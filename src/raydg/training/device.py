"""The device of a run, and its arithmetic."""

import ctypes
import platform
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import nn


def claim_device(threads: int) -> torch.device:
    """The visible GPU if there is one, else the CPU."""
    torch.set_num_threads(threads)
    _keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _keep_freed_memory() -> None:
    """glibc returns a step's tensors to the system, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def place(module: nn.Module, device: torch.device) -> None:
    """Move to the device, with convolution weights channels-last."""
    module.to(device)
    for parameter in module.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)


def half_type(device: torch.device, precision: str) -> torch.dtype | None:
    """The type of mixed precision, or None for float32 throughout."""
    if device.type != "cuda" or precision == "float32":
        return None
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = half_type(device, precision)
    # Cached casts of the weights would go stale when a step or an average changes them.
    return torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def seconds(action: Callable[[], object], times: int = 1) -> float:
    """The mean time of `action`, with the work that it leaves queued on the GPU."""
    started = time.perf_counter()
    for _ in range(times):
        action()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / times


@cache
def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"cpu: {names[0] if names else platform.machine()}"
