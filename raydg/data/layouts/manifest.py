"""A manifest: a CSV or JSON Lines table of `path, domain, label` and, optionally, `split`.

A path is absolute or relative to the manifest, and a label is a class's name. `split` is `train`,
`val` or `test`, for all rows of a domain or for none; WILDS's `id_val` and `id_test` count as the
last two. Any separator, a title above the header, and empty or repeated rows are fine. Hugging
Face's `metadata.jsonl` or `metadata.csv` is found in the root, or in each split's folder.
"""

import csv
import io
import json
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from raydg.data.layouts.columns import Headings, missing_columns, require_columns, row_sample
from raydg.data.layouts.folders import PLAIN_FOLDERS
from raydg.data.layouts.locate import locate
from raydg.data.layouts.samples import SPLIT_WORDS, FileReader, Found, Sample
from raydg.data.layouts.walk import Parts, Tree
from raydg.errors import InputError
from raydg.spec.labels import marks_no_label
from raydg.spec.limits import MAX_LIST_BYTES
from raydg.spec.names import name_key
from raydg.spec.text import read_with_code_page

log = logging.getLogger(__name__)
_Records = Iterator[tuple[int, dict[str, str]]]
"""A record is a row's line number, and its cells by role."""
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_METADATA_NAMES = ("metadata.jsonl", "metadata.csv")
_HEADER_WITHIN = 30
_WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0+")
# JSON can spell these surrogates, though they are neither letters nor the bytes of a file's name.
_LONE_SURROGATES = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def read_manifest(path: Path, named: Headings) -> Found:
    text, code_page = read_with_code_page(path, MAX_LIST_BYTES)
    located = locate(path, path.parent, parse_manifest(text, str(path), named), code_page)
    layout = "JSON Lines" if path.suffix.lower() in _JSON_SUFFIXES else "CSV"
    return Found(path.stem, f"{layout} manifest", located, FileReader(path.parent))


def find_metadata(tree: Tree, named: Headings) -> list[Parts]:
    """The manifests of a Hugging Face image folder, which has one in all or one per split.

    They are ignored if the folders can be domains and classes, unless the spec names columns.
    """
    files = [parts for parts in tree.tables if parts[-1].lower() in _METADATA_NAMES]
    plain = {*SPLIT_WORDS, *PLAIN_FOLDERS}
    if files and not named and any(len({*map(name_key, f)} - plain) > 1 for f in tree.images):
        log.info("%s is not read. To use it, name it as the root.", tree.root.joinpath(*files[0]))
        return []
    return files


def read_image_folder(tree: Tree, files: list[Parts], named: Headings) -> Found:
    samples = []
    for *folder, name in files:
        found = read_manifest(tree.root.joinpath(*folder, name), named)
        split = SPLIT_WORDS.get(name_key(folder[-1])) if folder else None
        for sample in found.samples:
            from_root = posixpath.normpath(posixpath.join(*folder, sample.path))
            samples.append(sample._replace(path=from_root, split=sample.split or split))
    path, count = Counter(sample.path for sample in samples).most_common(1)[0]
    if count > 1:
        raise InputError(f"{tree.root} has several metadata files that list {path}. Name one.")
    return Found(tree.root.name, found.layout, samples, FileReader(tree.root))


def parse_manifest(text: str, source: str, named: Headings) -> list[Sample]:
    records = _json_records if source.lower().endswith(_JSON_SUFFIXES) else _csv_records
    first_seen: dict[str, tuple[int, Sample]] = {}
    has_split: dict[str, bool] = {}
    for line, cells in records(text, source, named):
        place = f"{source}, line {line}"
        names = {role: _name(cells[role]) for role in ("domain", "label")}
        sample = row_sample(cells | names, place)
        split = bool(sample.split)
        if not marks_no_label(sample.label) and has_split.setdefault(sample.domain, split) != split:
            raise InputError(
                f"{place}: some rows of {sample.domain!r} have a split and some have none. "
                "Fill in all of them or none."
            )
        first_line, first = first_seen.setdefault(sample.path, (line, sample))
        if first != sample:
            raise InputError(
                f"{place}: {sample.path} has another domain, label or split on line {first_line}."
            )
    if not first_seen:
        raise InputError(f"{source} lists no images.")
    return [sample for _, sample in first_seen.values()]


def _name(cell: str) -> str:
    """Spreadsheets and pandas write the label 3 as `3.0`, and pasting brings odd spaces."""
    name = cell.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")
    whole = _WHOLE_DECIMAL.fullmatch(name)
    return whole[1] if whole else name


def _csv_records(text: str, source: str, named: Headings) -> _Records:
    """Titles, comments, empty rows and repeated headers are skipped."""
    delimiter, header_line, header = _find_header(text, named)
    columns = require_columns(header, named, f"{source}, line {header_line}")
    body = io.StringIO(f"{text}\n".split("\n", header_line)[-1])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    try:
        for typed in reader:
            line, row = header_line + reader.line_num, [cell.strip() for cell in typed]
            filled = [cell for cell in row if cell]
            if not filled or row == header or (len(filled) == 1 and filled[0].startswith("#")):
                continue
            if any(row[len(header) :]):
                raise InputError(
                    f"{source}, line {line}: more cells than the header has. "
                    f"Put a value that holds {delimiter!r} in double quotes."
                )
            row += [""] * (len(header) - len(row))
            yield line, {role: row[header.index(name)] for role, name in columns.items()}
    except csv.Error as error:
        raise InputError(f"{source}, line {header_line + reader.line_num}: {error}.") from None


def _find_header(text: str, named: Headings) -> tuple[str, int, list[str]]:
    """The delimiter, number and cells of the early line that names the most columns."""
    tried = []
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            cells = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            tried.append((delimiter, number, [cell.strip() for cell in next(cells, [])]))
    return min(tried, key=lambda one: (len(missing_columns(one[2], named)), len(one[2]) < 2))


def _json_records(text: str, source: str, named: Headings) -> _Records:
    lines = enumerate(text.split("\n"), 1)
    rows = {n: _json_object(line, f"{source}, line {n}") for n, line in lines if line.strip()}
    header = list(dict.fromkeys(key for row in rows.values() for key in row))
    keys = require_columns(header, named, source) if rows else {}
    for number, row in rows.items():
        place = f"{source}, line {number}"
        yield number, {role: _json_cell(row.get(key), role, place) for role, key in keys.items()}


def _json_object(line: str, place: str) -> dict[str, object]:
    try:
        row = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(
            f"{place}: expected one JSON object per line, as in "
            f'{{"file_name": "1.jpg", "domain": "photo", "label": "dog"}}, not {line[:200]!r}.'
        )
    return row


def _json_cell(value: object, role: str, place: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{place}: the {role} must be one value, not {str(value)[:200]}.")
    return "" if value is None else _LONE_SURROGATES.sub("\ufffd", str(value).strip())
