"""Allows one driver per search folder. The lock of a driver that has died blocks no other."""

import copy
import errno
import logging
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from raydg.errors import InputError, RaydgError
from raydg.results.folder import Folder

log = logging.getLogger(__name__)

_LOCK, _LEASE_BESIDE_LOCK = ".lock", ".lease"
BEAT_SECONDS = 2.0
LEASE_SECONDS = 20.0


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Hold the folder's lock. If another driver takes it over, writing to `folder` raises."""
    with ExitStack() as held:
        try:
            system_lock = None
            if folder.local:
                folder.local.mkdir(parents=True, exist_ok=True)
                path = folder.local / _LOCK
                if _can_be_locked(path):
                    # The operating system frees this lock when its process dies.
                    system_lock = held.enter_context(FileLock(path, timeout=1))
            lease = held.enter_context(_Lease(copy.copy(folder), bool(system_lock)))
        except Timeout:
            raise _taken(folder) from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
        held.callback(setattr, folder, "before_write", folder.before_write)
        folder.before_write = lease.check
        yield


def _can_be_locked(path: Path) -> bool:
    """Lustre may be mounted without locks. filelock's substitute would outlive a killed driver."""
    try:
        import fcntl

        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_UN)
    except (ImportError, OSError) as error:
        return getattr(error, "errno", None) != errno.ENOSYS
    return True


def _taken(folder: Folder, by: str = "") -> InputError:
    return InputError(f"Another search is writing to {folder}{by}. Stop it, or wait for it.")


class _Lease:
    """Object stores have no locks, and those of a shared file system may hold only within each
    machine. The holder keeps rewriting a file, and one that has not changed for LEASE_SECONDS is
    free. No two machines' clocks are compared."""

    def __init__(self, folder: Folder, has_system_lock: bool) -> None:
        self._has_system_lock = has_system_lock
        self._folder, self._name = folder, _LEASE_BESIDE_LOCK if folder.local else _LOCK
        self._machine = f"{platform.node()}, process "
        self._holder = f"{self._machine}{os.getpid()}|{uuid.uuid4().hex}|"
        self._renewing = threading.Lock()
        self._released = threading.Event()
        self._renewed_at = 0.0

    def __enter__(self) -> "_Lease":
        if not (self._folder.local and self._create(self._folder.local / self._name)):
            self._take_when_free()
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def _create(self, path: Path) -> bool:
        """A file system lets only one machine create a file, so there is nothing to wait for."""
        if self._has_system_lock and self._read().startswith(self._machine):
            path.unlink()  # A living holder on this machine would still have the system lock.
        with suppress(FileExistsError), path.open("x") as file:
            file.write(self._holder)
            return True
        return False

    def _take_when_free(self) -> None:
        if seen := self._read():
            log.info("%s is locked. Checking whether that search is alive.", self._folder)
            for _ in range(round(LEASE_SECONDS / BEAT_SECONDS)):
                time.sleep(BEAT_SECONDS)
                now = self._read()
                if not now:
                    break
                if now != seen:
                    raise _taken(self._folder, f" ({now.partition('|')[0]})")
        self._write()
        time.sleep(BEAT_SECONDS)  # Of two drivers that start together, the later write stands.
        if not self._read().startswith(self._holder):
            raise _taken(self._folder)

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with self._renewing, suppress(OSError):
            if self._read().startswith(self._holder):
                self._folder.delete(self._name)

    def check(self) -> None:
        # The wall clock is used because it also runs while a laptop sleeps.
        if abs(time.time() - self._renewed_at) > LEASE_SECONDS / 2:
            self._renew()

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError, RaydgError):  # `check` raises these where they stop the search.
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if not self._read().startswith(self._holder):
                self._renewed_at = 0.0  # This makes the very next write check again.
                raise RaydgError(f"Another search has taken over {self._folder}.")
            if not self._released.is_set():
                self._write()

    def _read(self) -> str:
        try:
            return self._folder.read(self._name).decode(errors="replace")
        except FileNotFoundError:
            return ""

    def _write(self) -> None:
        started = time.time()
        self._folder.write(self._name, f"{self._holder}{uuid.uuid4().hex}".encode())
        self._renewed_at = started
