"""One Tuner, fed one job at a time by the schedule."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raydg.cluster.capacity import Allocation
from raydg.cluster.courier import Courier
from raydg.search.jobs import Job
from raydg.search.schedule import Schedule
from raydg.search.worker import Worker

log = logging.getLogger(__name__)

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints a banner whatever `verbose` says.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # The store is the only state worth keeping.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The searcher sets the limit, as nodes come and go.
}


class _Ended(BaseException):
    """Leaves Tune's loop at once. Tune would otherwise swallow an error, wait for busy workers,
    and save and reload every trial. Leaving Ray frees the workers."""


def run_jobs(
    schedule: Schedule,
    allocation: Allocation,
    tick: Callable[[], None],
    worker: type[Worker] = Worker,
) -> None:
    """Run the schedule to its end. `tick` is called several times a second."""
    searcher = _JobSearcher(schedule, allocation, tick)
    resources = tune.PlacementGroupFactory([allocation.bundle])
    with (
        tempfile.TemporaryDirectory(prefix="raydg-tune-") as scratch,
        patch.dict(os.environ, _TUNE_SETTINGS),
        suppress(_Ended),
    ):
        tune.Tuner(
            tune.with_resources(worker, resources),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_LossReporter(searcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="raydg",
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if searcher.error:
        raise searcher.error


class _JobSearcher(Searcher):
    def __init__(self, schedule: Schedule, allocation: Allocation, tick: Callable[[], None]) -> None:
        super().__init__(metric="done", mode="max")
        self._schedule, self._allocation, self._tick = schedule, allocation, tick
        self._courier = Courier()
        self._out: dict[str, Job] = {}
        self.error: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore, which raydg never uses."""
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        job = self._guarded(self._next_job)
        if job is None:
            return None
        self._out[trial_id] = job
        return {"job": job, "courier": self._courier}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and "report" in result and (job := self._out.pop(trial_id, None)):
            self._guarded(lambda: self._schedule.finish(job, result["report"]))
        else:
            self.lose(trial_id, "Ray stopped it")

    def lose(self, trial_id: str, cause: str) -> None:
        if job := self._out.pop(trial_id, None):
            log.warning("A worker was lost: %s", cause)
            self._guarded(lambda: self._schedule.lose(job, cause))

    def _next_job(self) -> Job | None:
        self._tick()
        self._allocation.check()
        if len(self._out) >= max(1, self._allocation.wanted()):
            return None
        job = self._schedule.next_job()
        if job is None and not self._out:
            raise _Ended
        return job

    def _guarded(self, action: Callable[[], Job | None]) -> Job | None:
        try:
            return action()
        except Exception as error:
            self.error = error
            raise _Ended from None


class _LossReporter(FIFOScheduler):
    """Only a scheduler is shown why a trial failed."""

    def __init__(self, searcher: _JobSearcher) -> None:
        super().__init__()
        self._jobs = searcher

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        lines = str(trial.get_error() or "no reason given").strip().splitlines()
        self._jobs.lose(trial.trial_id, lines[-1][:300])

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials in order anyway; FIFOScheduler would scan all past ones."""
