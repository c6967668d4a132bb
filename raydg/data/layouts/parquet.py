"""Parquet files with `image`, `domain` and `label` columns, on disk or on the Hugging Face Hub.

The root is one file, a folder of them, or `hf://OWNER/NAME[@REVISION][/FOLDER]`. `image` holds the
file's bytes, its path, or a struct of both. Numeric labels take their names from the Hub's
metadata, and splits from the files' names or a `split` column. `hf://flwrlabs/pacs` has no
validation split, so it gets a seeded one and not the official one. Downloads obey `HF_TOKEN`,
`HF_HOME`, `HF_ENDPOINT` and `HF_HUB_OFFLINE`.
"""

import glob
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from raydg.data.layouts.columns import Headings, require_columns, row_sample
from raydg.data.layouts.locate import locate
from raydg.data.layouts.samples import SPLIT_WORDS, FileReader, Found, Sample, Split, stamp_of
from raydg.errors import InputError, RaydgError, hub_refusal
from raydg.spec.names import name_key
from raydg.wording import some_of

_BATCH_ROWS = 32
_HUB_ROOT = re.compile(
    r"hf://(?:datasets/(?=[^/]+/[^/]))?(?P<owner>[^/@]+)/(?P<name>[^/@]+)"
    r"(?:@(?P<revision>refs/convert/parquet|[^/]+))?(?P<folder>(?:/[^/.][^/]*)*)/?"
)


def read_hub(root: str, named: Headings) -> Found:
    from huggingface_hub import snapshot_download  # This library is slow to import.

    asked = _HUB_ROOT.fullmatch(root)
    if not asked:
        raise InputError(f"{root} is not of the form hf://OWNER/NAME[@REVISION][/FOLDER].")
    folder = asked["folder"].lstrip("/")
    try:
        snapshot = snapshot_download(
            f"{asked['owner']}/{asked['name']}",
            repo_type="dataset",
            revision=asked["revision"],
            allow_patterns=str(Path(glob.escape(folder), "*.parquet")),
        )
    except Exception as error:  # The Hub's releases use different HTTP libraries and errors.
        refusal = hub_refusal(error, "data set")
        kind = InputError if refusal else RaydgError
        raise kind(f"Cannot download {root}. {refusal or error}") from None
    files = sorted(Path(snapshot, folder).rglob("*.parquet"))
    if not files:
        raise InputError(f"{root} has no Parquet files.")
    return read_parquet(asked["name"], Path(snapshot), files, named)


def read_parquet(name: str, root: Path, files: Sequence[Path], named: Headings) -> Found:
    folders = {
        file.parent.parent if _split_named(file.parent.name) else file.parent for file in files
    }
    if len(folders) > 1:
        names = some_of(sorted(str(folder.relative_to(root)) for folder in folders))
        raise InputError(f"{name} has Parquet files in {names}. Add one of these to the root.")
    _require_every_shard(files)
    for file in files:  # Every file is checked before any image is read.
        with _opened(file) as parquet:
            header = parquet.schema_arrow.names
        named = {"path": "image", **named} if "image" in header else named
        reader = _ParquetReader(files, require_columns(header, named, file)["path"])
    embedded, samples = any(reader.images()), list[Sample]()
    for file in files:
        with _opened(file) as parquet:
            samples += _list_file(parquet, file.relative_to(root), named, embedded)
    if not samples:
        raise InputError(f"The Parquet files of {name} have no rows.")
    if embedded:
        samples = [sample._replace(place=place) for place, sample in enumerate(samples)]
        return Found(name, "Parquet", samples, reader)
    samples = locate(files[0], root, samples)
    if not any(stamp_of(root / sample.path) for sample in samples):
        raise InputError(
            f"{name} holds no images' bytes, and {root} has none of its files, such as "
            f"{samples[0].path}. Put the images there, or name their column in data.columns.path."
        )
    return Found(name, "Parquet", samples, FileReader(root))


def _require_every_shard(files: Sequence[Path]) -> None:
    """A download that was cut short must not pass for a smaller data set."""
    matches = {file: re.match(r"(.+)-\d{5}-of-(\d{5})", file.name) for file in files}
    shards = Counter((file.with_name(m[1]), int(m[2])) for file, m in matches.items() if m)
    for (start, expected), present in shards.items():
        if present != expected:
            raise InputError(f"{start}-* should be {expected} files, but there are {present}.")


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        # With a buffer, a row group is streamed and need not fit in memory. Arrow itself
        # cannot open a name that is not UTF-8.
        with (
            file.open("rb") as stream,
            pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as parquet,
        ):
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None


def _split_named(name: str) -> Split | None:
    """The Hub calls its files `train-00000-of-00002.parquet` or `train/0000.parquet`."""
    return SPLIT_WORDS.get(name_key(re.findall(r"^(?:id_|ood_)?[a-z]*", name.lower())[0]))


def _list_file(
    parquet: pq.ParquetFile, file: Path, named: Headings, embedded: bool
) -> Iterator[Sample]:
    columns = require_columns(parquet.schema_arrow.names, named, file)
    texts = {role: _texts(parquet, column, role) for role, column in columns.items()}
    whole_file = _split_named(file.name) or _split_named(file.parent.name) or ""
    for row in range(parquet.metadata.num_rows):
        cells = {"split": whole_file} | {role: own[row] for role, own in texts.items()}
        if embedded:
            cells["path"] = f"{file}#{row:07}/{posixpath.basename(cells['path'] or 'image')}"
        sample = row_sample(cells, f"{file}, row {row}")
        yield sample._replace(path=cells["path"]) if embedded else sample


def _texts(parquet: pq.ParquetFile, column: str, role: str) -> list[str]:
    """Read a column as text. The Hub keeps the names of numbered labels in the metadata."""
    kind = parquet.schema_arrow.field(column).type
    is_struct = pa.types.is_struct(kind)
    if role == "path" and is_struct and kind.get_field_index("path") >= 0:
        values = parquet.read([f"{column}.path"]).flatten().column(0)
    elif role == "path" and (is_struct or kind in (pa.binary(), pa.large_binary())):
        return [""] * parquet.metadata.num_rows
    else:
        values = parquet.read([column]).column(0)
    names = _hub_names(parquet, column)
    if names and pa.types.is_integer(kind):
        return [names.get(value, "") for value in values.to_pylist()]
    return values.cast(pa.string()).fill_null("").to_pylist()


def _hub_names(parquet: pq.ParquetFile, column: str) -> dict[int, str]:
    try:
        described = json.loads(parquet.schema_arrow.metadata[b"huggingface"])
        return dict(enumerate(map(str, described["info"]["features"][column]["names"])))
    except (TypeError, KeyError, ValueError):
        return {}


@dataclass(frozen=True)
class _ParquetReader:
    """Reads images from the rows of Parquet files."""

    files: Sequence[Path]
    column: str

    def stamps(self, samples: Sequence[Sample]) -> Iterator[object]:
        return ((stamp_of(file), self.column) for file in self.files)

    def read(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Path | bytes]]:
        wanted = {sample.place: index for index, sample in enumerate(samples)}
        return ((wanted[i], image) for i, image in enumerate(self.images()) if i in wanted)

    def images(self) -> Iterator[bytes]:
        for file in self.files:
            with _opened(file) as parquet:
                for batch in parquet.iter_batches(_BATCH_ROWS, columns=[self.column]):
                    for image in batch.column(0).to_pylist():
                        content = image.get("bytes") if isinstance(image, dict) else image
                        yield content if isinstance(content, bytes) else b""
