"""A table with the columns `path, domain, label` and, if it has one, `split`."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from raydg.data.layouts.columns import USUAL, Named, missing_columns, require_columns, row_sample
from raydg.data.layouts.json_lines import json_records
from raydg.data.layouts.locate import locate
from raydg.data.layouts.samples import FileReader, Found, Sample
from raydg.errors import InputError
from raydg.spec.labels import marks_no_label
from raydg.spec.limits import MAX_LIST_BYTES
from raydg.spec.text import read_with_code_page

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_HEADER_WITHIN = 30
_WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0+")


def read_manifest(path: Path, named: Named = USUAL) -> Found:
    text, code_page = read_with_code_page(path, MAX_LIST_BYTES)
    located = locate(path, path.parent, parse_manifest(text, str(path), named), code_page)
    layout = "JSON Lines" if path.suffix.lower() in JSON_SUFFIXES else "CSV"
    return Found(path.stem, f"{layout} manifest", located, FileReader(path.parent))


def parse_manifest(text: str, source: str, named: Named = USUAL) -> list[Sample]:
    records = json_records if source.lower().endswith(JSON_SUFFIXES) else _csv_records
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
    return whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(name)) else name


def _csv_records(text: str, source: str, named: Named) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. Titles, notes, empty rows and repeated headers pass."""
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


def _find_header(text: str, named: Named) -> tuple[str, int, list[str]]:
    """The delimiter and the early line that together give the most of the columns' names."""
    tried = []
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            cells = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            tried.append((delimiter, number, [cell.strip() for cell in next(cells, [])]))
    return min(tried, key=lambda one: (len(missing_columns(one[2], named)), len(one[2]) < 2))
