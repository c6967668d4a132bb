"""Decodes a data set once, into the node's cache."""

import hashlib
import logging
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any

import PIL
from pydantic import BaseModel

from raydg.atomic import exclusively
from raydg.cache import Key, cache_root, cached, entry_path, is_usable
from raydg.data.cache.copies import cache_copies, digests_by_domain
from raydg.data.cache.dataset import Dataset, content_fingerprint, is_intact, open_dataset
from raydg.data.cache.rows import Rows, choose_rows
from raydg.data.cache.write import write_dataset
from raydg.data.layouts.listing import Listing, list_data
from raydg.data.layouts.samples import as_text
from raydg.errors import InputError, RaydgError
from raydg.hashing import fingerprint_of
from raydg.spec.schema import DataSpec
from raydg.wording import printable, some_of

log = logging.getLogger(__name__)
# Raise this when the same files would decode to other pixels.
_DECODER_VERSION = 2


class Prepared(BaseModel):
    """A data set that is in the cache, and what is known of its files."""

    fingerprint: str
    description: str
    unreadable: dict[str, str]
    """Why each image that was left out is unreadable."""
    warnings: list[str]
    peaks: dict[int, int]
    """By row, the highest value of each image that the bit depth applies to."""
    copies: str | None
    """The entry that says which rows are copies, if any are."""
    whole_copies: list[tuple[str, str]]
    """The pairs of a domain and another that holds every one of its images."""
    identity: str
    """A hash of the images, domains and labels, whatever their size, scale and split."""

    @cached_property
    def dataset(self) -> Dataset:
        return open_dataset(self.fingerprint)

    @property
    def skipped(self) -> list[str]:
        """Unreadable images that were left out, relative to the root."""
        return list(self.unreadable)


@dataclass(frozen=True)
class ListingKey(Key[Prepared]):
    """All that decides how a data set is decoded, short of reading its images."""

    kind = "listings"
    waiting_message = "Waiting for another process that is decoding the same data."
    data: DataSpec
    files: str
    """A hash of the files, with their domains, labels and split."""
    pillow: str = PIL.__version__
    version: int = _DECODER_VERSION
    record: tuple[str, ...] = tuple(Prepared.model_fields)
    """The fields of `Prepared`, since a record that was stored with others cannot be read."""

    def ignored(self) -> dict[str, Any]:
        in_files = {"root", "columns", "unlabelled", "max_per_class", "val_fraction", "split_seed"}
        return {"data": in_files | {"name", "split", "unreadable"}}

    def read(self, file: Path) -> Prepared:
        return Prepared.model_validate_json(file.read_bytes())

    def is_complete(self, value: Prepared) -> bool:
        has_copies = not value.copies or is_usable(entry_path("copies", value.copies))
        return has_copies and is_intact(value.fingerprint)


def prepare_data(data: DataSpec, listing: Listing | None = None) -> Prepared:
    listing = listing or list_data(data)
    rows = choose_rows(listing.samples, data)
    key = ListingKey(data, _hash_of_files(listing, rows))

    def decoded() -> list[bytes]:
        # The images' entry is named by its content. Until that is known, the draft goes by the key.
        with exclusively(entry_path("data", key.name)) as draft:
            return [_build(draft, listing, rows, data).model_dump_json().encode()]

    prepared = cached(key, decoded)
    faults = [f"{path} ({reason})" for path, reason in prepared.unreadable.items()]
    if faults:
        named = printable(some_of(faults, 5))
        if data.unreadable == "stop":
            raise InputError(
                f"Cannot read, in {data.root}: {named}. Replace such files, or leave them out "
                "with data.unreadable=skip. `raydg data check` lists them all."
            )
        log.warning("Skipped as unreadable: %s.", named)
    _warn_of_missing_classes(prepared.dataset)
    return prepared


def image_paths(data: DataSpec, listing: Listing, skipped: Collection[str]) -> list[str]:
    """The path of each row of the decoded data, below the root."""
    paths = (as_text(sample.path) for sample in choose_rows(listing.samples, data).samples)
    return [path for path in paths if path not in skipped]


def _hash_of_files(listing: Listing, rows: Rows) -> str:
    header = [listing.domains, listing.classes]
    digest = hashlib.sha256(ascii(header).encode() + rows.is_val.tobytes())
    for values in (rows.samples, listing.samples, listing.reader.stamps(listing.samples)):
        for value in values:
            digest.update(ascii(value).encode())
    return digest.hexdigest()[:16]


def _build(draft: Path, listing: Listing, rows: Rows, data: DataSpec) -> Prepared:
    draft.mkdir()
    size = data.image_size
    needed, free = len(rows.samples) * size * size * 3, shutil.disk_usage(draft).free
    if needed > free:
        raise RaydgError(
            f"The decoded images need {needed / 1e9:,.1f} GB and {cache_root()} has "
            f"{free / 1e9:,.1f} GB free. Point RAYDG_CACHE at a larger disk."
        )
    log.info("Decoding %s images of %s at %d px.", f"{len(rows.samples):,}", listing.name, size)
    survey = write_dataset(draft, listing, rows, data)
    fingerprint = content_fingerprint(draft)
    entry = entry_path("data", fingerprint)
    with exclusively(entry) as named:
        if entry.exists() and not is_intact(fingerprint):
            log.warning("The cache entry %s was damaged, and is replaced.", entry)
            shutil.rmtree(entry, ignore_errors=True)
        draft.rename(named)  # The draft is dropped if the same images are already in the cache.
    digests = digests_by_domain(listing, rows, survey)
    images = [(rows.samples[row], remarks) for row, remarks in survey.readable.items()]
    return Prepared(
        fingerprint=fingerprint,
        description=f"{listing.name}, {len(images):,} images at {size} px",
        unreadable=survey.unreadable,
        warnings=survey.warnings,
        peaks={row: seen.peak for row, (_, seen) in enumerate(images) if seen.peak is not None},
        copies=cache_copies(listing, rows, survey, digests),
        whole_copies=[
            (copy, original)
            for copy, original in permutations(listing.domains, 2)
            if digests[copy] and digests[copy] <= digests[original]
        ],
        identity=fingerprint_of(sorted((s.domain, s.label, r.digest.hex()) for s, r in images)),
    )


def _warn_of_missing_classes(dataset: Dataset) -> None:
    """Without this warning, `horse` in one domain and `horses` in another would go unnoticed."""
    for i, domain in enumerate(dataset.domains):
        present = set(dataset.labels[dataset.domain_ids == i].tolist())
        if missing := [name for label, name in enumerate(dataset.classes) if label not in present]:
            log.warning("Classes missing from %s: %s.", domain, some_of(missing, 5))
