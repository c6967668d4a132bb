"""Reading a raydg search folder."""

import logging
from collections.abc import Sequence

import pandas as pd

from raydg.analysis.selection.search_study import SearchStudy
from raydg.analysis.sources.search_studies import search_studies
from raydg.results.check import check_folder
from raydg.results.folder import Folder
from raydg.results.manifest import read_manifest
from raydg.results.reading import TRIAL_COLUMNS
from raydg.results.schema import RUN_KEY, RUNS
from raydg.results.standing import read_standing

log = logging.getLogger(__name__)

_ORIGIN = ["data_fingerprint", "recipe"]
STUDY_COLUMNS = list(dict.fromkeys([*RUN_KEY, *TRIAL_COLUMNS, *_ORIGIN, "shift_version"]))


class SearchFolder:
    """A search folder's runs and studies."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
        self.search, self.recipe = self.manifest.search, self.manifest.spec["recipe"]
        self.data = dict(self.manifest.spec["data"])

    def runs(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return check_folder(self.folder, columns or RUNS.names).runs.to_pandas()

    def studies(self, runs: pd.DataFrame) -> list[SearchStudy]:
        columns = {name: runs[name].tolist() for name in TRIAL_COLUMNS}
        manifest, trials = read_standing(self.folder, columns)
        if runs.shift_version.nunique() > 1:
            log.warning("%s mixes versions of shifted validation.", self.folder)
        return search_studies(self.folder, manifest, trials)
