"""A folder on a disk or in an object store, in which a file appears whole or not at all."""

import math
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from raydg.atomic import atomically
from raydg.errors import InputError

Location = str | os.PathLike[str]
_GCS_PAUSE_SECONDS = 1.1


def without_secrets(text: str) -> str:
    """A URI can hold credentials, before its bucket or in its query."""
    return re.sub(r"(?<=://)\S*@|\?[^\s']*[^\s':]", "", text)


class Folder:
    """Files by their names below one path or URI."""

    def __init__(self, location: Location) -> None:
        text = os.fspath(location).removeprefix("file://")
        self.local: Path | None = None
        if "://" not in text:
            self.local = Path(text).expanduser().absolute()
            self._fs, self._root = fs.LocalFileSystem(), str(self.local)
        elif text.startswith(("s3://", "gs://")):
            try:
                self._fs, root = fs.FileSystem.from_uri(text)
            except (OSError, pa.ArrowException) as error:
                raise InputError(without_secrets(f"Cannot open {text}: {error}")) from None
            self._root = root.rstrip("/")
        else:
            raise InputError(f"{text} is not a folder, an s3:// URI or a gs:// URI.")
        # Cloud Storage refuses a second write to an object within a second.
        self._pause = _GCS_PAUSE_SECONDS if text.startswith("gs://") else 0.0
        self._written_at: dict[str, float] = {}
        self.before_write: Callable[[], None] = lambda: None
        self._shown = str(self.local or f"{text[:5]}{self._root}")

    def __str__(self) -> str:
        return self._shown

    def exists(self, name: str = "") -> bool:
        return bool(self._fs.get_file_info(self._path(name)).type != fs.FileType.NotFound)

    def names(self, subfolder: str = "") -> list[str]:
        """The entries directly in `subfolder`, sorted, without hidden ones."""
        path = self._path(subfolder)
        if self.local:  # Arrow fails on a name that is not UTF-8.
            names = [entry.name for entry in Path(path).iterdir()] if self.exists(subfolder) else []
        else:
            found = self._fs.get_file_info(fs.FileSelector(path, allow_not_found=True))
            names = [info.base_name for info in found]
        return sorted(name for name in names if not name.startswith((".", "_")))

    def files(self, subfolder: str) -> list[str]:
        """The files at any depth in `subfolder`, by their whole names, without hidden ones."""
        if self.local:
            found = [str(path) for path in (self.local / subfolder).rglob("*") if path.is_file()]
        else:
            below = fs.FileSelector(self._path(subfolder), allow_not_found=True, recursive=True)
            found = [info.path for info in self._fs.get_file_info(below) if info.is_file]
        names = (path.removeprefix(f"{self._root}/") for path in found)
        return sorted(name for name in names if "/." not in name)

    def read(self, name: str) -> bytes:
        """An object store is asked for the size and then for that many bytes. A write in between
        would cut the file short, so the size is asked for again."""
        while True:
            with self._fs.open_input_file(self._path(name)) as file:
                size, content = file.size(), bytes(file.read())
            if self.local or size == len(content) == self._fs.get_file_info(self._path(name)).size:
                return content

    def wait_for(self, name: str) -> float:
        """The seconds until the store takes another write of this file."""
        return max(0, self._written_at.get(name, -math.inf) + self._pause - time.monotonic())

    def write(self, name: str, content: bytes) -> None:
        time.sleep(self.wait_for(name))
        self.before_write()
        if self.local:
            with atomically(self.local / name) as draft:
                draft.write_bytes(content)
        else:
            # Ctrl-C interrupts only the main thread, where it would close, and so store, an
            # empty stream in place of the file.
            with ThreadPoolExecutor(1) as uploader:
                uploader.submit(self._upload, name, content).result()
            self._written_at[name] = time.monotonic()

    def delete(self, name: str) -> None:
        time.sleep(self.wait_for(name))
        self._fs.delete_file(self._path(name))

    def _upload(self, name: str, content: bytes) -> None:
        with self._fs.open_output_stream(self._path(name), compression=None) as stream:
            stream.write(content)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root
