"""What a search folder stores beside its runs' rows: curves, confusion counts and combinations."""

import math
from functools import cached_property
from typing import Any

import pyarrow as pa

from raydg.confusion import Counts
from raydg.results.folder import Folder
from raydg.results.schema import COMBINATION_KEY, COMBINATIONS, CONFUSIONS, CURVES, TRIAL_KEY, Row
from raydg.results.segments import read_table

SERIES = ["step", "train_loss", "val_acc", "val_loss"]
"""The columns that every curve has."""
_RUN = [*TRIAL_KEY, "phase", "seed"]


class Details:
    """A folder's confusion counts and combinations, which are read when first asked for."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def counts(
        self, method: str, target: str, trial: int, phase: str, seed: int
    ) -> list[Counts] | None:
        """The counts of a run that left no source out, or None if the run predates them."""
        stored = self._confusions.get((method, target, trial, phase, seed))
        return None if stored is None else stored.as_py()

    def combination(
        self, method: str, target: str, trial: int, way: str, members: int
    ) -> Row | None:
        return self._combinations.get((method, target, trial, way, members))

    @cached_property
    def _confusions(self) -> dict[tuple[object, ...], pa.Scalar]:
        table = read_table(self._folder, "confusions", CONFUSIONS)
        keys = zip(*table.select(_RUN).to_pydict().values(), strict=True)
        return dict(zip(keys, table["counts"], strict=True))

    @cached_property
    def _combinations(self) -> dict[tuple[object, ...], Row]:
        rows = read_table(self._folder, "combinations", COMBINATIONS).to_pylist()
        return {tuple(row[name] for name in COMBINATION_KEY): row for row in rows}


def curve_columns(curve: Row) -> dict[str, list[Any]]:
    """`SERIES`, and a column for each term that the method logged.

    A term that has the name of another column gets the prefix `term_`.
    """
    columns = {name: curve[name] for name in SERIES}
    for term in curve.get("terms") or ():
        name = term["name"]
        while name in (*columns, *CURVES.names, "folder"):
            name = f"term_{name}"
        columns[name] = [math.nan if mean is None else mean for mean in term["means"]]
    return columns
