"""Which images a search's runs got right."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.predictions import read_image_paths, read_predictions
from raydg.training.predictions import labels_and_predicted

log = logging.getLogger(__name__)


class StoredAnswers:
    """Reads each run's answers once. A damaged file costs a warning, and not the whole table."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._is_damaged = folder, False
        self._read: dict[tuple[str, ...], pd.DataFrame] = {}

    def of_run(self, run: str | None, domains: Sequence[str]) -> pd.DataFrame | None:
        """`label` and `right`, by a key that an image has in every folder. An old run has none."""
        if not isinstance(run, str):
            return None
        try:
            if (run, *domains) not in self._read:
                self._read[run, *domains] = self._answers(run, list(domains))
        except InputError as damage:
            if not self._is_damaged:
                log.warning("Some intervals cover the seeds alone. %s", damage)
            self._is_damaged = True
        return self._read.get((run, *domains))

    def _answers(self, run: str, domains: list[str]) -> pd.DataFrame:
        predictions = read_predictions(self._folder, run, domains)
        labels, predicted = labels_and_predicted(predictions, domains)
        keys = self._keys[predictions["image"].to_numpy()]
        return pd.DataFrame({"label": labels, "right": labels == predicted}, keys)

    @cached_property
    def _keys(self) -> NDArray[np.uint64]:
        """A table may list one path twice, so a key also counts the path's repeats."""
        paths = read_image_paths(self._folder).to_pandas()
        repeats = paths.groupby(paths).cumcount()
        return np.asarray(pd.util.hash_pandas_object(paths.set_axis(repeats)))
