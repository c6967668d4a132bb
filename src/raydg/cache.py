"""The node's cache. Entries are named by their content, so they can be copied between nodes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

Kind = Literal["data", "weights", "decoders", "methods", "models"]
_SUFFIXES = {"data": "", "methods": ".py"}


def cache_root() -> Path:
    if chosen := os.environ.get("RAYDG_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raydg"


def entry_name(kind: Kind, fingerprint: str) -> str:
    """An entry's path below the cache root. A `data` entry is a folder, the others are files."""
    return f"{kind}/{fingerprint}{_SUFFIXES.get(kind, '.safetensors')}"


def entry_path(kind: Kind, fingerprint: str) -> Path:
    return cache_root() / entry_name(kind, fingerprint)


def fingerprint_of(content: object) -> str:
    """A short, stable hash of bytes or of anything that JSON can hold."""
    raw = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(raw).hexdigest()[:16]


def seed_of(*parts: object) -> int:
    """A 32-bit seed that depends on `parts` alone."""
    return int(fingerprint_of(parts)[:8], 16)


def add_entry(kind: Kind, content: bytes) -> str:
    """Put a file in the cache and return its fingerprint."""
    fingerprint = fingerprint_of(content)
    if not (path := entry_path(kind, fingerprint)).exists():
        with atomically(path) as draft:
            draft.write_bytes(content)
    return fingerprint


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write; it becomes `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
