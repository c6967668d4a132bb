"""Arrays that are costly to compute, kept in the node's cache under a size cap."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raydg.atomic import discard
from raydg.cache import ENTRY_PATTERN, Key, cached, entry_bytes, removal_lock
from raydg.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ArrayKey(Key[NDArray[Any]]):
    """The key of an array. A subclass adds the fields that the array's values depend on."""

    kind = "views"
    shape: tuple[int, ...]
    dtype: str
    arithmetic: str = ""
    """Whatever decides how results are rounded. `cached_arrays` fills in this field."""

    def read(self, file: Path) -> NDArray[Any]:
        os.utime(file.parent)  # The folder's time says when the array was last used.
        return np.memmap(file, self.dtype, "r", shape=self.shape)


Arrays = Callable[[ArrayKey, Callable[[], Iterable[Tensor]]], NDArray[Any]]
"""Like `cached`, for an array. Its rows are yielded in order, and the result is memory-mapped."""


def cached_arrays(device: torch.device, cap_gb: float) -> Arrays:
    """Return the cache for arrays that `device` computes. All of them take at most `cap_gb`."""

    def cached_array(key: ArrayKey, compute: Callable[[], Iterable[Tensor]]) -> NDArray[Any]:
        def pieces() -> Iterator[bytes]:
            _make_room(key.path.parent, math.prod(key.shape) * np.dtype(key.dtype).itemsize, cap_gb)
            for rows in compute():
                yield rows.cpu().numpy().tobytes()

        return cached(replace(key, arithmetic=_arithmetic(device)), pieces)

    return cached_array


def _arithmetic(device: torch.device) -> str:
    """A cached array must equal a fresh one bit for bit, and rounding depends on all of these."""
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    is_autocast = torch.is_autocast_enabled(device.type)
    precision = torch.get_autocast_dtype(device.type) if is_autocast else torch.float32
    return f"{torch.__version__} {hardware} {torch.get_num_threads()} {precision}"


def _make_room(folder: Path, needed: int, cap_gb: float) -> None:
    """Drop the arrays that were unused for longest. A run that has one mapped keeps its copy."""
    if needed > cap_gb * 1e9:
        raise InputError(
            f"Reused views need {needed / 1e9:.2g} GB, over resources.view_cache_gb "
            f"({cap_gb:g}). Raise it, or lower style.reuse."
        )
    # The lock may not reach another machine that shares the disk, so an entry can vanish.
    with removal_lock(folder):
        stored = []
        for entry in folder.glob(ENTRY_PATTERN):
            with suppress(FileNotFoundError):
                stored.append((entry.stat().st_mtime, entry_bytes(entry), entry))
        total = needed + sum(size for _, size, _ in stored)
        for _, size, entry in sorted(stored):
            if total <= cap_gb * 1e9:
                break
            with suppress(FileNotFoundError):
                discard(entry)
            total -= size
