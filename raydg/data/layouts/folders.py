"""Images in `domain/class/` folders, with any split folder above or below the domain.

Split folders are `train`, `val` (or `valid`, `validation`, `crossval`, `dev`) and `test`. One named
`full` or `all` beside them is taken to repeat them, and is left out. Wrapping folders, such as
`PACS/kfold/`, are passed through, and so is the `images/` of Office-31. Links are followed. Hidden
files and files that are not images are ignored, and archives are not read.
"""

import logging
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from raydg.data.layouts.image_files import ARCHIVES, what_to_do_with
from raydg.data.layouts.samples import SPLIT_WORDS, FileReader, Found, Sample, shown
from raydg.data.layouts.split_lists import apply_lists, find_lists
from raydg.data.layouts.walk import Parts, Tree
from raydg.errors import InputError
from raydg.spec.labels import says_unlabelled
from raydg.spec.names import name_key, spelling_key

log = logging.getLogger(__name__)
_EXPECTED = "Expected ROOT/<domain>/<class>/<image>, or a CSV manifest as the root."
_HOW = (
    "A domain is one camera, site or style; a split is not a domain. If all images are of one "
    "domain, set data.one_domain=true, and search with targets=none."
)
# Some copies of VLCS have a folder that repeats `train` and `crossval`.
_REPEATS = ("full", "all")
PLAIN_FOLDERS = ("images", "image", "imgs", "img", "data")


class NoDomains(InputError):
    """A folder has images, but no level of folders above their classes."""


def read_one_domain(tree: Tree) -> Found:
    samples = _read_domain(tree, tree.root.name, ())
    return Found(tree.root.name, "class folders", samples, FileReader(tree.root))


def read_folders(tree: Tree) -> Found:
    wrapper, samples = _read_domains(tree, ())
    layout = "domain/split/class" if any(sample.split for sample in samples) else "domain/class"
    domains = list(dict.fromkeys(sample.domain for sample in samples if sample.label))
    lists = find_lists(tree, wrapper, domains)
    if lists:
        samples = apply_lists(lists, samples)
    unpacked = {name_key(part) for parts in tree.images for part in (tree.root.name, *parts)}
    for file in tree.others:
        packed = file.suffix.lower() in ARCHIVES and file.parent == tree.root.joinpath(*wrapper)
        if packed and name_key(file.name.split(".")[0]) not in unpacked:
            log.warning("Left out: %s", what_to_do_with(file))
    layout += " folders with lists" if lists else " folders"
    return Found(tree.root.name, layout, samples, FileReader(tree.root))


def _below(tree: Tree, folder: Parts) -> dict[Parts, list[str]]:
    depth = len(folder)
    return {p[depth:]: names for p, names in tree.images.items() if p[:depth] == folder}


def _is_split(name: str) -> bool:
    return name_key(name) in SPLIT_WORDS or name_key(name) in _REPEATS


def _read_domains(tree: Tree, wrapper: Parts) -> tuple[Parts, list[Sample]]:
    """The folder that holds the domains, and their samples. Loose images get an empty label.

    A domain is a folder whose images mostly lie one level down, not counting a split.
    """
    images, here = _below(tree, wrapper), tree.root.joinpath(*wrapper)
    levels: dict[str, Counter[int]] = defaultdict(Counter)
    for parts, names in images.items():
        if parts and not any(map(says_unlabelled, parts)):
            split_level = len(parts) > 2 and _is_split(parts[-2])
            levels[parts[0]][len(parts) - 1 - split_level] += len(names)
    usual = {top: counts.most_common(1)[0][0] for top, counts in levels.items()}
    only_splits = all(_is_split(top) for top, level in usual.items() if level)
    between = {} if only_splits else _folders_between(tree, wrapper, usual)
    domains = [top for top, level in usual.items() if level == 1 or top in between]
    deeper = [top for top, level in usual.items() if level > 1 and top not in between]
    if only_splits and deeper and len(deeper) + len(domains) > 1:
        domains, samples = [], []
        for top in _without_repeats(deeper):
            split = SPLIT_WORDS.get(name_key(top))
            samples += [s._replace(split=split) for s in _read_domains(tree, (*wrapper, top))[1]]
    elif deeper and len(deeper) + len(domains) > 1:
        raise InputError(
            f"The images in {here / deeper[0]} lie too deep for it to be a domain. If {here} "
            f"holds several data sets, name one of them. {_EXPECTED}"
        )
    elif deeper:
        wrapper, samples = _read_domains(tree, (*wrapper, deeper[0]))
    elif only_splits:
        raise (NoDomains if tree.images else InputError)(_no_domains(tree, here))
    else:
        homes = {d: (*wrapper, d, *between.get(d, ())) for d in _distinct(here, domains)}
        samples = [s for d, home in homes.items() for s in _read_domain(tree, d, home)]
    for parts, names in images.items():
        if parts and parts[0] not in domains + deeper:
            prefix = here.joinpath(*parts).relative_to(tree.root).as_posix()
            samples += [Sample(parts[0], "", f"{prefix}/{name}") for name in names]
    return wrapper, samples


def _no_domains(tree: Tree, here: Path) -> str:
    found = f"{here} has no domain folders" if tree.images else f"{here} holds no images"
    tables = tree.tables_ending(".csv", ".tsv", ".jsonl", ".parquet")
    hints = [f"Did you mean {str(tables[0])!r}?"] if tables else [_HOW] if tree.images else []
    hints += [*filter(None, map(what_to_do_with, tree.others))][:1]
    if tree.others and not hints:
        unread = shown([str(file.relative_to(tree.root)) for file in tree.others])
        hints = [f"raydg does not read {unread}. Save any images in such files as PNG."]
    return " ".join([f"{found}.", _EXPECTED, *hints])


def _folders_between(tree: Tree, wrapper: Parts, levels: dict[str, int]) -> dict[str, Parts]:
    """Find the extra folder in a domain such as `amazon/images/bike/` or `art/art/bike/`."""
    if sum(level > 0 for level in levels.values()) < 2:  # A single folder only wraps the domains.
        return {}
    only = {}
    for top in (top for top, level in levels.items() if level == 2):
        inner = {parts[0] for parts in _below(tree, (*wrapper, top)) if parts}
        if len(inner) == 1:
            only[top] = inner.pop()
    uses = Counter(only.values())
    return {
        top: (name,)
        for top, name in only.items()
        if uses[name] > 1 or name_key(name) in (name_key(top), *PLAIN_FOLDERS)
    }


def _distinct(folder: Path, domains: list[str]) -> list[str]:
    """Drop links to a domain of like name, as from `Real_World` to `Real World`."""
    kept: dict[tuple[str, Path], str] = {}
    for domain in sorted(domains, key=lambda name: (folder / name).is_symlink()):
        kept.setdefault((name_key(domain), (folder / domain).resolve()), domain)
    for _, (first, *others) in groupby(sorted(kept.values(), key=spelling_key), spelling_key):
        if others:
            raise InputError(f"{folder} has two folders for one domain: {first!r}, {others[0]!r}.")
    return sorted(kept.values())


def _without_repeats(splits: list[str]) -> list[str]:
    return [top for top in splits if name_key(top) not in _REPEATS] or splits[:1]


def _read_domain(tree: Tree, domain: str, folder: Parts) -> list[Sample]:
    images, here = _below(tree, folder), tree.root.joinpath(*folder)
    # A class can be called `train`; a split has class folders in it.
    splits = sorted({parts[0] for parts in images if len(parts) > 1 and _is_split(parts[0])})
    tops = {parts[0] for parts in images if parts}
    others = sorted(top for top in tops if not (_is_split(top) or says_unlabelled(top)))
    if splits and others:
        raise InputError(
            f"{here} has the split folder {splits[0]!r} beside {shown(others)}, so it is "
            "unclear which images to use. Keep either split folders or class folders."
        )
    kept, samples = _without_repeats(splits), []
    for parts, names in images.items():
        top, below = (*parts, "")[0], (*parts, "", "")[1]
        if top in kept or top not in splits:
            label = below if top in kept else "" if splits else top
            split = SPLIT_WORDS.get(name_key(top)) if splits else None
            samples += [Sample(domain, label, "/".join((*folder, *parts, n)), split) for n in names]
    return samples
