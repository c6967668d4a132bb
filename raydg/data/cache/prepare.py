"""Decode a data set once, into the node's cache."""

import hashlib
import logging
import shutil
from collections import Counter, deque
from collections.abc import Collection
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

import PIL

from raydg.atomic import exclusively
from raydg.cache import cache_root, entry_path, is_usable
from raydg.data.cache.copies import cache_copies, holders_of, whole_copies
from raydg.data.cache.dataset import Dataset, is_intact, open_dataset
from raydg.data.cache.decode import Remarks, decode_samples
from raydg.data.cache.pointers import Pointer, read_pointer, write_pointer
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
_WAITING = "Waiting for another process that is decoding the same data."


class Prepared(Pointer):
    """A data set that is in the cache, and what is known of its files."""

    @cached_property
    def dataset(self) -> Dataset:
        return open_dataset(self.fingerprint)

    @property
    def skipped(self) -> list[str]:
        """Unreadable images that were left out, relative to the root."""
        return list(self.unreadable)


def prepare_data(data: DataSpec, listing: Listing | None = None) -> Prepared:
    listing = listing or list_data(data)
    rows = choose_rows(listing.samples, data)
    key = _listing_key(listing, rows, data)
    if not (known := _follow(key)):
        # The entry is named by its content, so until that is known its draft goes by the key.
        with exclusively(entry_path("data", key), _WAITING) as draft:
            known = _follow(key) or _build(key, draft, listing, rows, data)
    if faults := known.unreadable:
        named = some_of([f"{path} ({reason})" for path, reason in faults.items()], 5)
        named = printable(named)
        if data.unreadable == "stop":
            raise InputError(
                f"Cannot read, in {data.root}: {named}. Replace such files, or leave them out "
                "with data.unreadable=skip. `raydg data check` lists them all."
            )
        log.warning("Skipped as unreadable: %s.", named)
    prepared = Prepared.model_construct(**dict(known))
    _warn_of_missing_classes(prepared.dataset)
    return prepared


def image_paths(data: DataSpec, listing: Listing, skipped: Collection[str]) -> list[str]:
    """The path of each row of the decoded data, below the root."""
    paths = (as_text(sample.path) for sample in choose_rows(listing.samples, data).samples)
    return [path for path in paths if path not in skipped]


def _listing_key(listing: Listing, rows: Rows, data: DataSpec) -> str:
    """A hash of all that decides the entry, short of reading the images."""
    options = data.image_size, data.resize, data.bit_depth, data.keep_truncated
    header = [_DECODER_VERSION, PIL.__version__, options, listing.domains, listing.classes]
    digest = hashlib.sha256(ascii(header).encode() + rows.is_val.tobytes())
    for values in (rows.samples, listing.samples, listing.reader.stamps(listing.samples)):
        for value in values:
            digest.update(ascii(value).encode())
    return digest.hexdigest()[:16]


def _follow(key: str) -> Pointer | None:
    pointer = read_pointer(key)
    if not pointer or (pointer.copies and not is_usable(entry_path("copies", pointer.copies))):
        return None
    return pointer if is_intact(pointer.fingerprint) else None


def _build(key: str, draft: Path, listing: Listing, rows: Rows, data: DataSpec) -> Pointer:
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
    with exclusively(entry := entry_path("data", fingerprint)) as named:
        if entry.exists() and not is_intact(fingerprint):
            log.warning("The cache entry %s was damaged, and is replaced.", entry)
            shutil.rmtree(entry, ignore_errors=True)
        draft.rename(named)  # It is dropped if another copy of the same images got there first.
    own, others = _digests(listing, rows, survey)
    holders, readable = holders_of([*own, *others]), sorted(survey.remarks)
    peaks = enumerate(survey.remarks[i].peak for i in readable)
    pointer = Pointer(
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
    write_pointer(key, pointer)
    return pointer


def _digests(
    listing: Listing, rows: Rows, survey: Survey
) -> tuple[list[tuple[int, bytes]], list[tuple[int, bytes]]]:
    """The domain and digest of each readable row, and of each image beyond `data.max_per_class`,
    since a source's sample may hold images of the target that the target's own sample lacks."""
    places, chosen = {name: i for i, name in enumerate(listing.domains)}, set(rows.samples)
    rest = [sample for sample in listing.samples if sample not in chosen]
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
