"""The files below a folder, without what operating systems leave there."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from raydg.data.layouts.image_files import IMAGE_SUFFIXES, foreign_format, is_image
from raydg.data.layouts.samples import shown
from raydg.errors import InputError
from raydg.spec.limits import MAX_FOLDER_DEPTH

log = logging.getLogger(__name__)
Parts = tuple[str, ...]

_TABLE_SUFFIXES = {"txt", "csv", "tsv", "jsonl", "parquet"}
_NEVER_IMAGES = {"xml", "json", "db", "ini", "bak", "tmp", "part", "crdownload"}
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


@dataclass
class Tree:
    """The images and tables below a folder. Paths are relative to the root, and sorted."""

    root: Path
    images: dict[Parts, list[str]] = field(default_factory=dict)
    """The names of the images directly in each folder that has any."""
    tables: list[Parts] = field(default_factory=list)
    """Files that may be split lists, manifests or Parquet data."""
    others: list[Path] = field(default_factory=list)

    def tables_ending(self, *suffixes: str) -> list[Path]:
        return [self.root.joinpath(*p) for p in self.tables if p[-1].lower().endswith(suffixes)]


def walk(root: Path) -> Tree:
    tree = Tree(root)
    _visit(tree, (), frozenset())
    foreign = defaultdict(list)
    for file in tree.others:
        foreign[foreign_format(file)].append(str(file.relative_to(root)))
    for kind in filter(None, foreign):
        named = shown(foreign[kind])
        log.warning("Left out, since raydg does not read %s: %s. Convert them to PNG.", kind, named)
    return tree


def _visit(tree: Tree, parts: Parts, ancestors: frozenset[Path]) -> None:
    folder = tree.root.joinpath(*parts)
    real = folder.resolve()
    if real in ancestors:  # A link leads back to a folder above it.
        return
    if len(parts) > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder} lies over {MAX_FOLDER_DEPTH} folders below the data's root.")
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    for entry in entries:
        name = entry.name
        suffix = name.rpartition(".")[2].lower() if "." in name else ""
        if name.startswith(".") or name.casefold() in _LITTER:
            continue
        dangling = entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110 (never raises)
        if dangling and suffix not in IMAGE_SUFFIXES:
            log.warning("%s is a broken link, and is left out.", entry.path)
        elif not dangling and entry.is_dir():
            _visit(tree, (*parts, name), ancestors | {real})
        elif not dangling and not entry.is_file():
            continue
        elif suffix in _TABLE_SUFFIXES:
            tree.tables.append((*parts, name))
        elif suffix in IMAGE_SUFFIXES or (suffix not in _NEVER_IMAGES and is_image(folder / name)):
            tree.images.setdefault(parts, []).append(name)
        elif suffix not in _NEVER_IMAGES:
            tree.others.append(folder / name)
