"""The node's cache. Entries are named by their content, so they can be copied and verified."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from raydg.atomic import atomically, discard
from raydg.errors import InputError
from raydg.hashing import fingerprint_of

if TYPE_CHECKING:
    from filelock import FileLock

log = logging.getLogger(__name__)

Kind = Literal["data", "copies", "weights", "decoders", "methods", "models", "features"]
_SUFFIXES = {"data": "", "methods": ".py", "features": ".bin"}
SEAL_BYTES = 16
_CHUNK_BYTES = 2**22
_verified: dict[Path, object] = {}


def cache_root() -> Path:
    if chosen := os.environ.get("RAYDG_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raydg"


def entry_name(kind: Kind, fingerprint: str) -> str:
    """An entry's path below the cache root. A `data` entry is a folder, the others are files."""
    # A stranger's model or folder gives fingerprints, and an entry may be run or removed.
    if not re.fullmatch(r"[\w-]+", fingerprint, re.ASCII):
        raise InputError(f"{fingerprint!r} is given as a fingerprint of {kind}, and is not one.")
    return f"{kind}/{fingerprint}{_SUFFIXES.get(kind, '.safetensors')}"


def entry_path(kind: Kind, fingerprint: str) -> Path:
    return cache_root() / entry_name(kind, fingerprint)


def add_entry(kind: Kind, content: bytes) -> str:
    """Put a file in the cache and return its fingerprint."""
    fingerprint = fingerprint_of(content)
    if not is_usable(path := entry_path(kind, fingerprint)):
        with atomically(path) as draft:
            draft.write_bytes(content)
    return fingerprint


def write_sealed(path: Path, pieces: Iterable[bytes]) -> None:
    """For a `.bin` entry, whose name is no hash of its content. The file ends with one."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        file.write(digest.hexdigest()[:SEAL_BYTES].encode())


def is_intact_file(path: Path) -> bool:
    """Its content has the hash that its seal gives, or else its name."""
    with path.open("rb") as file:
        if path.suffix != ".bin":
            return hashlib.file_digest(file, "sha256").hexdigest()[:16] == path.stem
        digest, length = hashlib.sha256(), path.stat().st_size - SEAL_BYTES
        for start in range(0, length, _CHUNK_BYTES):
            digest.update(file.read(min(_CHUNK_BYTES, length - start)))
        return digest.hexdigest()[:SEAL_BYTES].encode() == file.read()


def is_usable(path: Path, is_intact: Callable[[Path], bool] = is_intact_file) -> bool:
    """Whether the entry is there and whole. A damaged one is removed, to be made again.

    A process reads an entry once, and again only if it has been written since.
    """
    try:
        while _verified.get(path) != (stamp := _stamp(path)):
            if is_intact(path):
                _verified[path] = stamp
                continue
            with removal_lock(path.parent):
                if _stamp(path) == stamp:  # Or another worker has already replaced it.
                    discard(path)
                    log.warning("The cache entry %s was damaged, and is replaced.", path)
    except FileNotFoundError:
        return False
    return True


def removal_lock(folder: Path) -> "FileLock":
    from filelock import FileLock  # `raydg --help` need not wait for it.

    return FileLock(folder / "room.lock")


def _stamp(path: Path) -> object:
    """Without the whole seconds of the files' times, which `mark_used` moves."""
    files = [path, *sorted(path.iterdir())] if path.is_dir() else [path]
    return [(s.st_ino, s.st_size, s.st_mtime_ns % 10**9) for s in map(Path.stat, files)]


def mark_used(path: Path) -> None:
    """Bring the file's time up to now, without making it look written."""
    now = int(time.time()) * 10**9 + path.stat().st_mtime_ns % 10**9
    os.utime(path, ns=(now, now))
