"""The node's cache. Every file is named by its checksum, so that it can be copied and verified.

An input, such as a backbone's weights, is stored with `add_entry` and found by that checksum, which
is its fingerprint. A result that is costly to compute is stored with `cached` and found by a `Key`:
its entry is a folder that has the key's name and holds the one file.
"""

import hashlib
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from raydg.atomic import atomically, discard, exclusively
from raydg.errors import InputError
from raydg.hashing import fingerprint_of

if TYPE_CHECKING:
    from filelock import FileLock

log = logging.getLogger(__name__)

Kind = Literal[
    "data", "listings", "copies", "weights", "decoders", "methods", "models",
    "features", "passes", "views", "states",
]  # fmt: skip
Value = TypeVar("Value")
# RAYDG_CACHE may name a folder in which the user also keeps a `data/` or `models/` of their own.
ENTRY_PATTERN = "[0-9a-f]" * 16 + "*"
_SUFFIXES = {"data": "", "methods": ".py", "features": ""}
_verified: dict[Path, object] = {}


def cache_root() -> Path:
    chosen = os.environ.get("RAYDG_CACHE")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raydg"


def entry_name(kind: Kind, fingerprint: str) -> str:
    """An entry's path below the cache root."""
    # A fingerprint may come from a stranger's model or folder, and must not lead out of the cache.
    if not re.fullmatch(r"[\w-]+", fingerprint, re.ASCII):
        raise InputError(f"{fingerprint!r} is given as a fingerprint of {kind}, and is not one.")
    return f"{kind}/{fingerprint}{_SUFFIXES.get(kind, '.safetensors')}"


def entry_path(kind: Kind, fingerprint: str) -> Path:
    return cache_root() / entry_name(kind, fingerprint)


def add_entry(kind: Kind, content: bytes) -> str:
    """Put a file in the cache and return its fingerprint."""
    fingerprint = fingerprint_of(content)
    path = entry_path(kind, fingerprint)
    if not is_usable(path):
        with atomically(path) as draft:
            draft.write_bytes(content)
    return fingerprint


@dataclass(frozen=True)
class Key(ABC, Generic[Value]):
    """All that a cached result depends on, as the fields of a dataclass.

    A key holds whole sections of the spec, and every value in it changes its name unless `ignored`
    lists that value. A setting that is added later therefore cannot reuse a wrong result.
    """

    kind: ClassVar[Kind]
    waiting_message: ClassVar[str] = ""
    """This is logged while another process computes the same result."""

    def ignored(self) -> dict[str, Any]:
        """What cannot change the result: True for a whole field, or names within a field."""
        return {}

    @abstractmethod
    def read(self, file: Path) -> Value:
        """The result, from the file that holds what `compute` gave."""

    def is_complete(self, value: Value) -> bool:
        """Whether any other entries that a stored result refers to are still in the cache."""
        return True

    @cached_property
    def name(self) -> str:
        from pydantic_core import to_jsonable_python  # `raydg --help` need not wait for it.

        values = to_jsonable_python(self, exclude=self.ignored(), serialize_as_any=True)
        return fingerprint_of([type(self).__name__, values])

    @property
    def path(self) -> Path:
        return cache_root() / self.kind / self.name


def cached(key: Key[Value], compute: Callable[[], Iterable[bytes]]) -> Value:
    """The result under `key`. If it is missing, one process on the node computes it for all.

    `compute` yields the result's bytes in pieces, so that they need not fit in memory.
    """
    found = look_up(key)
    if found is not None:
        return found
    with exclusively(key.path, key.waiting_message) as draft:
        found = look_up(key)  # The process that held the lock may have computed it.
        if found is not None:
            return found
        if key.path.exists():
            discard(key.path)
        return key.read(_write_named_by_checksum(draft, compute()))


def look_up(key: Key[Value]) -> Value | None:
    """The result under `key`, or None if the cache lacks it."""
    if not is_usable(key.path):
        return None
    try:
        (file,) = _files_of(key.path)
        value = key.read(file)
    except FileNotFoundError:  # Another process has just dropped the entry to make room.
        return None
    return value if key.is_complete(value) else None


def _write_named_by_checksum(folder: Path, pieces: Iterable[bytes]) -> Path:
    folder.mkdir()
    digest, unnamed = hashlib.sha256(), folder / "unnamed"
    with unnamed.open("wb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
    return unnamed.rename(folder / digest.hexdigest()[:16])


def _matches_checksum(entry: Path) -> bool:
    files = _files_of(entry)
    if len(files) != 1:
        return False
    with files[0].open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16] == files[0].stem


def is_usable(path: Path, is_intact: Callable[[Path], bool] = _matches_checksum) -> bool:
    """Whether the entry exists and is whole. A damaged entry is removed, to be made again.

    A process checks an entry once, and again only if the entry has been written since.
    """
    try:
        while True:
            stamp = _stamp(path)
            if _verified.get(path) == stamp or is_intact(path):
                _verified[path] = stamp
                return True
            with removal_lock(path.parent):
                if _stamp(path) == stamp:  # Otherwise another worker has already replaced it.
                    discard(path)
                    log.warning("The cache entry %s was damaged, and is replaced.", path)
    except FileNotFoundError:
        return False


def removal_lock(folder: Path) -> "FileLock":
    from filelock import FileLock  # `raydg --help` need not wait for it.

    return FileLock(folder / "room.lock")


def entry_bytes(entry: Path) -> int:
    files = [entry] if entry.is_symlink() else _files_of(entry)
    return sum(file.lstat().st_size for file in files)


def _files_of(entry: Path) -> list[Path]:
    return sorted(entry.iterdir()) if entry.is_dir() else [entry]


def _stamp(entry: Path) -> object:
    """A value that changes whenever one of the entry's files is written."""
    return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, _files_of(entry))]
