"""Split lists: one `path label` line per image. They choose the split; folders give the class."""

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from raydg.data.layouts.list_files import ListFile
from raydg.data.layouts.locate import folder_key, match_ends, the_one
from raydg.data.layouts.samples import Sample, Split, shown
from raydg.data.layouts.walk import Parts
from raydg.errors import InputError
from raydg.spec.limits import MAX_LIST_BYTES
from raydg.spec.names import name_key
from raydg.spec.text import read_with_code_page

log = logging.getLogger(__name__)
_LABEL = re.compile(r"""["']?(-1|\d{1,9})(?:\.0+)?["']?""", re.ASCII)
_GAP = " \t,;\N{NO-BREAK SPACE}"
_HEADER = re.compile(r"\W*(path|image|file)\w*\W+(label|class)\w*\W*", re.IGNORECASE)


class Line(NamedTuple):
    """One image of a split list."""

    number: int
    parts: Parts
    label: int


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


_Entry = tuple[ListFile, Line, Sample]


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
    if not (lines := list(parse_list(text, str(source.path)))):
        raise InputError(f"{source.path} lists no images. Fill it or remove it.")
    typed, by_path = ["/".join(line.parts) for line in lines], {s.path: s for s in samples}
    by_class = {folder_key(sample.label): sample for sample in samples}
    for line, path, own in zip(lines, typed, match_ends(typed, by_path, code_page), strict=True):
        place, (*above, label, name) = f"{source.path}, line {line.number}", line.parts
        named = domains.intersection(map(folder_key, above))
        if named and folder_key(source.domain) not in named:
            raise InputError(f"{place}: {path} is not in the domain {source.domain!r}.")
        if file := the_one(path, own, place):
            yield source, line, by_path[file]
        elif other := by_class.get(folder_key(label)):
            # A missing file is an unreadable image: the user chooses between stopping and skipping.
            home = posixpath.dirname(other.path)
            is_only_home = home.endswith(other.label) and not other.split
            yield source, line, other._replace(path=f"{home}/{name}" if is_only_home else path)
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
        if name_key(owner := owners.setdefault(line.label, sample.label)) != name_key(sample.label):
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
