"""Decoded images as tensors, or a frozen backbone's features of them.

Indices and random draws stay on the CPU and only travel to the device, so a step never waits
for the device, and a run draws the same numbers on any hardware.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raydg.hashing import seed_of

CHUNK = 64
_DEVICE_SHARE = 0.15  # One array may take this share of a GPU's free memory.


def generator_for(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(seed_of(*parts))


def shuffled_batches(sizes: Sequence[int], seed: int) -> list[Tensor]:
    """Split the indices of domains of these sizes into random batches of one domain each.

    Images are listed by class, so a batch of neighbours would give its label away. A domain's
    batches are equally large, so that no image is left nearly alone.
    """
    batches: list[Tensor] = []
    for places in torch.arange(sum(sizes)).split(list(sizes)):
        count = len(places)
        if count:
            order = torch.randperm(count, generator=generator_for("predict", seed))
            batches += places[order].tensor_split(math.ceil(count / CHUNK))
    return batches


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to CUDA does not block. A copy to MPS must, or it would read freed memory."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def laid_out(images: Tensor) -> Tensor:
    """Channels-last is faster, but on MPS it gives BatchNorm wrong gradients."""
    if images.device.type == "mps":
        return images.contiguous()
    return images.contiguous(memory_format=torch.channels_last)


def to_float(pixels: Tensor) -> Tensor:
    """Convert uint8 [n, h, w, 3] to channels-last floats [n, 3, h, w] in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def to_bytes(images: Tensor) -> Tensor:
    """The inverse of `to_float`."""
    return images.float().clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1)


class ImageArray:
    """Pixels as uint8 [n, h, w, 3]. They lie on the GPU if they fit, or else in a memory map."""

    def __init__(self, array: NDArray[np.uint8], device: torch.device) -> None:
        self.array, self.device = np.asarray(array), device
        self._resident: Tensor | None = None
        if device.type == "cuda" and array.nbytes < _DEVICE_SHARE * torch.cuda.mem_get_info()[0]:
            self._resident = torch.empty(array.shape, dtype=torch.uint8, device=device)
            for rows in torch.arange(len(array)).split(16 * CHUNK):
                self._resident[rows] = torch.from_numpy(self.array[rows.numpy()]).to(device)

    def take(self, rows: Tensor) -> Tensor:
        if self._resident is not None:
            return to_float(self._resident[to_device(rows, self.device)])
        pixels = torch.from_numpy(self.array[rows.numpy()])
        if self.device.type == "cuda":
            pixels = pixels.pin_memory()
        return to_float(to_device(pixels, self.device))


class FeatureArray:
    """A frozen backbone's features in the place of images, so that `take` gives [n, width]."""

    def __init__(self, features: Tensor, hashes: Tensor, places: Tensor) -> None:
        """`features` is [images, 1 + views, width], and `hashes` holds a hash of each image.

        `places` lies on the CPU, and gives each row of the data set its index in those two.
        """
        self.array, self.device = features, features.device
        self._hashes, self._places = hashes, places

    def take(self, rows: Tensor) -> Tensor:
        return self.array[self._places_of(rows), 0]

    def views(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return [k, n, width] for [k, n] `columns` on the device. Column 0 is the image."""
        return self.array[self._places_of(rows), columns]

    def mean(self, rows: Tensor) -> Tensor:
        """Return the mean of each column over these rows, as [1 + views, width]."""
        sums = [self.array[self._places_of(some)].sum(dim=0) for some in rows.split(16 * CHUNK)]
        return torch.stack(sums).sum(dim=0) / len(rows)

    def subtract(self, rows: Tensor, mean: Tensor) -> None:
        for some in rows.split(16 * CHUNK):
            self.array[self._places_of(some)] -= mean

    def hashes(self, rows: Tensor) -> Tensor:
        return self._hashes[self._places_of(rows)]

    def _places_of(self, rows: Tensor) -> Tensor:
        return to_device(self._places[rows], self.device)


@dataclass(frozen=True)
class ImageSet:
    """Some rows of a data set, grouped by domain."""

    key: str
    """Equal keys mean equal images."""
    pixels: ImageArray | FeatureArray
    rows: Tensor
    labels: Tensor
    sizes: Tensor
    """The number of images in each domain."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    def domains_of(self, index: Tensor) -> Tensor:
        return torch.bucketize(index, self.sizes.cumsum(0), right=True)

    def take(self, index: Tensor) -> Tensor:
        return self.pixels.take(self.rows[index])

    def chunks(self) -> Iterator["Query"]:
        for index in torch.arange(len(self)).split(CHUNK):
            yield Query(self.take(index), self, index)


@dataclass(frozen=True)
class Query:
    """Images to classify, [n, 3, h, w] in [0, 1]."""

    images: Tensor
    origin: ImageSet | None = None
    """With `index`, this says where the images are from, so that their cached views are found."""
    index: Tensor | None = None
