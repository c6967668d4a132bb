"""What one run trains, validates and tests on.

Under `data.split: official`, a source validates on its `val` split, or on its `test` split if it
has only that and `train`, or else on a seeded `data.val_fraction` of each class. All its other
images are for training, and a target is tested on all its images. Under `domainbed`, each seed
draws its own share of each domain, and the target is tested on what that draw leaves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from raydg.data.cache.dataset import open_dataset
from raydg.data.cache.usable import UsableData
from raydg.data.feed.arrays import ArrayKey, Arrays
from raydg.data.feed.corruptions import SHIFT_VERSION, corrupt
from raydg.data.feed.images import (
    CHUNK,
    FeatureArray,
    ImageArray,
    ImageSet,
    generator_for,
    to_bytes,
)
from raydg.hashing import fingerprint_of
from raydg.spec.schema import DataSpec


@lru_cache(maxsize=1)
def _pixels(fingerprint: str, device: torch.device) -> ImageArray:
    """A reused worker keeps its data on the GPU between runs."""
    return ImageArray(open_dataset(fingerprint).images, device)


@dataclass(frozen=True, kw_only=True)
class ShiftedKey(ArrayKey):
    """The corrupted pixels of shifted validation."""

    images: str
    version: int = SHIFT_VERSION


@dataclass(frozen=True)
class Splits:
    """The training, validation and test images of one choice of sources and seed."""

    dataset: UsableData
    data: DataSpec
    sources: Sequence[str]
    seed: int
    device: torch.device
    most_per_source: int | None = field(default=None, kw_only=True)
    """A limit on each source's training images, for timing a few steps."""

    @property
    def pixels(self) -> ImageArray | FeatureArray:
        return _pixels(self.dataset.fingerprint, self.device)

    def train(self) -> ImageSet:
        return self._image_set([self.training_rows(source) for source in self.sources])

    def training_rows(self, source: str) -> Tensor:
        return self.split(source)[0][: self.most_per_source]

    def val(self) -> ImageSet:
        return self._image_set([self.split(source)[1] for source in self.sources])

    def test(self, domain: str) -> ImageSet:
        return self._image_set([self.test_rows(domain)])

    def test_rows(self, domain: str) -> Tensor:
        """A held-out domain: all of it, or under DomainBed's split its larger part."""
        larger, smaller = self.split(domain)
        whole = torch.cat([larger, smaller]).sort().values
        return larger if self.data.split == "domainbed" else whole

    def shifted_val(self, arrays: Arrays) -> ImageSet:
        val, cpu = self.val(), torch.device("cpu")
        clean = ImageArray(self.dataset.images, cpu)

        def corrupted() -> Iterator[Tensor]:
            for source, rows in zip(self.sources, val.rows.split(val.sizes.tolist()), strict=True):
                for first in range(0, len(rows), CHUNK):
                    generator = generator_for("shift", source, first)
                    images = clean.take(rows[first : first + CHUNK])
                    yield to_bytes(corrupt(images, first, generator))

        shape = (len(val), *self.dataset.images.shape[1:])
        key = ShiftedKey(images=val.key, shape=shape, dtype="uint8")
        pixels = ImageArray(arrays(key, corrupted), self.device)
        return ImageSet(key.name, pixels, torch.arange(len(val)), val.labels, val.sizes)

    def split(self, domain: str) -> tuple[Tensor, Tensor]:
        """A domain's training rows and its validation rows."""
        rows = np.flatnonzero(self.dataset.domain_ids == self.dataset.domains.index(domain))
        is_val = self.dataset.is_val[rows]
        if self.data.split == "domainbed":
            generator = generator_for("holdout", self.data.split_seed, domain, self.seed)
            held_out = max(1, int(len(rows) * self.data.val_fraction))
            is_val = (torch.randperm(len(rows), generator=generator) < held_out).numpy()
        return torch.from_numpy(rows[~is_val]), torch.from_numpy(rows[is_val])

    def _image_set(self, rows_by_domain: list[Tensor]) -> ImageSet:
        rows = torch.cat(rows_by_domain)
        return ImageSet(
            key=fingerprint_of(self.dataset.fingerprint.encode() + rows.numpy().tobytes()),
            pixels=self.pixels,
            rows=rows,
            labels=torch.from_numpy(self.dataset.labels)[rows],
            sizes=torch.tensor([len(part) for part in rows_by_domain]),
        )
