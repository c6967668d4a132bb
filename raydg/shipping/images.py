"""The images that a model is given."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from raydg.data.layouts.listing import list_data
from raydg.data.layouts.samples import SPLIT_WORDS, FileReader, ImageReader, Sample, only_labelled
from raydg.data.layouts.walk import Parts, Tree, walk
from raydg.errors import InputError
from raydg.spec.data import DataSpec
from raydg.spec.names import name_key
from raydg.wording import printable


def image_files(paths: Iterable[Path]) -> list[Path]:
    """In the order given, and within a folder by name, at any depth."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{printable(str(path))} does not exist.")
        if not path.is_dir():
            files.append(path)
        elif images := walk(path).images:
            found = ((*folder, name) for folder, names in images.items() for name in names)
            files += [path.joinpath(*parts) for parts in sorted(found)]
        else:
            raise InputError(f"{printable(str(path))} holds no images.")
    return files


def labelled_images(data: DataSpec, classes: Sequence[str]) -> tuple[list[Sample], ImageReader]:
    """Any layout that a search takes, or class folders, which are then one domain."""
    if (root := Path(data.root)).is_dir() and _has_class_folders(tree := walk(root), classes):
        return only_labelled(_read_class_folders(tree), data.unlabelled)[0], FileReader(root)
    listing = list_data(data)
    return listing.samples, listing.reader


def _from_class_down(folder: Parts) -> Parts:
    return folder[1:] if len(folder) > 1 and name_key(folder[0]) in SPLIT_WORDS else folder


def _has_class_folders(tree: Tree, classes: Sequence[str]) -> bool:
    """Whether the top folders are classes, not domains. The model's names tell."""
    if tree.tables_ending(".parquet", "metadata.jsonl", "metadata.csv"):
        return False
    known, images_by_level = {name_key(name) for name in classes}, Counter[int]()
    folders = {folder: _from_class_down(folder) for folder in tree.images}
    for folder, parts in folders.items():
        for level, part in enumerate(parts):
            images_by_level[level] += len(tree.images[folder]) * (name_key(part) in known)
    at_top = images_by_level.pop(0, 0)
    deepest = max(map(len, folders.values()), default=0)
    return deepest == 1 or at_top > max(images_by_level.values(), default=at_top)


def _read_class_folders(tree: Tree) -> list[Sample]:
    return [
        Sample(tree.root.name, (*_from_class_down(folder), "")[0], "/".join((*folder, name)))
        for folder, names in tree.images.items()
        for name in names
    ]
