"""Images sorted into `domain/class/` or `domain/split/class/`, inside any wrapping folders."""

import logging
from collections import Counter, defaultdict
from pathlib import Path

from raydg.data.layouts.list_files import find_lists
from raydg.data.layouts.lists import apply_lists
from raydg.data.layouts.samples import SPLIT_WORDS, FileReader, Found, Sample
from raydg.data.layouts.walk import Parts, Tree
from raydg.errors import InputError
from raydg.spec.names import name_key
from raydg.wording import some_of

log = logging.getLogger(__name__)
_EXPECTED = "Expected ROOT/<domain>/<class>/<image>, or a CSV manifest as the root."
_HOW = (
    " A domain is one camera, site or style, and a split is none. If all images are of one, "
    "move them into one such folder, and search with targets=none."
)
# Some copies of VLCS have a folder that repeats `train` and `crossval`.
_REPEATS = ("full", "all")
PLAIN_FOLDERS = ("images", "image", "imgs", "img", "data")


def read_folders(tree: Tree) -> Found:
    wrapper, between = _find_domains(tree, ())
    by_domain = {d: _read_domain(tree, d, (*wrapper, d, *inner)) for d, inner in between.items()}
    has_splits = any(samples[0].split for samples in by_domain.values())
    layout = "domain/split/class folders" if has_splits else "domain/class folders"
    if lists := find_lists(tree, wrapper, list(between)):
        by_domain = apply_lists(lists, by_domain, wrapper, between)
        layout += " with lists"
    samples = [sample for samples in by_domain.values() for sample in samples]
    return Found(tree.root.name, layout, samples, FileReader(tree.root))


def _below(tree: Tree, folder: Parts) -> dict[Parts, list[str]]:
    depth = len(folder)
    return {p[depth:]: names for p, names in tree.images.items() if p[:depth] == folder}


def _is_split(name: str) -> bool:
    return name_key(name) in SPLIT_WORDS or name_key(name) in _REPEATS


def _find_domains(tree: Tree, wrapper: Parts) -> tuple[Parts, dict[str, Parts]]:
    """The folder that holds the domains, and for each any folder between it and its classes.

    A domain is a folder whose images mostly lie one level down, not counting a split.
    """
    levels: dict[str, Counter[int]] = defaultdict(Counter)
    for parts, names in _below(tree, wrapper).items():
        if parts:
            split_level = len(parts) > 2 and _is_split(parts[-2])
            levels[parts[0]][len(parts) - 1 - split_level] += len(names)
    usual = {top: counts.most_common(1)[0][0] for top, counts in levels.items()}
    between = _folders_between(tree, wrapper, usual)
    domains = [top for top, level in usual.items() if level == 1 or top in between]
    deeper = [top for top, level in usual.items() if level > 1 and top not in between]
    here = tree.root.joinpath(*wrapper)
    if deeper and len(deeper) + len(domains) > 1:
        raise InputError(
            f"The images in {here / deeper[0]} lie too deep for it to be a domain. If {here} "
            f"holds several data sets, name one of them. {_EXPECTED}"
        )
    if not deeper and all(_is_split(domain) for domain in domains):
        found = f"{here} has no domain folders" if tree.images else f"{here} holds no images"
        manifests = [str(path) for path in tree.tables_ending(".csv", ".tsv", ".jsonl")]
        hint = f" Did you mean {manifests[0]!r}?" if manifests else _HOW if tree.images else ""
        raise InputError(f"{found}. {_EXPECTED}{hint}")
    if flat := [top for top, level in usual.items() if level == 0]:
        log.warning("Left out of %s, for having no class folders: %s.", here, some_of(flat))
    if deeper:
        return _find_domains(tree, (*wrapper, deeper[0]))
    return wrapper, {domain: between.get(domain, ()) for domain in _distinct(here, domains)}


def _folders_between(tree: Tree, wrapper: Parts, levels: dict[str, int]) -> dict[str, Parts]:
    """Office-31 has `amazon/images/bike/`, and unpacking leaves `clipart/clipart/bike/`."""
    if sum(level > 0 for level in levels.values()) < 2:  # A folder alone is a wrapper.
        return {}
    only = {}
    for top in (top for top, level in levels.items() if level == 2):
        if len(inner := {parts[0] for parts in _below(tree, (*wrapper, top)) if parts}) == 1:
            only[top] = inner.pop()
    uses = Counter(only.values())
    return {
        top: (name,)
        for top, name in only.items()
        if uses[name] > 1 or name_key(name) in (name_key(top), *PLAIN_FOLDERS)
    }


def _distinct(folder: Path, domains: list[str]) -> list[str]:
    """People link `Real_World` to `Real World` to suit another code base."""
    kept: dict[str, str] = {}
    for domain in sorted(domains, key=lambda name: (folder / name).is_symlink()):
        first = kept.setdefault(name_key(domain), domain)
        if not (folder / first).samefile(folder / domain):
            raise InputError(f"{folder} has two folders for one domain: {first!r} and {domain!r}.")
    return sorted(kept.values())


def _read_domain(tree: Tree, domain: str, folder: Parts) -> list[Sample]:
    images, here = _below(tree, folder), tree.root.joinpath(*folder)
    # A class can be called `train`; a split has class folders in it.
    tops = {parts[0] for parts in images if parts}
    splits = {parts[0] for parts in images if len(parts) > 1 and _is_split(parts[0])}
    if splits and (others := sorted(tops - splits)):
        raise InputError(
            f"{here} has the split folder {min(splits)!r} beside {some_of(others)}, so it is "
            "unclear which images to use. Keep either split folders or class folders."
        )
    repeats = {top for top in splits if name_key(top) in _REPEATS}
    if repeats == splits:
        repeats = set(sorted(repeats)[1:])
    for top in sorted(repeats):
        log.warning("%s is taken to repeat the other splits, and is left out.", here / top)
    samples, loose = [], []
    class_level = 1 if splits else 0
    for parts, names in images.items():
        prefix = "/".join((*folder, *parts))
        if len(parts) <= class_level:
            loose += [f"{prefix}/{name}" for name in names]
        elif parts[0] not in repeats:
            split = SPLIT_WORDS.get(name_key(parts[0])) if splits else None
            label = parts[class_level]
            samples += [Sample(domain, label, f"{prefix}/{name}", split) for name in names]
    if loose:
        log.warning("Left out, for lying in no class folder: %s.", some_of(loose))
    return samples
