"""A search folder's predictions: a file for each run, and one that gives each image's path."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raydg.errors import InputError
from raydg.results.check import check_folder
from raydg.results.files import IMAGES, predictions_file
from raydg.results.folder import Folder, Location
from raydg.results.manifest import read_manifest
from raydg.results.segments import as_parquet
from raydg.training.predictions import NO_CLASS, PREDICTIONS
from raydg.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_OF_THE_RUN = ["method", "target", "trial", "seed", "phase", "holdout"]
_OF_THE_IMAGE = ["domain", "image", "label", "predicted", "probability"]


def write_image_paths(folder: Folder, paths: Sequence[str]) -> None:
    folder.write(IMAGES, as_parquet(pa.table({"path": paths})))


def read_image_paths(folder: Folder) -> pa.ChunkedArray:
    return _read(folder, IMAGES, pa.schema([("path", pa.string())]))["path"]


def read_predictions(folder: Folder, run: str, domains: Sequence[str]) -> pa.Table:
    """A run's predictions on these domains alone. One study's target is another's source, so
    each caller says which domains it may see."""
    table = _read(folder, predictions_file(run), PREDICTIONS)
    return table.filter(pc.field("domain").isin(pa.array(domains, pa.string())))


def load_predictions(
    folder: Location, *, log_probabilities: bool = False, **filters: Any
) -> "pd.DataFrame":
    """One row per run and image: the sources' validation images, and all other domains' images.

    The columns are `method`, `target`, `trial`, `seed`, `phase`, `holdout`, `domain`, `image`
    (a path below the data's root), `label`, `predicted` and `probability` (of `predicted`).
    A keyword of one of those names keeps the rows with that value, or with any value in a list.
    `log_probabilities` adds a column of arrays over the classes of `search.json`, with NaN for a
    class that the run did not store.
    """
    unknown = sorted(filters.keys() - {*_OF_THE_RUN, *_OF_THE_IMAGE})
    if unknown:
        known = listed([*_OF_THE_RUN, *_OF_THE_IMAGE])
        raise InputError(f"Predictions have no column {unknown[0]!r}. They have {known}.")
    stored = Folder(folder)
    data, runs = read_manifest(stored).data, _runs_with_predictions(stored, filters)
    paths, classes, tables = read_image_paths(stored), pa.array(data.classes), []
    for run in runs:
        table = read_predictions(stored, run["run"], list(data.domains))
        predicted = pc.list_element(table["classes"], 0).to_numpy()
        best = pc.list_element(table["log_probabilities"], 0).to_numpy()
        columns = {name: pa.repeat(run[name], len(table)) for name in _OF_THE_RUN} | {
            "domain": table["domain"],
            "image": paths.take(table["image"]),
            "label": classes.take(table["label"]),
            "predicted": classes.take(pa.array(predicted, mask=predicted == NO_CLASS)),
            "probability": np.exp(best.astype(np.float32)),
        }
        if log_probabilities:
            dense = over_all_classes(table, len(classes)).ravel()
            columns["log_probabilities"] = pa.FixedSizeListArray.from_arrays(dense, len(classes))
        tables.append(_filtered(pa.table(columns), filters))
    return pa.concat_tables(tables).to_pandas()


def _runs_with_predictions(folder: Folder, filters: dict[str, Any]) -> list[dict[str, pa.Scalar]]:
    runs = check_folder(folder, [*_OF_THE_RUN, "status", "run"])
    runs = _filtered(runs, filters | {"status": "ok"})
    if not len(runs):
        asked = listed(f"{name}={filters[name]!r}" for name in _OF_THE_RUN if name in filters)
        raise InputError(f"{folder} has no finished run{asked and ' with '}{asked}.")
    if older := runs["run"].null_count:
        message = (
            f"{folder} has no predictions of {counted(older, 'run')}, because the release that "
            "stored them kept none. The same search in a new folder does keep them."
        )
        if older == len(runs):
            raise InputError(message)
        log.warning("%s", message)
    runs = runs.filter(pc.field("run").is_valid())
    return [
        {name: runs[name][i] for name in _OF_THE_RUN} | {"run": runs["run"][i].as_py()}
        for i in range(len(runs))
    ]


def _filtered(table: pa.Table, filters: dict[str, Any]) -> pa.Table:
    for name in filters.keys() & table.column_names:
        wanted = filters[name]
        is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
        try:
            values = pa.array([wanted] if is_one else list(wanted)).cast(table[name].type)
        except pa.ArrowException:
            raise InputError(f"{name}={wanted!r} is not a value of that column.") from None
        table = table.filter(pc.field(name).isin(values))
    return table


def over_all_classes(predictions: pa.Table, classes: int) -> NDArray[np.float32]:
    """The log-probabilities as [images, classes], with NaN for a class that was not stored."""
    # `NO_CLASS` indexes the extra last column, which is dropped.
    dense = np.full((len(predictions), classes + 1), np.nan, np.float32)
    images = pc.list_parent_indices(predictions["classes"]).to_numpy()
    stored = pc.list_flatten(predictions["classes"]).to_numpy()
    dense[images, stored] = pc.list_flatten(predictions["log_probabilities"]).to_numpy()
    return dense[:, :classes]


def _read(folder: Folder, name: str, schema: pa.Schema) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(folder.read(name)), page_checksum_verification=True)
        return file.read().select(schema.names).cast(schema)
    except (OSError, pa.ArrowException, KeyError) as error:
        raise InputError(
            f"{folder}/{name} is missing or damaged: {str(error).strip(' .')}. Copy it again from "
            "the original folder."
        ) from None
