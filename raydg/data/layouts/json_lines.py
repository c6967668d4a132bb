"""A manifest with one JSON object per line, as Hugging Face's `metadata.jsonl`."""

import json
import re
from collections.abc import Iterator

from raydg.data.layouts.columns import Named, require_columns
from raydg.errors import InputError

# JSON can spell these, though they are neither letters nor the bytes of a file's name.
_HALF_LETTERS = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def json_records(text: str, source: str, named: Named) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number and cells."""
    lines = enumerate(text.split("\n"), 1)
    rows = {n: _row(line, f"{source}, line {n}") for n, line in lines if line.strip()}
    header = list(dict.fromkeys(key for row in rows.values() for key in row))
    keys = require_columns(header, named, source) if rows else {}
    for number, row in rows.items():
        place = f"{source}, line {number}"
        yield number, {role: _cell(row.get(key), role, place) for role, key in keys.items()}


def _row(line: str, place: str) -> dict[str, object]:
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


def _cell(value: object, role: str, place: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{place}: the {role} must be one value, not {str(value)[:200]}.")
    return "" if value is None else _HALF_LETTERS.sub("\ufffd", str(value).strip())
