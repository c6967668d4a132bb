"""Copy cache entries between nodes through Ray, so that no disk has to be shared.

The node that lacks an entry pulls it, chunk by chunk, with tasks pinned to the node that has it.
Nothing runs until an entry is missing or damaged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raydg.atomic import exclusively
from raydg.cache import cache_root, is_usable
from raydg.data.cache.dataset import is_intact
from raydg.errors import RaydgError

CHUNK_BYTES = 16 * 2**20


class CacheTransfer:
    """Copies entries to and from the driver's cache. The driver makes one and hands it to runs."""

    def __init__(self) -> None:
        self._driver = _Cache.here()

    def fetch(self, entries: list[str]) -> None:
        """Copy each of these entries from the driver's cache, unless this node has it."""
        on_driver = _Cache.here() == self._driver
        for entry in entries:
            # The driver has verified its own entries for this search.
            if not (on_driver and (cache_root() / entry).exists()):
                _pull(cache_root(), entry, self._driver)

    def send(self, entry: str) -> None:
        """Copy an entry of this node's cache into the driver's."""
        here = _Cache.here()
        if here == self._driver:
            _sizes(here.root, entry)  # This raises if the entry is missing.
        else:
            self._driver.call(_pull, entry, here)

    def read(self, entry: str) -> bytes:
        """A file of the driver's cache that is needed once, so that this node keeps no copy."""
        offsets = range(0, self._on_driver(_sizes, entry)[entry], CHUNK_BYTES)
        return b"".join(self._on_driver(_chunk, entry, offset) for offset in offsets)

    def write(self, entry: str, content: bytes) -> None:
        """The reverse of `read`. The driver must not open the file until it is told to."""
        for offset in range(0, len(content), CHUNK_BYTES):
            self._on_driver(_write_chunk, entry, offset, content[offset : offset + CHUNK_BYTES])

    def _on_driver(self, function: Callable[..., Any], *arguments: object) -> Any:
        if _Cache.here() == self._driver:
            return function(self._driver.root, *arguments)
        return self._driver.call(function, *arguments)


@dataclass(frozen=True)
class _Cache:
    """One node's cache, which any node can call into."""

    node_id: str
    root: Path

    @classmethod
    def here(cls) -> Self:
        return cls(ray.get_runtime_context().get_node_id(), cache_root())

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call `function(root, *arguments)` on this cache's node, even when runs fill that node."""
        pinned = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        task = _call.options(scheduling_strategy=pinned).remote(function, self.root, *arguments)
        try:
            return ray.get(task)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None


@ray.remote(num_cpus=0)
def _call(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def _pull(root: Path, entry: str, source: _Cache) -> None:
    path = _inside(root, entry)
    if _is_usable(path):
        return
    with exclusively(path) as draft:
        if not path.exists():
            for name, size in source.call(_sizes, entry).items():
                _download(source, name, size, draft / Path(name).relative_to(entry))
    if not _is_usable(path):
        raise RaydgError(
            f"The cache entry {entry} in {source.root} was damaged in mid-search. Run the search "
            "again, which rebuilds it."
        )


def _is_usable(path: Path) -> bool:
    if path.parent.name == "data":
        return is_usable(path, lambda folder: is_intact(folder.name))
    return is_usable(path)


def _download(source: _Cache, name: str, size: int, draft: Path) -> None:
    draft.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as file:
        for offset in range(0, size, CHUNK_BYTES):
            file.write(source.call(_chunk, name, offset))
        if file.tell() != size:
            raise RaydgError(f"The cache entry {name} changed while it was being copied.")


def _sizes(root: Path, entry: str) -> dict[str, int]:
    """The entry's files, named as entries, with their sizes."""
    path = _inside(root, entry)
    names = [f"{entry}/{file.name}" for file in path.glob("[!.]*")] if path.is_dir() else [entry]
    if not names or not all(_inside(root, name).is_file() for name in names):
        raise RaydgError(f"The cache {root} has no entry {entry}. Was it cleared in mid-search?")
    return {name: (root / name).stat().st_size for name in names}


def _chunk(root: Path, name: str, offset: int) -> bytes:
    with _inside(root, name).open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def _write_chunk(root: Path, entry: str, offset: int, chunk: bytes) -> None:
    path = _inside(root, entry)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(chunk)


def _inside(root: Path, entry: str) -> Path:
    """The entry's path. Its kind's folder may be a link to a larger disk, but nothing below may."""
    kind, *below = entry.split("/")
    path = root / entry
    plain = below and all(part and not part.startswith(".") for part in (kind, *below))
    if not plain or path.resolve() != (root / kind).resolve().joinpath(*below):
        raise RaydgError(f"{entry!r} is not an entry of the cache.")
    return path
