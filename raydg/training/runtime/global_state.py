"""The global state of a process, which no run may inherit from the run before it."""

import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

_HOOKS = [
    getattr(module, name)
    for module in (torch.nn.modules.module, import_module("torch.optim.optimizer"))
    for name in vars(module)
    if name.startswith("_global_") and isinstance(getattr(module, name), dict)
]
_MATMULS: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]


def seed_everything(seed: int) -> None:
    seed_on_cpu(seed)
    torch.manual_seed(seed)


def seed_on_cpu(seed: int) -> None:
    """Seed the generators of Python, NumPy and torch, and leave those of GPUs alone."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


@contextmanager
def fresh_globals() -> Iterator[None]:
    """Start from torch's defaults, and afterwards undo whatever a method has set."""
    with ExitStack() as undo:
        for read, write in _switches():
            undo.callback(write, read())
        for mapping in [os.environ, *_HOOKS]:
            undo.callback(_refill, mapping, dict(mapping))
        undo.enter_context(warnings.catch_warnings())
        undo.enter_context(np.errstate())
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        yield


def _switches() -> Iterator[tuple[Callable[[], Any], Callable[[Any], object]]]:
    """Yield, for each global setting, a function that reads it and a function that sets it."""
    yield Path.cwd, os.chdir
    yield random.getstate, random.setstate
    yield np.random.get_state, np.random.set_state
    yield torch.get_num_threads, torch.set_num_threads
    yield torch.is_grad_enabled, torch.set_grad_enabled
    yield torch.get_default_dtype, torch.set_default_dtype
    yield torch.get_default_device, _set_default_device
    yield torch.is_anomaly_enabled, torch.set_anomaly_enabled
    yield torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode
    yield _matmul_precisions, _set_matmul_precisions
    yield lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal
    for device in ("cpu", "cuda", "mps"):
        yield (
            partial(torch.is_autocast_enabled, device),
            partial(torch.set_autocast_enabled, device),
        )
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    for holder, name in [(cudnn, "enabled"), (cudnn, "deterministic"), (mkldnn, "enabled")]:
        yield partial(getattr, holder, name), partial(setattr, holder, name)


def _matmul_precisions() -> list[str]:
    """torch's overall precision cannot be read once a backend's own precision disagrees with it."""
    overall = "highest"
    with suppress(RuntimeError):
        overall = torch.get_float32_matmul_precision()
    return [overall, *(backend.fp32_precision for backend in _MATMULS)]


def _set_matmul_precisions(precisions: list[str]) -> None:
    if precisions != _matmul_precisions():
        torch.set_float32_matmul_precision(precisions[0])
        for backend, precision in zip(_MATMULS, precisions[1:], strict=True):
            backend.fp32_precision = precision


def _set_default_device(device: torch.device) -> None:
    """Any default device slows every operation down, even the CPU, so that one is left unset."""
    torch.set_default_device(None if device.type == "cpu" else device)


def _refill(mapping: Any, before: dict[Any, Any]) -> None:
    for key in mapping.keys() - before.keys():
        del mapping[key]
    mapping.update({key: value for key, value in before.items() if mapping.get(key) != value})
