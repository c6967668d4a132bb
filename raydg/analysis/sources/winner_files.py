"""What a search folder keeps about its winners beyond their rows: curves and features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import safetensors

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.search_study import SearchStudy
from raydg.errors import InputError
from raydg.results.files import features_file, model_file
from raydg.results.schema import CURVES
from raydg.results.segments import read_table

_SERIES = ["step", "train_loss", "val_acc", "val_loss"]
_DTYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I16": "<i2", "I32": "<i4", "I64": "<i8"}


def read_curves(winners: Sequence[tuple[SearchStudy, int]]) -> dict[SearchStudy, pd.DataFrame]:
    """For each study that has curves of that trial, one row per seed and evaluation."""
    curves = {}
    for alike in grouped(winners, lambda winner: str(winner[0].folder)).values():
        table = read_table(alike[0][0].folder, "curves", CURVES)
        for study, trial in alike:
            rows = table.filter(
                (pc.field("method") == study.plan.method)
                & (pc.field("target") == study.plan.target)
                & (pc.field("trial") == trial)
                & (pc.field("phase") == "search")
                & (pc.field("seed") < study.search.seeds)
            )
            if len(rows):
                frame = rows.select(["seed", *_SERIES]).sort_by("seed").to_pandas()
                curves[study] = frame.explode(_SERIES).astype(float)
    return curves


def read_features(study: SearchStudy, trial: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The target's features and labels, in random order, if that trial's model was saved."""
    # An older folder has them in the model's file.
    paths = (
        file(study.plan.method, study.plan.target, trial) for file in (features_file, model_file)
    )
    if not (study.scored and (path := next(filter(study.folder.exists, paths), None))):
        return None
    try:
        # As raw bytes, since NumPy lacks some of the types that a model's weights may have.
        tensors = dict(safetensors.deserialize(study.folder.read(path)))
        if "target/features" not in tensors:
            return None
        features, labels = (
            np.frombuffer(raw["data"], _DTYPES[raw["dtype"]]).reshape(raw["shape"])
            for raw in (tensors["target/features"], tensors["target/labels"])
        )
    except (safetensors.SafetensorError, KeyError, OSError) as error:
        raise InputError(f"{study.folder}/{path} is damaged or not raydg's: {error}") from None
    return features, labels
