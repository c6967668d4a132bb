"""Runs a search's jobs as the trials of one Ray Tuner, which gets them one at a time."""

import logging
import re
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raydg.cluster import ray_private
from raydg.cluster.capacity import REMIND_SECONDS
from raydg.cluster.transfer import CacheTransfer
from raydg.search.dispatch import Dispatch
from raydg.search.state import SearchState
from raydg.search.watch import Watch
from raydg.search.worker import Worker

log = logging.getLogger(__name__)

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints a banner whatever `verbose` says.
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # Or Tune would retry the run, as raydg does.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # The store is the only state worth keeping.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The searcher sets the limit, as nodes come and go.
}


class _Ended(BaseException):
    """The signal that leaves Tune's loop at once.

    Tune would otherwise swallow an error, wait for busy workers, and save and reload every trial.
    Leaving Ray frees the workers.
    """


def run_jobs(dispatch: Dispatch, search: SearchState, tick: Callable[[], None]) -> None:
    """Run the schedule to its end. `tick` is called several times a second."""
    transfer = CacheTransfer()
    watch = Watch(search, transfer)
    searcher = _JobSearcher(dispatch, transfer, watch, tick)
    with (
        watch,
        tempfile.TemporaryDirectory(prefix="raydg-tune-") as scratch,
        ray_private.environment(_TUNE_SETTINGS),
        ray_private.any_error_loses_one_worker(),
        ray_private.tune_never_finishing(),
        suppress(_Ended),
    ):
        tune.Tuner(
            tune.with_resources(Worker, _resources),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Scheduler(searcher),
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
        raise KeyboardInterrupt  # Tune returns only on SIGUSR1, its request to stop.
    if searcher.error:
        raise searcher.error


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """Tune reuses a worker for the same bundle only, and ends it if a different one is awaited."""
    return tune.PlacementGroupFactory([config["bundle"]])


class _JobSearcher(Searcher):
    """Hands Tune one job at a time and reports back. A Tune trial's id is its job's ticket."""

    def __init__(
        self, dispatch: Dispatch, transfer: CacheTransfer, watch: Watch, tick: Callable[[], None]
    ) -> None:
        super().__init__(metric="done", mode="max")
        self.dispatch, self._tick = dispatch, tick
        self._transfer, self._watch = transfer, watch
        self.trials: dict[str, Trial] = {}
        self.error: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore, which raydg never uses."""
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        with self._guarded():
            for ticket, position in self._watch.positions():
                self.dispatch.advance(ticket, position)
            self._tick()
            self.dispatch.end_workers(self._kill)
            job = self.dispatch.next_job(trial_id)
            job = job and self._watch.connect(trial_id, job)
        if job is None:
            if self.dispatch.is_idle:
                raise _Ended
            return None
        allocation, avoid = self.dispatch.by_arm[job.arm], self.dispatch.gpus_to_avoid(trial_id)
        work = {"job": job, "transfer": self._transfer, "gpu_share": allocation.gpus}
        return {"bundle": allocation.bundle, "work": work | {"avoid": avoid}}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        for warning in result.get("warnings", ()):
            log.warning("%s", warning)
        with self._guarded():
            if "report" in result:
                self._watch.disconnect(trial_id, may_resume=bool(result["report"].fault))
                self.dispatch.finish(trial_id, result["report"])
            elif "node" in result:
                self.dispatch.start(trial_id, result["node"])
            elif "gpu" in result:
                self.dispatch.place(trial_id, result["gpu"])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and "report" in result:
            self.on_trial_result(trial_id, result)
            # Tune keeps each trial's last result for good, and a report holds a run's predictions.
            del self.trials[trial_id].last_result["report"]
        else:
            self.lose(trial_id, "Ray stopped it")
        self.trials.pop(trial_id, None)

    def lose(self, trial_id: str, cause: str) -> None:
        with self._guarded():
            self.dispatch.lose(trial_id, cause, has_advanced=self._watch.disconnect(trial_id))

    def _kill(self, trial_id: str) -> None:
        self._watch.disconnect(trial_id)
        if actor := ray_private.actor_of(self.trials[trial_id]):
            ray.kill(actor)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = error
            raise _Ended from None


class _Scheduler(FIFOScheduler):
    """Picks the next trial and reports why one failed, which only a scheduler is shown."""

    def __init__(self, searcher: _JobSearcher) -> None:
        super().__init__()
        self._jobs = searcher
        self._waiting: list[Trial] = []
        self._busy_at = time.monotonic()

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._waiting.append(trial)
        self._jobs.trials[trial.trial_id] = trial

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._jobs.lose(trial.trial_id, _cause(Path(trial.error_file).read_text()))

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The oldest trial that has no worker. By default Tune gives a free worker to the newest
        trial, so older trials that wait for a node would hold their studies up."""
        self._waiting = [
            trial
            for trial in self._waiting
            if trial.status == Trial.PENDING and not ray_private.has_worker(tune_controller, trial)
        ]
        now = time.monotonic()
        if ray_private.live_workers(tune_controller) or not self._jobs.dispatch.slots():
            self._busy_at = now
        elif now - self._busy_at > REMIND_SECONDS:
            self._busy_at = now
            log.info("Waiting for other jobs to free a node. `ray status` shows what they hold.")
        return next(iter(self._waiting), None)


def _cause(error_file: str) -> str:
    """The line of Tune's error file that says why the worker died. Its first line is a heading."""
    lines = [line.strip() for line in error_file.splitlines()[1:] if line.strip()]
    cause = lines[0] if "low on memory" in lines[0] else lines[-1]
    return textwrap.shorten(re.sub(r"\x1b\[\d+m", "", cause), 300)
