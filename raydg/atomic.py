"""Writing a file or a folder so that no reader sees half of it."""

import logging
import os
import platform
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write; it becomes `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden_beside(path)
    try:
        yield draft
        _publish(draft, path)
    finally:
        _remove(draft)


@contextmanager
def exclusively(path: Path, waiting: str = "") -> Iterator[Path]:
    """As `atomically`, for a file or a folder that is costly to make: one writer at a time.

    A caller that finds the work done once its turn has come leaves the draft unmade, and `path`
    stays as it is. `waiting` is logged if another writer is ahead. Where a shared file system's
    locks hold only within a machine, each machine may do the work, in a draft of its own.
    """
    from filelock import FileLock, Timeout  # `raydg --help` need not wait for it.

    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{_machine()}.unfinished")
    lock = FileLock(_lock_of(draft))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            log.info(waiting)
        lock.acquire()
    try:
        _remove(draft)  # The writer ahead may have been killed.
        yield draft
        if draft.exists():
            _publish(draft, path)
    finally:
        _remove(draft)
        lock.release()


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of killed writers, whose locks the system has freed. Another machine's
    lock may not show here, so its draft is removed only after a day."""
    from filelock import FileLock, Timeout

    for draft in folder.glob(".*.unfinished"):
        with suppress(Timeout, FileNotFoundError):
            age = time.time() - draft.stat().st_mtime
            if draft.stem.endswith(_machine()) or age > _ABANDONED_SECONDS:
                with FileLock(_lock_of(draft), blocking=False):
                    _remove(draft)


def _machine() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def _lock_of(draft: Path) -> Path:
    return draft.with_suffix("").with_suffix(".lock")


def discard(path: Path) -> None:
    """Remove a file or a folder so that no reader sees half of it."""
    _remove(path.rename(_hidden_beside(path)))


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


def _publish(draft: Path, path: Path) -> None:
    for file in draft.iterdir() if draft.is_dir() else [draft]:
        with file.open("rb") as written:
            os.fsync(written.fileno())
    try:
        draft.replace(path)
    except OSError:
        # A folder that is there already was published by another machine, which is no fault.
        if not (draft.is_dir() and path.is_dir()):
            raise


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
