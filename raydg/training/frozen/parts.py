"""The features that a run reads, as parts that are named by what decides them. No torch."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from raydg.data.cache.dataset import Dataset, open_dataset
from raydg.data.cache.usable import usable_data
from raydg.hashing import fingerprint_of
from raydg.spec.bank import View
from raydg.spec.paths import transformers_source
from raydg.spec.run import Fingerprints, Reading, RunConfig
from raydg.spec.schema import DataSpec, Section, TrainSpec

PART_IMAGES = 256
# Raise this when the same part would get other features, as when the corruptions change.
_VERSION = 1


class Extraction(Section):
    """What the features of a run depend on. Its trial and seed are not among them."""

    data: DataSpec
    train: TrainSpec
    fingerprints: Fingerprints
    style_size: int | None
    per_source: int
    threads: int


@dataclass(frozen=True)
class Part:
    """One view of some images of one domain. No part mixes domains, so targets can share them."""

    extraction: Extraction
    domain: str
    shifted: bool
    """The images are those of shifted validation."""
    view: View
    first: int
    images: int
    reading: Reading = field(compare=False)
    """Of any run that needs this part."""
    split: str = ""
    """Where the data has copies, a hash of the split that its images and styles are from."""

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """What computing it reads."""
        prints = self.extraction.fingerprints
        return prints if self.view.kind == "adain" else prints.model_copy(update={"decoder": None})

    @cached_property
    def name(self) -> str:
        source, train = self.extraction, self.extraction.train
        # A transformers model's normalisation is in its weights' fingerprint, wherever it lies.
        backbone = None if transformers_source(train.backbone) else train.backbone
        prints = self.fingerprints.model_dump(exclude={"copies", "bit_depth"})
        deciding: list[object] = [_VERSION, prints, backbone, train.precision]
        deciding += filter(None, [self.split])
        deciding += [self.domain, self.shifted, self.view, self.first, self.images]
        if self.shifted or self.view.kind != "plain":
            deciding.append(source.data.model_dump(include={"split", "val_fraction", "split_seed"}))
        if self.view.kind != "plain":
            deciding.append(source.per_source if self.view.kind == "fourier" else source.style_size)
        return fingerprint_of(deciding)


def extraction_of(run: RunConfig) -> Extraction:
    backbone = run.train.model_dump(include={"backbone", "width", "weights", "precision"})
    return Extraction(
        data=run.data,
        train=TrainSpec(**backbone),
        fingerprints=run.fingerprints.model_copy(update={"code": None}),
        style_size=run.style.size if run.style else None,
        per_source=run.bank.per_source if run.bank else 1,
        threads=run.threads,
    )


def views_of(run: RunConfig) -> tuple[View, ...]:
    """An image's columns of features. Only the run's own sources give styles."""
    return (View(), *(run.bank.views(run.sources) if run.bank else []))


def parts_of(run: RunConfig) -> list[Part]:
    return _parts(extraction_of(run), run.reading, views_of(run))


def covered_rows(reading: Reading, domain: str, shifted: bool) -> NDArray[np.intp]:
    """Plain parts cover copies too, so that they are the same for every target. Under DomainBed's
    split any image may be for validation, so all of them are shifted."""
    dataset = usable_data(reading) if shifted else open_dataset(reading.fingerprints.data)
    rows = _rows_of(dataset, domain)
    return rows[dataset.is_val[rows]] if shifted and reading.data.split == "official" else rows


def _rows_of(dataset: Dataset, domain: str) -> NDArray[np.intp]:
    return np.flatnonzero(dataset.domain_ids == dataset.domains.index(domain))


def _splits_without_copies(reading: Reading) -> dict[str, str]:
    """A hash of each source's split, where leaving copies out has changed it."""
    whole, usable = open_dataset(reading.fingerprints.data), usable_data(reading)
    return {
        source: fingerprint_of(rows.tobytes() + usable.is_val[rows].tobytes())
        for source in reading.sources
        if len(rows := _rows_of(usable, source)) < len(_rows_of(whole, source))
    }


@lru_cache(maxsize=256)
def _parts(
    extraction: Extraction,
    reading: Reading,
    views: tuple[View, ...],
) -> list[Part]:
    sources, changed, parts = reading.sources, _splits_without_copies(reading), []
    unseen = open_dataset(reading.fingerprints.data).besides(sources)
    for domain, shifted in [
        *((d, False) for d in (*sources, *unseen)),
        *((d, True) for d in sources),
    ]:
        total = len(covered_rows(reading, domain, shifted))
        for view, first in product(views, range(0, total, PART_IMAGES)):
            split = (changed.get(domain, "") if shifted else "") + changed.get(view.style, "")
            images = min(PART_IMAGES, total - first)
            parts.append(Part(extraction, domain, shifted, view, first, images, reading, split))
    return parts
