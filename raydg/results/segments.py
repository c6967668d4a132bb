"""A table kept as a folder of Parquet files, its segments. A write replaces exactly one of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.schema import ALWAYS_STORED, COMBINATION_KEY, RUN_KEY, TRIAL_KEY, Row
from raydg.wording import one_line, printable

SEGMENT_ROWS = 200
_SEGMENT_NAME = re.compile(r"part-[0-9]{5}\.parquet")
KEYS = {
    "runs": RUN_KEY,
    "trials": TRIAL_KEY,
    "curves": RUN_KEY,
    "confusions": RUN_KEY,
    "combinations": COMBINATION_KEY,
    "attempts": [*RUN_KEY, "finished_at"],
}
"""Each table, with the columns that tell its rows apart."""
RESTORE = "Copy it again from the original folder, or let the sync finish"
_IF_REMOVED = {
    "runs": "the search will repeat its runs",
    "trials": "docs/result-format.md shows how to make trials/ again from the runs",
    "combinations": "the search will combine the runs again",
}


def segment_path(table: str, number: int) -> str:
    return f"{table}/part-{number:05d}.parquet"


def has_tables(folder: Folder) -> bool:
    return any(folder.exists(segment_path(table, 0)) for table in KEYS)


def read_segments(
    folder: Folder, table: str, schema: pa.Schema, columns: Sequence[str] | None = None
) -> dict[str, pa.Table]:
    """Each segment by its path. A column that a segment predates is null there."""
    wanted = pa.schema([schema.field(name) for name in columns or schema.names])
    files = _files(folder, table, schema)
    segments = {path: _read_as(wanted, file, folder, path) for path, file in files}
    if segments and table in KEYS and set(KEYS[table]) <= set(wanted.names):
        _refuse_repeats(folder, segments, KEYS[table])
    return segments


def _refuse_repeats(folder: Folder, segments: dict[str, pa.Table], key: list[str]) -> None:
    rows = pa.concat_tables(segments.values()).select(key).combine_chunks()
    if len(rows.group_by(key, use_threads=False).aggregate([])) == len(rows):
        return
    seen: dict[tuple[object, ...], str] = {}
    for path, segment in segments.items():
        for row in zip(*segment.select(key).to_pydict().values(), strict=True):
            if row in seen:
                raise InputError(
                    f"{folder}/{path} repeats a row of {seen[row]}. Remove whichever is a copy. If "
                    "that replaced another file, copy that again from the original folder."
                )
            seen[row] = path


def _files(folder: Folder, table: str, schema: pa.Schema) -> Iterator[tuple[str, pq.ParquetFile]]:
    try:
        names = [name for name in folder.names(table) if name.endswith(".parquet")]
    except OSError as error:
        raise InputError(f"Cannot read {folder}/{table}: {error}") from None
    for name in names:
        path = f"{table}/{name}"
        if not _SEGMENT_NAME.fullmatch(name):  # It may hold rows that no other file has.
            shown = printable(path)
            raise InputError(
                f"{folder}/{shown} is not a file that raydg named, and may be a conflicted copy. "
                "Move it out of the folder, or in place of the file that it is a newer copy of."
            )
        with naming_if_damaged(folder, path):
            content = pa.BufferReader(folder.read(path))
            file = pq.ParquetFile(content, page_checksum_verification=True)
            for column in ALWAYS_STORED.intersection(schema.names) - set(file.schema_arrow.names):
                raise ValueError(f"it has no column {column!r}")
        yield path, file


def _read_as(schema: pa.Schema, file: pq.ParquetFile, folder: Folder, path: str) -> pa.Table:
    with naming_if_damaged(folder, path):
        # A segment is too small to gain from threads.
        stored, rows = file.read(schema.names, use_threads=False), file.metadata.num_rows
        found = dict(zip(stored.column_names, stored.columns, strict=True))
        return pa.table([found.get(name, pa.nulls(rows)) for name in schema.names], schema=schema)


@contextmanager
def naming_if_damaged(folder: Folder, path: str) -> Iterator[None]:
    """Turn an error in reading this segment into one that names it and the remedy."""
    try:
        yield
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        loss = _IF_REMOVED.get(path.partition("/")[0], "only its own rows are lost")
        raise InputError(
            f"{folder}/{path} is damaged or not raydg's: {one_line(error).strip(' .')}. "
            f"{RESTORE}. If no good copy is left, remove it: {loss}."
        ) from None


def read_table(
    folder: Folder, table: str, schema: pa.Schema, columns: Sequence[str] | None = None
) -> pa.Table:
    segments = list(read_segments(folder, table, schema, columns).values())
    return pa.concat_tables(segments or [schema.empty_table().select(columns or schema.names)])


def as_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())


class SegmentWriter:
    """Adds rows to a table, or replaces the row with the same key.

    It keeps the table in memory, and rewrites one segment for each row.
    """

    def __init__(self, folder: Folder, table: str, schema: pa.Schema, key: Sequence[str]) -> None:
        files = dict(_files(folder, table, schema))
        # Columns that a later release added are kept.
        stored = {field.name: field for file in files.values() for field in file.schema_arrow}
        schema = pa.schema(
            [*schema, *(stored[name] for name in stored if name not in schema.names)]
        )
        self._folder, self._table, self._schema, self._key = folder, table, schema, key
        self._segments = {
            path: _read_as(schema, file, folder, path) for path, file in files.items()
        }
        self._lacking_columns = [
            p for p, file in files.items() if file.schema_arrow.names != schema.names
        ]
        self._places = {
            tuple(row.values()): (path, position)
            for path, segment in self._segments.items()
            for position, row in enumerate(segment.select(key).to_pylist())
        }
        if not self._segments:
            # pandas cannot read a folder with no file in it.
            self._write(self._open_segment(), schema.empty_table())

    def get(self, row: Row) -> Row | None:
        """The stored row with the key of `row`."""
        key = self._key_of(row)
        if key not in self._places:
            return None
        path, position = self._places[key]
        return dict(self._segments[path].slice(position, 1).to_pylist()[0])

    def put(self, row: Row) -> None:
        # pandas takes a folder's columns from its first file, so all files must have them all.
        while self._lacking_columns:
            path = self._lacking_columns.pop()
            self._write(path, self._segments[path])
        key = self._key_of(row)
        path, position = self._places.get(key) or (self._open_segment(), None)
        old = self._segments.get(path, self._schema.empty_table())
        position = len(old) if position is None else position
        new = pa.Table.from_pylist([row], schema=self._schema)
        parts = [old.slice(0, position), new, old.slice(min(position + 1, len(old)))]
        self._write(path, pa.concat_tables(parts).combine_chunks())
        self._places[key] = (path, position)

    def _key_of(self, row: Row) -> tuple[object, ...]:
        return tuple(row[name] for name in self._key)

    def _open_segment(self) -> str:
        """A segment with room. Where a store limits the writes to a file, several take turns."""
        for path, segment in self._segments.items():
            if len(segment) < SEGMENT_ROWS and not self._folder.wait_for(path):
                return path
        paths = (segment_path(self._table, number) for number in count())
        return next(path for path in paths if path not in self._segments)

    def _write(self, path: str, segment: pa.Table) -> None:
        self._folder.write(path, as_parquet(segment))
        self._segments[path] = segment
