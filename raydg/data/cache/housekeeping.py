"""List and clear the node's cache.

The cache is `$RAYDG_CACHE`, or else `raydg/` in `$XDG_CACHE_HOME` or `~/.cache`. A data set takes 3
× `image_size`² bytes an image, and runs on one machine share it as a mapped file. A change to the
files makes a new entry, and the old one stays until it is cleared. An entry is verified before use,
and built again if it is damaged.
"""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

from raydg.cache import ENTRY_PATTERN, Kind, cache_root, entry_bytes
from raydg.spec.names import match_name

# A listing only describes an entry of `data`, so it is shown and cleared with the data.
KINDS: list[str] = [kind for kind in get_args(Kind) if kind != "listings"]


class CacheEntry(NamedTuple):
    """One file or folder of the cache, as `raydg cache list` shows it."""

    kind: str
    fingerprint: str
    size: int
    description: str


def list_entries() -> list[CacheEntry]:
    names = _data_names()
    return [
        CacheEntry(kind, path.name.partition(".")[0], entry_bytes(path), names.get(path.name, ""))
        for kind in KINDS
        for path in sorted((cache_root() / kind).glob(ENTRY_PATTERN))
        if path.suffix != ".lock"
    ]


def clear_entries(kinds: Sequence[str] = ()) -> int:
    """Remove the entries of these kinds, or of all, and return the bytes that this frees."""
    folders = [match_name(kind, KINDS, "kind of entry") for kind in kinds] or KINDS
    freed = 0
    for folder in [*folders, "listings"] if "data" in folders else folders:
        for pattern in (ENTRY_PATTERN, f".{ENTRY_PATTERN}"):  # Drafts are hidden.
            for path in list((cache_root() / folder).glob(pattern)):
                freed += entry_bytes(path)
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)
        with suppress(OSError):
            (cache_root() / folder).rmdir()
    return freed


def _data_names() -> dict[str, str]:
    names = {}
    for listing in (cache_root() / "listings").glob("*/*"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(listing.read_bytes())
            names[record["fingerprint"]] = record["description"]
    return names
