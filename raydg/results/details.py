"""A search folder's confusion counts and combinations, read when they are first asked for."""

from functools import cached_property

import pyarrow as pa

from raydg.confusion import Counts
from raydg.results.folder import Folder
from raydg.results.schema import COMBINATION_KEY, COMBINATIONS, CONFUSIONS, TRIAL_KEY, Row
from raydg.results.segments import read_table

_RUN = [*TRIAL_KEY, "phase", "seed"]


class Details:
    """What only some tables need."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def counts(
        self, method: str, target: str, trial: int, phase: str, seed: int
    ) -> list[Counts] | None:
        """Those of a run that left no source out, unless it predates them."""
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
