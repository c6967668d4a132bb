"""What every layout is read into: samples, and a reader that holds their images."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from raydg.errors import InputError, suggest
from raydg.spec.labels import no_labels
from raydg.spec.names import name_key
from raydg.wording import counted, printable, some_of

log = logging.getLogger(__name__)
Split = Literal["train", "val", "test"]
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "crossval", "dev", "idval", "oodval"), "val"),
    **dict.fromkeys(("test", "testing", "idtest", "oodtest"), "test"),
}


class Sample(NamedTuple):
    """One labelled image, not yet read."""

    domain: str
    label: str
    path: str
    """The path is relative to the root, with forward slashes."""
    split: Split | None = None
    """The split that the data set itself gives, if any."""
    place: int = 0
    """The image's row, for a reader that does not have one file per image."""


class ImageReader(Protocol):
    """Fetches samples' encoded images from wherever a layout keeps them."""

    def stamps(self, samples: Sequence[Sample]) -> Iterator[object]:
        """Values that are cheap to get and change whenever one of these images does."""

    def read(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Path | bytes]]:
        """Each sample's index and its encoded image, in whichever order is quickest."""


class Found(NamedTuple):
    """What a layout returns: samples as the data spells them, and their reader."""

    name: str
    layout: str
    samples: list[Sample]
    reader: ImageReader


@dataclass(frozen=True)
class FileReader:
    """Reads images that are each a file below `root`."""

    root: Path

    def stamps(self, samples: Sequence[Sample]) -> Iterator[object]:
        return (stamp_of(self.root / sample.path) for sample in samples)

    def read(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Path | bytes]]:
        return enumerate(self.root / sample.path for sample in samples)


def only_labelled(
    samples: list[Sample], named: Collection[str] | None
) -> tuple[list[Sample], Counter[str]]:
    """The samples that have a label, and by domain how many have none."""
    marks = no_labels({sample.label for sample in samples}, named)
    left_out = [sample for sample in samples if sample.label in marks]
    message = (
        f"{counted(len(left_out), 'image')} with no label: {shown([s.path for s in left_out])}."
    )
    names = sorted(marks - {""})
    if names:
        message += f" If {shown(names)} is a class, keep it with data.unlabelled=[]."
    if len(left_out) == len(samples):
        raise InputError(f"The data has only {message}")
    if left_out:
        log.warning("Left out %s", message)
    return [s for s in samples if s.label not in marks], Counter(s.domain for s in left_out)


def read_split(typed: str | None, place: str) -> Split | None:
    if typed and name_key(typed) not in SPLIT_WORDS:
        advice = suggest(typed, ("train", "val", "test"))
        raise InputError(f"{place}: unknown split {typed!r}. {advice}")
    return SPLIT_WORDS[name_key(typed)] if typed else None


def as_text(name: str) -> str:
    r"""A file's name with any bytes that are not UTF-8 spelt out, as in `caf\xe9.jpg`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def shown(names: Sequence[str]) -> str:
    return printable(some_of(names))


def as_typed(name: str, code_page: str) -> str:
    """A file's name that is not UTF-8, as it reads in a list that was made beside it."""
    raw = name.encode(errors="surrogateescape")
    is_utf8 = as_text(name).encode() == raw
    return raw.decode("utf-8" if is_utf8 else code_page or "cp1252", "replace")


def stamp_of(path: Path) -> object:
    """A value that changes with the file, even if a copy keeps its size and modification time."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
