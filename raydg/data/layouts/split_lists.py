"""Split lists, with one `path label` line per image. They choose the split, not the class.

Lists lie anywhere below the root, named as `photo_train.txt`, `train_photo.txt`, `photo/train.txt`
or `train/photo.txt`. Labels may start at 0 or 1, but must pair off with a domain's class folders.
PACS's `test` list is the whole domain, so it yields to the other two. Where there is a training
list and another, images in no list are left out.
"""

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from raydg.data.layouts.image_files import IMAGE_SUFFIXES, first_bytes
from raydg.data.layouts.locate import folder_key, match_ends, only_match
from raydg.data.layouts.samples import SPLIT_WORDS, Sample, Split, shown
from raydg.data.layouts.walk import Parts, Tree
from raydg.errors import InputError
from raydg.spec.limits import MAX_LIST_BYTES
from raydg.spec.names import name_key
from raydg.spec.text import read_with_code_page

log = logging.getLogger(__name__)
_ENDINGS: dict[str, Split | None] = {"": None, "all": None, "full": None, **SPLIT_WORDS}
_LIST_LINE = re.compile(rf"[/\\].*\.({'|'.join(IMAGE_SUFFIXES)})\W+\d".encode(), re.IGNORECASE)
_LABEL = re.compile(r"""["']?(-1|\d{1,9})(?:\.0+)?["']?""", re.ASCII)
_GAP = " \t,;\N{NO-BREAK SPACE}"
_HEADER = re.compile(r"\W*(path|image|file)\w*\W+(label|class)\w*\W*", re.IGNORECASE)


class ListFile(NamedTuple):
    """A split list, with the domain and split that its name gives."""

    path: Path
    domain: str
    split: Split | None


class Line(NamedTuple):
    """One image of a split list."""

    number: int
    parts: Parts
    label: int


_Entry = tuple[ListFile, Line, Sample]


def find_lists(tree: Tree, wrapper: Parts, domains: Sequence[str]) -> list[ListFile]:
    """The text files that are split lists, judged by their names and their folders' names."""
    home = tree.root.joinpath(*wrapper)
    # Text files among a class's images are captions.
    tables = [p for p in tree.tables if len(p) <= len(wrapper) + 2 or p[:-1] not in tree.images]
    files = [tree.root.joinpath(*parts) for parts in tables]
    listing = [file for file in files if _holds_paths_and_labels(file)]
    beside = [f for f in files if not any(f.is_relative_to(home / domain) for domain in domains)]
    lists: list[ListFile] = []
    for domain in domains:
        # A loose `photo.txt` may be a note. Lists of several folds are ambiguous, so none is used.
        named = [one for one in _named(beside, domain) if one.split or one.path.parent != home]
        placed = list(_placed(listing, tree.root, domain))
        lists += named or (placed if 1 < len({one.split for one in placed}) == len(placed) else [])
    likely = {
        *listing,
        *(f for f in files if SPLIT_WORDS.keys() & re.split("[^a-z]+", f.stem.lower())),
    }
    if not lists:
        likely |= {one.path for d in domains for one in _named([*tree.root.glob("../splits/*")], d)}
    unused = sorted(str(file.relative_to(tree.root)) for file in likely - {o.path for o in lists})
    if unused:
        log.warning(
            "These look like split lists, and are not used: %s. raydg reads one list of `path "
            "label` lines per domain and split, below the root, named as DOMAIN_train.txt or "
            "DOMAIN/train.txt.",
            shown(unused),
        )
    return lists


def _named(files: list[Path], domain: str) -> Iterator[ListFile]:
    """Find lists named `photo_train.txt`, `train/photo.txt` or, for a whole domain, `photo.txt`."""
    splits = {name_key(f"{domain}{ending}"): split for ending, split in _ENDINGS.items()}
    for file in files:
        stem = name_key(file.stem) if name_key(file.stem) in splits else _stem(file)
        if file.suffix.lower() == ".txt" and stem in splits:
            yield ListFile(
                file, domain, splits[stem] or SPLIT_WORDS.get(name_key(file.parent.name))
            )


def _placed(files: list[Path], root: Path, domain: str) -> Iterator[ListFile]:
    """Find lists named `text/photo/train.txt` or `train_photo.txt`."""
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


def parse_list(text: str, source: str) -> Iterator[Line]:
    for number, typed in enumerate(text.split("\n"), 1):
        line = typed.strip(_GAP).strip()
        if not line or line.startswith("#") or _HEADER.fullmatch(line):
            continue
        cut = max(map(line.rfind, _GAP))
        path, label = line[: max(cut, 0)].strip(_GAP), _LABEL.fullmatch(line[cut + 1 :])
        if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
            path = path[1:-1]
        parts = tuple(part for part in re.split(r"[/\\]", path) if part not in ("", "."))
        if not label or len(parts) < 2:
            raise InputError(
                f"{source}, line {number}: expected a path and a whole-number label, "
                f"as in `photo/dog/1.jpg 0`, not {line[:200]!r}."
            )
        yield Line(number, parts, int(label[1]))


def apply_lists(lists: list[ListFile], samples: list[Sample]) -> list[Sample]:
    by_domain = defaultdict(list)
    for sample in samples:
        by_domain[sample.label and sample.domain].append(sample)
    domains = Counter(map(name_key, by_domain))
    for domain in dict.fromkeys(one.domain for one in lists):
        if domains[name_key(domain)] > 1:
            raise InputError(f"Lists cannot tell {domain!r} from a domain of like name. Rename it.")
        own = [one for one in lists if one.domain == domain]
        entries = [entry for one in own for entry in _entries(one, by_domain[domain], {*domains})]
        _check_labels([entry for entry in entries if entry[1].label >= 0])
        unlabelled = {sample.path for _, line, sample in entries if line.label < 0}
        by_domain[domain] = [
            sample._replace(label="") if sample.path in unlabelled else sample
            for sample in _with_splits(by_domain[domain], own, entries)
        ]
    return [sample for own in by_domain.values() for sample in own]


def _entries(source: ListFile, samples: list[Sample], domains: set[str]) -> Iterator[_Entry]:
    text, code_page = read_with_code_page(source.path, MAX_LIST_BYTES)
    lines = list(parse_list(text, str(source.path)))
    if not lines:
        raise InputError(f"{source.path} lists no images. Fill it or remove it.")
    typed, by_path = ["/".join(line.parts) for line in lines], {s.path: s for s in samples}
    by_class = {folder_key(sample.label): sample for sample in samples}
    for line, path, own in zip(lines, typed, match_ends(typed, by_path, code_page), strict=True):
        place, (*above, label, name) = f"{source.path}, line {line.number}", line.parts
        named = domains.intersection(map(folder_key, above))
        if named and folder_key(source.domain) not in named:
            raise InputError(f"{place}: {path} is not in the domain {source.domain!r}.")
        file, classmate = only_match(path, own, place), by_class.get(folder_key(label))
        if file:
            yield source, line, by_path[file]
        elif classmate:
            # A missing file is an unreadable image: the user chooses between stopping and skipping.
            home = posixpath.dirname(classmate.path)
            is_only_home = home.endswith(classmate.label) and not classmate.split
            yield source, line, classmate._replace(path=f"{home}/{name}" if is_only_home else path)
        elif line.label >= 0:
            raise InputError(f"{place}: {source.domain} has no images of the class {label!r}.")


def _check_labels(entries: list[_Entry]) -> None:
    """Labels may start anywhere and come in any order, but must pair off with the folders."""
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for _, line, sample in entries:
        votes[sample.label][line.label] += 1
    usual = {name: counts.most_common(1)[0][0] for name, counts in votes.items()}
    owners: dict[int, str] = {}
    for source, line, sample in entries:
        start = f"{source.path}, line {line.number}: {sample.path} has the label {line.label}"
        if line.label != usual[sample.label]:
            raise InputError(f"{start}, but others in its folder have {usual[sample.label]}.")
        owner = owners.setdefault(line.label, sample.label)
        if name_key(owner) != name_key(sample.label):
            raise InputError(f"{start}, which is also that of the folder {owner!r}.")


def _with_splits(
    samples: list[Sample], lists: list[ListFile], entries: list[_Entry]
) -> list[Sample]:
    listed: dict[Sample, Split | None] = {}
    for source, line, sample in entries:
        earlier = listed.get(sample)
        if {earlier, source.split} == {"train", "val"}:
            raise InputError(
                f"{source.path}, line {line.number}: {sample.path} is listed both for training "
                "and for validation."
            )
        # PACS's `test` list is the whole domain, so it yields to the other two.
        listed[sample] = earlier if earlier in ("train", "val") else source.split or earlier
    unlisted = [sample for sample in samples if sample not in listed]
    splits = {one.split for one in lists}
    if "train" in splits and len(splits) > 1:
        if unlisted:
            log.warning("Left out, for being in no list: %s.", shown([s.path for s in unlisted]))
        return [sample._replace(split=split or "test") for sample, split in listed.items()]
    if "val" in splits:
        return [s._replace(split=listed.get(s) or "train") for s in [*listed, *unlisted]]
    return [*listed, *unlisted]
