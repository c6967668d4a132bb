"""Which column of a table holds what, and the sample that a row gives.

Columns may come in any order, and others are ignored. `file`, `filename` or `image` may stand for
`path`, `environment` for `domain`, and `class` or `category` for `label`. `data.columns` names any
other heading.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from raydg.data.layouts.samples import Sample, read_split
from raydg.errors import InputError
from raydg.spec.labels import marks_no_label
from raydg.spec.names import name_key

Headings = Mapping[str, str]
"""The headings that a spec gives, by role."""
REQUIRED = ("path", "domain", "label")
_NO_VALUE = re.compile(r"|#?N/A|n/a|<NA>|NULL|NaN|nan|#[A-Z/0]+[!?]")
# Where a table has several headings for one role, the one that comes first here is read.
_HEADINGS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imageid"),
    "domain": ("domain", "environment"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split",),
}


def _find_columns(header: Sequence[str], named: Headings) -> dict[str, str]:
    headings = {_key(name): name for name in header}
    taken, found = set(map(_key, named.values())), {}
    for role, usual in _HEADINGS.items():
        names = [_key(named[role])] if role in named else [n for n in usual if n not in taken]
        present = [headings[name] for name in names if name in headings]
        if present:
            found[role] = present[0]
    return found


def missing_columns(header: Sequence[str], named: Headings) -> list[str]:
    found = _find_columns(header, named)
    return [role for role in dict.fromkeys([*REQUIRED, *named]) if role not in found]


def require_columns(header: Sequence[str], named: Headings, source: object) -> dict[str, str]:
    """Return the heading of each role, and refuse a header that lacks or repeats one."""
    missing = missing_columns(header, named)
    if missing:
        headings = ", ".join(repr(name[:40]) for name in header[:20] if name)
        raise InputError(
            f"{source} has no column named {', '.join(named.get(role, role) for role in missing)}"
            f"{f', only {headings}' if headings else ''}. Say which to read with "
            f"{' and '.join(f'data.columns.{role}' for role in missing)}."
        )
    found = _find_columns(header, named)
    for heading in found.values():
        if list(map(_key, header)).count(_key(heading)) > 1:
            raise InputError(f"{source}: two columns are named {heading!r}.")
    return found


def row_sample(cells: Mapping[str, str], place: str) -> Sample:
    """Return the row's sample. A row with no label needs no domain and no split."""
    for cell in (cells[role] for role in REQUIRED):
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", cell):
            hint = " Is a quotation mark unclosed?" if "\n" in cell else ""
            raise InputError(f"{place}: {cell[:80]!r} holds a control character.{hint}")
    path = _plain_path(cells["path"])
    try:
        for role in ("path", "domain"):
            if _NO_VALUE.fullmatch(cells[role]):
                raise InputError(f"{place}: the {role} is missing (the cell is {cells[role]!r}).")
        return Sample(cells["domain"], cells["label"], path, read_split(cells.get("split"), place))
    except InputError:
        if _NO_VALUE.fullmatch(cells["path"]) or not marks_no_label(cells["label"]):
            raise
        return Sample(cells["domain"], "", path)


def _plain_path(typed: str) -> str:
    """An address on the web loses its query and its percent escapes, as a downloaded file does."""
    if re.match("(https?|file)://", typed):
        typed = unquote(typed.removeprefix("file://").partition("?")[0])
    return posixpath.normpath(posixpath.expanduser(typed.replace("\\", "/")))


def _key(heading: str) -> str:
    return name_key(heading.lstrip("# "))
