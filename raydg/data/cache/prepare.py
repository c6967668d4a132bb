"""Decode a data set once, into the node's cache."""

import hashlib
import logging
import shutil
from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import PIL
from pydantic import BaseModel

from raydg.atomic import exclusively
from raydg.cache import Key, cache_root, cached, entry_path, is_usable
from raydg.data.cache.copies import cache_copies, holders_of, whole_copies
from raydg.data.cache.dataset import Dataset, is_intact, open_dataset
from raydg.data.cache.decode import Remarks, decode_samples
from raydg.data.cache.rows import Rows, choose_rows, validation_split
from raydg.data.cache.scale import Survey, at_one_scale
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
    """A record that was stored with other fields cannot be read."""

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
    faults = prepared.unreadable
    if faults:
        named = some_of([f"{path} ({reason})" for path, reason in faults.items()], 5)
        named = printable(named)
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
    write = partial(write_dataset, draft, listing, rows, size)
    (fingerprint, faults), survey = at_one_scale(data, rows.samples, write)
    entry = entry_path("data", fingerprint)
    with exclusively(entry) as named:
        if entry.exists() and not is_intact(fingerprint):
            log.warning("The cache entry %s was damaged, and is replaced.", entry)
            shutil.rmtree(entry, ignore_errors=True)
        draft.rename(named)  # It is dropped if another copy of the same images got there first.
    own, others = _digests(listing, rows, survey)
    holders, readable = holders_of([*own, *others]), sorted(survey.remarks)
    peaks = enumerate(survey.remarks[i].peak for i in readable)
    return Prepared(
        fingerprint=fingerprint,
        description=f"{listing.name}, {len(rows.samples) - len(faults):,} images at {size} px",
        unreadable=faults,
        warnings=survey.warnings,
        peaks={row: peak for row, peak in peaks if peak is not None},
        copies=cache_copies(own, holders, _is_drawn(listing, rows)),
        whole_copies=[(listing.domains[a], listing.domains[b]) for a, b in whole_copies(holders)],
        identity=fingerprint_of(
            sorted((*rows.samples[i][:2], survey.remarks[i].digest.hex()) for i in readable)
        ),
    )


def _digests(
    listing: Listing, rows: Rows, survey: Survey
) -> tuple[list[tuple[int, bytes]], list[tuple[int, bytes]]]:
    """The domain and digest of each readable row, and of each image beyond `data.max_per_class`,
    since a source's sample may hold images of the target that the target's own sample lacks."""
    places, chosen = {name: i for i, name in enumerate(listing.domains)}, set(rows.samples)
    # The demo's images are all different, and drawing the rest of them would take seconds.
    rest = [] if listing.demo else [sample for sample in listing.samples if sample not in chosen]
    remarks: dict[int, Remarks] = {}
    if rest:
        log.info("Looking for copies among the %s other images.", f"{len(rest):,}")
        deque(decode_samples(listing.reader, rest, 1, survey.decoding, remarks), maxlen=0)
    own, others = (
        [(places[samples[i].domain], seen[i].digest) for i in sorted(seen)]
        for samples, seen in ((rows.samples, survey.remarks), (rest, remarks))
    )
    return own, others


def _is_drawn(listing: Listing, rows: Rows) -> list[bool]:
    kept = Counter(sample.domain for sample in rows.samples)
    domains = [list(own) for _, own in groupby(listing.samples, lambda sample: sample.domain)]
    return [not validation_split(own) and len(own) == kept[own[0].domain] for own in domains]


def _warn_of_missing_classes(dataset: Dataset) -> None:
    """`horse` in one domain and `horses` in another would pass for two classes."""
    for i, domain in enumerate(dataset.domains):
        present = set(dataset.labels[dataset.domain_ids == i].tolist())
        if missing := [name for label, name in enumerate(dataset.classes) if label not in present]:
            log.warning("Classes missing from %s: %s.", domain, some_of(missing, 5))
