"""Which text files below a root are split lists, and of which domain and split."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from raydg.data.layouts.image_files import IMAGE_SUFFIXES, first_bytes
from raydg.data.layouts.samples import SPLIT_WORDS, Split, shown
from raydg.data.layouts.walk import Parts, Tree
from raydg.spec.names import name_key

log = logging.getLogger(__name__)
_ENDINGS: dict[str, Split | None] = {"": None, "all": None, "full": None, **SPLIT_WORDS}
_LIST_LINE = re.compile(rf"[/\\].*\.({'|'.join(IMAGE_SUFFIXES)})\W+\d".encode(), re.IGNORECASE)


class ListFile(NamedTuple):
    """A split list, with the domain and split that its name gives."""

    path: Path
    domain: str
    split: Split | None


def find_lists(tree: Tree, wrapper: Parts, domains: Sequence[str]) -> list[ListFile]:
    """Files named after a domain, or after a split in a folder that is named after a domain."""
    home = tree.root.joinpath(*wrapper)
    # Text files among a class's images are captions.
    tables = [p for p in tree.tables if len(p) <= len(wrapper) + 2 or p[:-1] not in tree.images]
    files = [tree.root.joinpath(*parts) for parts in tables]
    listing = [file for file in files if _holds_paths_and_labels(file)]
    beside = [f for f in files if not any(f.is_relative_to(home / domain) for domain in domains)]
    lists: list[ListFile] = []
    for domain in domains:
        # A loose `photo.txt` may well be a note, and of several folds' lists none comes first.
        named = [one for one in _named(beside, domain) if one.split or one.path.parent != home]
        placed = list(_placed(listing, tree.root, domain))
        lists += named or (placed if 1 < len({one.split for one in placed}) == len(placed) else [])
    likely = {
        *listing,
        *(f for f in files if SPLIT_WORDS.keys() & re.split("[^a-z]+", f.stem.lower())),
    }
    if not lists:
        likely |= {one.path for d in domains for one in _named([*tree.root.glob("../splits/*")], d)}
    if unused := sorted(str(f.relative_to(tree.root)) for f in likely - {o.path for o in lists}):
        log.warning(
            "These look like split lists, and are not used: %s. raydg reads one list of `path "
            "label` lines per domain and split, below the root, named as DOMAIN_train.txt or "
            "DOMAIN/train.txt.",
            shown(unused),
        )
    return lists


def _named(files: list[Path], domain: str) -> Iterator[ListFile]:
    """`photo_train.txt`, `train/photo.txt` and, for the whole domain, `photo.txt`."""
    splits = {name_key(f"{domain}{ending}"): split for ending, split in _ENDINGS.items()}
    for file in files:
        stem = name_key(file.stem) if name_key(file.stem) in splits else _stem(file)
        if file.suffix.lower() == ".txt" and stem in splits:
            yield ListFile(
                file, domain, splits[stem] or SPLIT_WORDS.get(name_key(file.parent.name))
            )


def _placed(files: list[Path], root: Path, domain: str) -> Iterator[ListFile]:
    """`text/photo/train.txt` and `train_photo.txt`."""
    for file in files:
        stem, key = _stem(file), name_key(domain)
        words = [stem] if key in map(name_key, file.relative_to(root).parent.parts) else []
        words += {stem.removeprefix(key), stem.removesuffix(key)} - {stem}
        yield from [ListFile(file, domain, SPLIT_WORDS[w]) for w in words if w in SPLIT_WORDS][:1]


def _stem(file: Path) -> str:
    return re.sub("(kfold|list)$", "", name_key(file.stem))


def _holds_paths_and_labels(path: Path) -> bool:
    start = first_bytes(path).replace(b"\0", b"") if path.suffix.lower() == ".txt" else b""
    return bool(_LIST_LINE.search(start))
