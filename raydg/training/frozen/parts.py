"""The features that a run reads, in parts that each have a key in the cache.

The driver lists a run's parts, so this module does not import torch.
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from raydg.cache import Key
from raydg.data.cache.dataset import Dataset, open_dataset
from raydg.data.cache.usable import usable_data
from raydg.hashing import fingerprint_of
from raydg.spec.bank import View
from raydg.spec.data import IN_DATA_FINGERPRINT
from raydg.spec.paths import transformers_source
from raydg.spec.run import Fingerprints, Reading, RunConfig
from raydg.spec.schema import NOT_OF_THE_BACKBONE, DataSpec, Section, TrainSpec

if TYPE_CHECKING:
    from torch import Tensor

PART_IMAGES = 256
# Raise this when the same part or image would get other features, as when a kind of view changes.
VERSION = 1


class Extraction(Section):
    """What the features of a run depend on. Its trial and seed are not among them."""

    data: DataSpec
    train: TrainSpec
    fingerprints: Fingerprints
    style_size: int | None
    per_source: int
    threads: int


@dataclass(frozen=True)
class Part(Key[dict[str, "Tensor"]]):
    """One view of some images of one domain. No part mixes domains, so targets can share them."""

    kind = "features"
    extraction: Extraction
    domain: str
    shifted: bool
    """The images are those of shifted validation."""
    view: View
    first: int
    """The place of the part's first image among the domain's `covered_rows`."""
    images: int
    reading: Reading = field(compare=False)
    """The reading of any one run that needs this part."""
    split: str = ""
    """Where the data has copies, a hash of the split that its images and styles are from."""
    version: int = VERSION

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """The cache entries that computing this part reads."""
        unused = {} if self.view.kind == "adain" else {"decoder": None}
        return self.extraction.fingerprints.model_copy(update=unused | {"code": self.view.code})

    def ignored(self) -> dict[str, Any]:
        # Style images and shifted images are picked by the split. Other parts cover a whole domain.
        uses_split = self.shifted or self.view.style
        of_split = set() if uses_split else {"split", "val_fraction", "split_seed"}
        unread = unread_by(self.view, self.extraction) | {"data": IN_DATA_FINGERPRINT | of_split}
        return {"extraction": unread, "reading": True}

    def read(self, file: Path) -> dict[str, "Tensor"]:
        """`features` is [images, width], and `hashes` has a hash of each image's pixels."""
        from safetensors.torch import load_file

        return load_file(file)


def unread_by(view: View, extraction: Extraction) -> dict[str, Any]:
    """What cannot change this view's features, in the form of `Key.ignored`."""
    # The weights' fingerprint stands for their path. That of a transformers model covers its
    # architecture and normalisation too.
    is_transformers = transformers_source(extraction.train.backbone)
    unread: dict[str, Any] = {
        "train": {"centre", "weights"} | ({"backbone"} if is_transformers else set()),
        "fingerprints": {"copies", "bit_depth"},
        "threads": True,
    }
    if view.kind != "fourier":
        unread["per_source"] = True
    if view.kind != "adain":
        unread["style_size"] = True
        unread["fingerprints"].add("decoder")
    return unread


def extraction_of(run: RunConfig) -> Extraction:
    backbone = run.train.model_dump(exclude={*NOT_OF_THE_BACKBONE})
    return Extraction(
        data=run.data,
        train=TrainSpec(**backbone),
        fingerprints=run.fingerprints.model_copy(update={"code": None}),
        style_size=run.style.size if run.style else None,
        per_source=run.bank.per_source if run.bank else 1,
        threads=run.threads,
    )


def views_of(run: RunConfig) -> tuple[View, ...]:
    """The views that each image has features of. Only the run's own sources give styles."""
    return (View(), *(run.bank.views(run.sources, run.fingerprints.code) if run.bank else []))


def parts_of(run: RunConfig) -> list[Part]:
    """The parts that a run reads. A run on pixels has none."""
    return _parts(extraction_of(run), run.reading, views_of(run)) if run.train.frozen else []


def covered_rows(reading: Reading, domain: str, shifted: bool) -> NDArray[np.intp]:
    """Return the rows of a domain that its parts hold.

    Parts that are not shifted hold copies too, so that they are the same for every target. Under
    DomainBed's split any image may be drawn for validation, so shifted parts hold all of them.
    """
    dataset = usable_data(reading) if shifted else open_dataset(reading.fingerprints.data)
    rows = _rows_of(dataset, domain)
    return rows[dataset.is_val[rows]] if shifted and reading.data.split == "official" else rows


def _rows_of(dataset: Dataset, domain: str) -> NDArray[np.intp]:
    return np.flatnonzero(dataset.domain_ids == dataset.domains.index(domain))


def _splits_without_copies(reading: Reading) -> dict[str, str]:
    """A hash of each source's split, where leaving copies out has changed it."""
    whole, usable = open_dataset(reading.fingerprints.data), usable_data(reading)
    changed = {}
    for source in reading.sources:
        rows = _rows_of(usable, source)
        if len(rows) < len(_rows_of(whole, source)):
            changed[source] = fingerprint_of(rows.tobytes() + usable.is_val[rows].tobytes())
    return changed


@lru_cache(maxsize=256)
def _parts(extraction: Extraction, reading: Reading, views: tuple[View, ...]) -> list[Part]:
    sources, changed = reading.sources, _splits_without_copies(reading)
    unseen = open_dataset(reading.fingerprints.data).besides(sources)
    parts = []
    for domain, shifted in [*product([*sources, *unseen], [False]), *product(sources, [True])]:
        total = len(covered_rows(reading, domain, shifted))
        for view, first in product(views, range(0, total, PART_IMAGES)):
            split = (changed.get(domain, "") if shifted else "") + changed.get(view.style, "")
            images = min(PART_IMAGES, total - first)
            parts.append(Part(extraction, domain, shifted, view, first, images, reading, split))
    return parts
