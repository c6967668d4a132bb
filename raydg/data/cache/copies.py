"""Which rows of a data set hold the same pixels, as an entry of the cache."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from raydg.cache import add_entry, entry_path


class Copies(NamedTuple):
    """Domains are given by their places in the data set's list."""

    first_row: NDArray[np.int64]
    """For each row, the first one with its pixels."""
    shared_rows: NDArray[np.int64]
    shared_with: NDArray[np.int64]
    """Each of `shared_rows` is also in this other domain, if only beyond `data.max_per_class`."""
    is_drawn: NDArray[np.bool_]
    """For each domain, whether raydg drew its split from all of its images."""


def cache_copies(
    rows: Sequence[tuple[int, bytes]], holders: Mapping[bytes, set[int]], is_drawn: Sequence[bool]
) -> str | None:
    """The entry's name, or None if no row has a copy. `rows` are pairs of domain and digest."""
    firsts: dict[bytes, int] = {}
    first_row = [firsts.setdefault(digest, row) for row, (_, digest) in enumerate(rows)]
    shared = [
        (row, other)
        for row, (domain, digest) in enumerate(rows)
        for other in sorted(holders[digest] - {domain})
    ]
    if not shared and len(firsts) == len(rows):
        return None
    shared_rows, shared_with = np.array(shared, np.int64).reshape(-1, 2).T.copy()
    copies = Copies(np.array(first_row, np.int64), shared_rows, shared_with, np.array(is_drawn))
    return add_entry("copies", safetensors.numpy.save(copies._asdict()))


def open_copies(fingerprint: str) -> Copies:
    return Copies(**safetensors.numpy.load_file(entry_path("copies", fingerprint)))


def holders_of(images: Iterable[tuple[int, bytes]]) -> dict[bytes, set[int]]:
    """For each digest, the domains that hold such an image."""
    holders = defaultdict(set)
    for domain, digest in images:
        holders[digest].add(domain)
    return holders


def whole_copies(holders: Mapping[bytes, set[int]]) -> list[tuple[int, int]]:
    """The pairs of a domain and another that holds every one of its images."""
    holding_all: dict[int, set[int]] = {}
    for domains in holders.values():
        for domain in domains:
            holding_all[domain] = holding_all.get(domain, domains) & domains
    return sorted((one, other) for one, others in holding_all.items() for other in others - {one})
