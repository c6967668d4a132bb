"""Writing to a search folder. Check it and hold its lock first."""

from collections.abc import Mapping

from raydg.results.files import predictions_file
from raydg.results.folder import Folder
from raydg.results.manifest import Manifest, write_manifest
from raydg.results.schema import (
    COMBINATION_KEY,
    COMBINATIONS,
    CONFUSIONS,
    CURVES,
    RUN_KEY,
    RUNS,
    TRIAL_KEY,
    TRIALS,
    Row,
)
from raydg.results.segments import SegmentWriter


class SearchWriter:
    """The tables of a search folder, open for writing."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        write_manifest(folder, manifest)
        self.runs = SegmentWriter(folder, "runs", RUNS, RUN_KEY)
        self.trials = SegmentWriter(folder, "trials", TRIALS, TRIAL_KEY)
        self.curves = SegmentWriter(folder, "curves", CURVES, RUN_KEY)
        self.confusions = SegmentWriter(folder, "confusions", CONFUSIONS, RUN_KEY)
        self.combinations = SegmentWriter(folder, "combinations", COMBINATIONS, COMBINATION_KEY)
        self.attempts = SegmentWriter(folder, "attempts", RUNS, [*RUN_KEY, "finished_at"])

    def close_studies(self, reasons: Mapping[tuple[str, str], str]) -> None:
        """Store why these studies, by method and target, get no more trials."""
        studies = [
            plan.model_copy(update={"closed": reasons.get((plan.method, plan.target), plan.closed)})
            for plan in self.manifest.studies
        ]
        self.manifest = self.manifest.model_copy(update={"studies": studies})
        write_manifest(self.folder, self.manifest)

    def add_run(self, row: Row, curve: Row | None = None, predictions: bytes | None = None) -> None:
        """The row is written last, so a run that is stored is stored whole."""
        earlier = self.runs.get(row)
        if earlier:
            self.attempts.put(earlier)
        if predictions:
            self.folder.write(predictions_file(row["run"]), predictions)
        if curve:
            self.curves.put(curve | {name: row[name] for name in RUN_KEY})
        if row.get("counts"):
            self.confusions.put(row)
        self.runs.put(row)
