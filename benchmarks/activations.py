"""The memory of FAGT on ResNet-50 under the `domainbed` recipe, with and without recomputing.

python -m benchmarks.activations
"""

import weakref
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.workloads import configure, scratch_folder
from raydg.data.feed.arrays import ArrayKey
from raydg.spec.run import RunConfig
from raydg.training.build import build_method, build_splits
from raydg.training.runtime.device import CPU, autocast
from raydg.training.trainer import Trainer


def _zeros(key: ArrayKey, compute: object) -> np.ndarray:
    """Style statistics take VGG-19 minutes on a CPU, and their values change no size."""
    return np.zeros(key.shape, key.dtype)


def saved_gb(config: RunConfig, precision: str) -> float:
    """What a step keeps for its backward pass: measured on the CPU per image, times its images."""
    network = build_method(config, build_splits(config, CPU), _zeros).train().network

    def saved_bytes(images: int) -> int:
        storages = {}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x), autocast(CPU, precision):
            network(torch.rand(images, 3, 224, 224))
        return sum(storage.nbytes() for storage in storages.values())

    images = config.train.batch_size * len(config.sources) * (1 + 2 * int(config.params["k"]))
    return (saved_bytes(2) - saved_bytes(1)) * images / 1e9


class _PeakBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.live: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.peak = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None):
        result = function(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, result)) if getattr(leaf, "is_meta", False)]
        self.live.update(tensor.untyped_storage() for tensor in tensors)
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.live))
        return result


def peak_gb(config: RunConfig) -> float:
    """All tensors of two whole float32 steps, at full size. The meta device allocates nothing."""
    splits = build_splits(config, torch.device("meta"))
    with patch("torch.autocast", lambda *_, **__: nullcontext()):
        trainer = Trainer(build_method(config, splits, _zeros).train(), splits.train())
        with _PeakBytes() as memory:
            trainer.step()
            trainer.step()
    return memory.peak / 1e9


def main() -> None:
    print("BatchNorm  recompute  saved, bfloat16  saved, float32  peak, float32  (GB)")
    with scratch_folder() as scratch:
        for frozen in (True, False):
            for recompute in (False, True):
                keys = f"train.freeze_bn={frozen}", f"resources.recompute={recompute}"
                config = configure(scratch, "fagt", "domainbed", 56, *keys)
                half, full = (saved_gb(config, precision) for precision in ("bfloat16", "float32"))
                norm = "frozen" if frozen else "training"
                print(
                    f"{norm:10} {recompute!s:9} {half:16.1f} {full:15.1f} {peak_gb(config):14.1f}"
                )


if __name__ == "__main__":
    main()
