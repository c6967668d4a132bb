"""Whether more work fits into `search.max_hours`, beside all that has to be finished.

The next turn goes to the study that has spent least. A study that gets no more time is closed, so
its winner is final, and the same command opens it again for as long. Under `search.across`, an arm
whose first trial proves too slow is ended.
"""

import math
import time
from collections.abc import Iterable, Sequence

from raydg.search.study import Study
from raydg.spec.schema import SearchSpec
from raydg.training.frozen.parts import PART_IMAGES, Part

_DISPATCH_SECONDS = 0.2  # A run's own time leaves out sending it and storing its row.
_SAVING_SECONDS = 5.0  # A model is loaded, hashed and written; at the end Ray is shut down.


class Clock:
    """Expects each run to take as long as its study's, or else its method's, have taken."""

    def __init__(self, search: SearchSpec, studies: Sequence[Study], started: float) -> None:
        self._studies = studies
        self._deadline = started + 3600 * (search.max_hours or math.inf)
        self.workers: dict[str, int] = {}
        """For each arm, how many of its runs would fill the cluster."""
        self.seconds_per_image: dict[str, float] = {}
        """For each frozen backbone that has been timed, by `Fingerprints.of_features`."""
        self.parts_due: dict[str, Part] = {}

    def spent(self, study: Study) -> float:
        """The cluster's seconds in the study's runs, those that it has been promised included."""
        seconds = study.seconds + study.runs_promised() * self._run_seconds(study)
        return seconds / self._workers(study)

    def has_time_for(
        self, study: Study, runs: int = 0, parts: Sequence[Part] = (), times: int = 1
    ) -> bool:
        """Whether the search ends in time with these runs and features added, `times` over."""
        run = self._run_seconds(study)
        new = self.feature_seconds(part for part in parts if part.name not in self.parts_due)
        features = times * new + self.feature_seconds(self.parts_due.values())
        frozen = (self._workers(one) for one in self._studies if one.plan.train.frozen)
        work = times * runs * run / self._workers(study) + features / min(frozen, default=1)
        for one in self._studies:
            models = bool(one.trials) and one.plan.keeps_model(one.search)
            work += (one.runs_promised() + models) * self._run_seconds(one) / self._workers(one)
        may_win = [s for s in study.rivals if s is study or s.winner or s.has_open_trials]
        # The finishing waits for the last trial's last run, however many workers there are.
        in_turn = run + _SAVING_SECONDS + max(map(self._run_seconds, may_win), default=0)
        return time.monotonic() + work + in_turn < self._deadline

    def feature_seconds(self, parts: Iterable[Part]) -> float:
        return sum(
            part.images * self.seconds_per_image.get(part.fingerprints.of_features, 0)
            for part in parts
        )

    def finish_part(self, part: Part, seconds: float, new: int) -> None:
        """Learn from a part of which most images were `new`, and so went through the backbone."""
        self.parts_due.pop(part.name, None)
        backbone = part.fingerprints.of_features
        is_timed = part.view.kind == "plain" and backbone in self.seconds_per_image
        if 2 * new > part.images and not is_timed:
            before = self.seconds_per_image.get(backbone, seconds / new)
            weight = new / (new + PART_IMAGES)
            self.seconds_per_image[backbone] = before + weight * (seconds / new - before)

    def _workers(self, study: Study) -> int:
        return self.workers.get(study.plan.method) or 1

    def _run_seconds(self, study: Study) -> float:
        if study.rows:
            return study.seconds / len(study.rows) + _DISPATCH_SECONDS
        alike = [s for s in self._studies if s.plan.method == study.plan.method and s.rows]
        return self._run_seconds(alike[0]) if alike else _DISPATCH_SECONDS
