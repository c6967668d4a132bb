"""The files that a table's paths mean. A path is matched by its end.

So `/data/upload/1/a.jpg`, `images/a` and `https://example.org/a.jpg?key=1` each find the file below
the table's folder that has the longest end in common. A path that fits several files is an error. A
path loses no more of its start than the others that start alike, so a missing `art/dog/1.jpg` is
never taken for `photo/dog/1.jpg`.
"""

import logging
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from raydg.data.layouts.image_files import IMAGE_SUFFIXES
from raydg.data.layouts.samples import Sample, as_typed, shown
from raydg.data.layouts.walk import Parts, walk
from raydg.errors import InputError
from raydg.spec.names import name_key

log = logging.getLogger(__name__)
folder_key = lru_cache(maxsize=4096)(name_key)


def locate(table: Path, root: Path, samples: list[Sample], code_page: str = "") -> list[Sample]:
    """Give the samples their paths as on disk, from `root`. A missing file keeps its path."""
    typed = [sample.path for sample in samples]
    if all(os.path.isfile(root / path) for path in typed):  # noqa: PTH113 (never raises)
        return samples
    folders = {posixpath.dirname(path) for path in typed}
    files = _files_in(root, folders)
    matches = match_ends(typed, files, code_page)
    # Once a typed folder has a match, a file that it lacks is missing, and is not sought elsewhere.
    settled = {posixpath.dirname(path) for path, own in zip(typed, matches, strict=True) if own}
    if settled != folders:
        files |= _files_in(root, {posixpath.join("..", at) for at in [*folders, "images"]})
        files |= {"/".join((*at, name)) for at, own in walk(root).images.items() for name in own}
        for i, own in enumerate(match_ends(typed, files, code_page)):
            matches[i] = matches[i] if posixpath.dirname(typed[i]) in settled else own
    found = [only_match(one, own, table) or one for one, own in zip(typed, matches, strict=True)]
    repeated, count = Counter(found).most_common(1)[0]
    if count > 1:
        rows = [path for path, file in zip(typed, found, strict=True) if file == repeated]
        raise InputError(f"{table}: {shown(rows)} all match the one file {shown([repeated])}.")
    moved = sorted({posixpath.dirname(file) or "." for file in found} - {*folders, "."})
    if moved:
        log.info("The images of %s are in %s.", table.name, shown(moved))
    return [sample._replace(path=file) for sample, file in zip(samples, found, strict=True)]


def match_ends(typed: Sequence[str], files: Iterable[str], code_page: str) -> list[list[str]]:
    """For each path, list the files that end alike, whatever their case and extension's form."""
    ends: dict[Parts, list[str]] = defaultdict(list)
    for file in sorted(files):
        *folders, name = _key(as_typed(file, code_page))
        stem, _, suffix = name.rpartition(".")
        for last in [name, stem] if suffix in IMAGE_SUFFIXES else [name]:
            for cut in range(len(folders) + 1):
                ends[(*folders[cut:], last)].append(file)
    # A path loses no more of its start than any path that starts alike. Otherwise a missing
    # art/dog/1.jpg would be taken for photo/dog/1.jpg.
    keys = [(bool(re.match(r"/|\w+:", path)), _key(path)) for path in typed]
    cuts = (next((n for n in range(len(key)) if key[n:] in ends), None) for _, key in keys)
    starts = {(full, key[:n]) for (full, key), n in zip(keys, cuts, strict=True) if n is not None}
    matches = []
    for path, (full, key) in zip(typed, keys, strict=True):
        end = next((key[n:] for n in range(len(key)) if (full, key[:n]) in starts), key)
        matches.append(_closest(path, ends.get(end, []), len(end)))
    return matches


def only_match(typed: str, matches: Sequence[str], place: object) -> str | None:
    if len(matches) > 1:
        raise InputError(f"{place}: {typed} could be any of {shown(matches)}. Say which.")
    return matches[0] if matches else None


def _closest(typed: str, files: list[str], length: int) -> list[str]:
    """Prefer files whose whole path matches. Exact spelling decides only between equal keys."""
    files = [file for file in files if file.lstrip("/").count("/") < length] or files
    if len(files) < 2 or len(set(map(_key, files))) > 1:
        return files
    parts = typed.split("/")[::-1]
    alike = [sum(map(str.__eq__, parts, file.split("/")[::-1])) for file in files]
    return [file for file, count in zip(files, alike, strict=True) if count == max(alike)]


def _key(path: str) -> Parts:
    *folders, name = unicodedata.normalize("NFC", path).casefold().lstrip("/").split("/")
    return *map(folder_key, folders), name.replace(".jpeg", ".jpg")


def _files_in(root: Path, folders: Collection[str]) -> set[str]:
    there = [at for at in folders if os.path.isdir(root / at)]  # noqa: PTH112 (never raises)
    return {str(Path(at, f.name)) for at in there for f in (root / at).glob("*") if f.is_file()}
