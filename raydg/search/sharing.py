"""A run is named by what it is, so that the studies that ask for the same run share it.

Target A with source B left out is the run of target B with A left out, and each study reads only
its own source's predictions from it. So with four domains a configuration and seed take 6 runs
under the objective `lodo`, and 10 with `search.lodo: true`, where the targets propose the same
configurations: on a grid, at random, and in the first five trials of TPE and GP. Otherwise they
take up to 12 or 16, which are the rows that `plan` and `status` count. Two domains with an image in
common share no run.
"""

import logging
from functools import cache

from raydg.data.cache.usable import usable_data
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.results.predictions import read_predictions
from raydg.results.schema import RUN_KEY, RUNS, Row
from raydg.results.segments import read_table
from raydg.results.writer import SearchWriter
from raydg.spec.run import Reading, RunConfig
from raydg.training.predictions import scores_of

log = logging.getLogger(__name__)

# These fields of a configuration say where a run stands in a study, and how a machine runs it.
# Every other field is part of the run's name, and so is any field that is added.
_PLACE = {"method", "target", "targets", "holdout", "trial", "phase"}
_MACHINE = {"threads", "view_cache_gb", "recompute"}
# A study that shares a run gets none of these scores from the study that trained it.
_ON_HELD_OUT_DOMAINS = ["test_acc", "target_acc", "holdout_acc", "holdout_balanced"]


def run_name(config: RunConfig) -> str:
    """A hash of the run's sources, configuration and seed."""
    identity = config.model_dump(mode="json", exclude=_PLACE | _MACHINE)
    del identity["data"]["root"]
    return fingerprint_of([identity, config.fingerprints.copies and _images_of(config.reading)])


@cache
def _images_of(reading: Reading) -> str:
    """Where the data has copies, the held-out domains decide which images a run may use."""
    usable = usable_data(reading)
    return fingerprint_of(usable.domain_ids.tobytes() + usable.is_val.tobytes())


class StoredRuns:
    """The folder's successful runs, by name."""

    def __init__(self, writer: SearchWriter) -> None:
        self._writer = writer
        self._keys: dict[str, Row] = {}
        for row in read_table(writer.folder, "runs", RUNS, [*RUN_KEY, "status", "run"]).to_pylist():
            self.add(row)

    def add(self, row: Row) -> None:
        if row["status"] == "ok" and row["run"]:
            self._keys[row["run"]] = {name: row[name] for name in RUN_KEY}

    def as_run_of(self, config: RunConfig, name: str) -> tuple[Row, Row | None] | None:
        """The row and the curve that the stored run of this name has in `config`'s study.

        Only the domains that this study trains or scores on are read from the run's predictions.
        """
        stored = self._writer.runs.get(self._keys[name]) if name in self._keys else None
        if not stored:
            return None
        try:
            predictions = read_predictions(
                self._writer.folder, name, [*config.sources, *config.scored]
            )
        except InputError as error:
            log.warning("%s Its run is trained again.", error)
            return None
        # The stored configuration has the decoder and the thread count that replay the run.
        trained = RunConfig.model_validate_json(stored["config"])
        placed = trained.model_copy(update=config.model_dump(include=_PLACE))
        row = stored | dict.fromkeys(_ON_HELD_OUT_DOMAINS)
        row |= placed.model_dump(include=set(RUN_KEY)) | {"config": placed.model_dump_json()}
        row |= scores_of(predictions, config, usable_data(config.reading))
        return row, self._writer.curves.get(stored)
