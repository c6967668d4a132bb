"""Which rows of a data set hold the same pixels, as an entry of the cache."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from raydg.cache import add_entry, entry_path
from raydg.data.cache.decode import decode_samples
from raydg.data.cache.rows import Rows
from raydg.data.cache.survey import Survey
from raydg.data.layouts.listing import Listing

log = logging.getLogger(__name__)


class Copies(NamedTuple):
    """The copies among a data set's rows. A domain is given by its place in the data set's list."""

    first_row: NDArray[np.int64]
    """For each row, the first one with its pixels."""
    shared_rows: NDArray[np.int64]
    shared_with: NDArray[np.int64]
    """Each of `shared_rows` is also in this other domain, if only beyond `data.max_per_class`."""
    is_drawn: NDArray[np.bool_]
    """For each domain, whether raydg drew its split from all of its images."""


def digests_by_domain(listing: Listing, rows: Rows, survey: Survey) -> dict[str, set[bytes]]:
    """The digests of each domain's images, including those beyond `data.max_per_class`.

    Those count because a source's sample may hold images of the target that its own sample lacks.
    """
    digests: dict[str, set[bytes]] = {domain: set() for domain in listing.domains}
    for row, remarks in survey.readable.items():
        digests[rows.samples[row].domain].add(remarks.digest)
    chosen = set(rows.samples)
    rest = [sample for sample in listing.samples if sample not in chosen]
    # The demo's images are all different, and drawing the rest of them would take seconds.
    if rest and not listing.demo:
        log.info("Looking for copies among the %s other images.", f"{len(rest):,}")
        for index, _, remarks in decode_samples(listing.reader, rest, 1, survey.decoding):
            if remarks.digest:
                digests[rest[index].domain].add(remarks.digest)
    return digests


def cache_copies(
    listing: Listing, rows: Rows, survey: Survey, digests: dict[str, set[bytes]]
) -> str | None:
    """Store the copies and return the entry's name, or return None if no row has a copy."""
    images = [(rows.samples[row].domain, seen.digest) for row, seen in survey.readable.items()]
    firsts: dict[bytes, int] = {}
    first_row = [firsts.setdefault(digest, row) for row, (_, digest) in enumerate(images)]
    shared = [
        (row, place)
        for row, (domain, digest) in enumerate(images)
        for place, other in enumerate(listing.domains)
        if other != domain and digest in digests[other]
    ]
    if not shared and len(firsts) == len(images):
        return None
    shared_rows, shared_with = np.array(shared, np.int64).reshape(-1, 2).T.copy()
    capped = Counter(s.domain for s in listing.samples) - Counter(s.domain for s in rows.samples)
    is_drawn = [domain not in rows.official and domain not in capped for domain in listing.domains]
    copies = Copies(np.array(first_row, np.int64), shared_rows, shared_with, np.array(is_drawn))
    return add_entry("copies", safetensors.numpy.save(copies._asdict()))


def open_copies(fingerprint: str) -> Copies:
    return Copies(**safetensors.numpy.load_file(entry_path("copies", fingerprint)))
