"""The saved states of unfinished runs. A file's name has its run, its step and its checksum."""

import logging
import re
from contextlib import suppress

from raydg.hashing import fingerprint_of
from raydg.results.folder import Folder

log = logging.getLogger(__name__)
_FILE = re.compile(r"(?P<run>[0-9a-f]+)-step-(?P<step>\d+)-(?P<checksum>[0-9a-f]+)\.safetensors")


class SavedStates:
    """The files of one subfolder, which only this object writes."""

    def __init__(self, folder: Folder, subfolder: str = "states") -> None:
        self._folder, self._subfolder = folder, subfolder
        self._files = [*filter(None, map(_FILE.fullmatch, folder.names(subfolder)))]
        # A writer that was killed leaves a hidden draft, which is as large as a state.
        for draft in (folder.local / subfolder).glob(".*.tmp") if folder.local else ():
            draft.unlink(missing_ok=True)

    def latest(self, run: str) -> bytes | None:
        for file in sorted(self._of(run), key=lambda file: -int(file["step"])):
            with suppress(FileNotFoundError):
                content = self._folder.read(f"{self._subfolder}/{file[0]}")
                if fingerprint_of(content) == file["checksum"]:
                    return content
            place = f"{self._folder}/{self._subfolder}/{file[0]}"
            log.warning("%s is damaged, so its run does not resume from there.", place)
            self._delete(file)
        return None

    def put(self, run: str, step: int, content: bytes) -> None:
        name, earlier = f"{run}-step-{step}-{fingerprint_of(content)}.safetensors", self._of(run)
        self._folder.write(f"{self._subfolder}/{name}", content)
        self._files += filter(None, [_FILE.fullmatch(name)])
        for file in earlier:
            if file[0] != name:
                self._delete(file)

    def drop(self, run: str | None = None) -> None:
        """Delete the states of one run, or of all."""
        files = self._of(run) if run else [*self._files]
        for file in files:
            self._delete(file)
        if files and not self._files and self._folder.local:
            with suppress(OSError):
                (self._folder.local / self._subfolder).rmdir()

    def _of(self, run: str) -> list[re.Match[str]]:
        return [file for file in self._files if file["run"] == run]

    def _delete(self, file: re.Match[str]) -> None:
        with suppress(FileNotFoundError):
            self._folder.delete(f"{self._subfolder}/{file[0]}")
        self._files.remove(file)
