"""The jobs that are out with workers: starting them, ending overdue ones, and taking them back."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from raydg.cluster.capacity import Allocation
from raydg.errors import RaydgError
from raydg.search.jobs.base import Gpu, Report, WorkerJob
from raydg.search.schedule import Schedule
from raydg.search.under_way import RUN_FIELDS, StartedRun
from raydg.training.resuming.keeper import Position

log = logging.getLogger(__name__)

RETIRED_SECONDS = 600
PATIENCE_SECONDS = 30
_MOST_DEVICE_ERRORS = 3
_DEATHS_OF_A_BROKEN_GPU = 2
_MOST_BROKEN_NODES = 2


@dataclass
class _Sent:
    """A job that a worker has, or is about to get."""

    job: WorkerJob
    allocation: Allocation
    waiting_since: float | None
    """This is None once the job has a worker."""
    gpus_to_avoid: set[Gpu]
    """If the job's worker turns out to be on one of these GPUs, it retires at once."""
    gpu: Gpu | None = None
    started: StartedRun | None = None


@dataclass
class _Retired:
    """A worker whose GPU failed. It idles until it is ended, so that Ray gives its share of that
    GPU to no other job, and least of all to the one that is being tried again."""

    gpu: Gpu
    allocation: Allocation
    cause: str
    job_key: object
    may_be_sound: bool
    """The GPU has not failed its check, so a job may turn out to be at fault instead."""
    until: float = math.inf


class Dispatch:
    """Keeps track of workers by ticket. A ticket names one sending of a job to a worker."""

    def __init__(
        self, schedule: Schedule, by_arm: Mapping[str, Allocation], max_run_minutes: float | None
    ) -> None:
        self.by_arm, self._allocations = by_arm, list(dict.fromkeys(by_arm.values()))
        self._schedule, self._max_run_minutes = schedule, max_run_minutes
        self._sent: dict[str, _Sent] = {}
        self._retired: dict[str, _Retired] = {}
        self._device_errors: Counter[object] = Counter()
        """How often each job, by its key, has met an error of a GPU."""
        self._deaths: dict[Gpu, list[object]] = defaultdict(list)
        """For each GPU, the keys of the jobs whose workers died on it since one last reported."""

    @property
    def is_idle(self) -> bool:
        return not self._sent

    def under_way(self) -> list[StartedRun]:
        return [sent.started for sent in self._sent.values() if sent.started]

    def slots(self) -> int:
        """How many of the largest jobs that are out would fit on the nodes that are alive."""
        return min(allocation.slots() for allocation in self._in_use())

    def next_job(self, ticket: str) -> WorkerJob | None:
        self._withhold_retired()
        in_use = self._in_use()
        for allocation in self._allocations:
            allocation.check(is_needed=allocation in in_use)
        out = Counter(sent.allocation for sent in self._sent.values())
        full = {allocation for allocation in self._allocations if not allocation.has_room(out)}
        if len(full) == len(self._allocations) or self._is_making_room(out):
            return None
        job = self._schedule.next_job({arm for arm, own in self.by_arm.items() if own in full})
        if job:
            allocation = self.by_arm[job.arm]
            avoided = self._broken_gpus() if allocation.can_spare_a_gpu() else set()
            self._sent[ticket] = _Sent(job, allocation, time.monotonic(), avoided)
        return job

    def gpus_to_avoid(self, ticket: str) -> set[Gpu]:
        return self._sent[ticket].gpus_to_avoid

    def place(self, ticket: str, gpu: Gpu) -> None:
        sent = self._sent[ticket]
        sent.gpu, sent.waiting_since = gpu, None

    def start(self, ticket: str, node: str) -> None:
        sent = self._sent[ticket]
        sent.waiting_since = None
        if sent.job.run:
            key = sent.job.run.model_dump(include=set(RUN_FIELDS))
            sent.started = StartedRun(**key, node=node, started_at=datetime.now(UTC))

    def advance(self, ticket: str, position: Position) -> None:
        sent = self._sent.get(ticket)
        if sent and sent.started:
            sent.started = sent.started.model_copy(update={"position": position})

    def finish(self, ticket: str, report: Report) -> None:
        if ticket not in self._sent:
            return  # The job was ended as overdue a moment ago.
        sent = self._sent.pop(ticket)
        job = sent.job
        if report.failed_gpu:
            self._retire(ticket, sent, report, report.failed_gpu)
            if self._device_errors[job.key] < _MOST_DEVICE_ERRORS:
                self._schedule.hand_back(job)
                return
            self._release_workers_of(job, after_seconds=0)  # The job is at fault, not their GPUs.
        elif report.fault == "unusable":
            raise RaydgError(f"On {report.measured['node']}, {report.measured['error']}")
        if sent.gpu:
            self._deaths[sent.gpu].clear()
        self._release_workers_of(job, after_seconds=RETIRED_SECONDS)
        self._schedule.finish(job, report)

    def lose(self, ticket: str, cause: str, has_advanced: bool = False) -> None:
        self._retired.pop(ticket, None)
        if ticket not in self._sent:
            return
        sent = self._sent.pop(ticket)
        log.warning("A worker was lost: %s", cause)
        if has_advanced:  # A run that gets further each time may be preempted any number of times.
            sent.job = replace(sent.job, losses=0)
        if sent.gpu:
            self._deaths[sent.gpu].append(sent.job.key)
        self._release_workers_of(sent.job, after_seconds=RETIRED_SECONDS)
        if not self._schedule.lose(sent.job, cause, self._deaths_on_broken_gpus(sent)):
            self._trust_gpus_of(sent.job)

    def end_workers(self, end: Callable[[str], None]) -> None:
        """End the workers whose run is overdue, and retired ones whose GPU is to be tried again."""
        self._withhold_retired()
        now = time.monotonic()
        blocked = [one for one in self._in_use() if one.gpus and not one.slots()]
        for ticket, worker in list(self._retired.items()):
            if worker.may_be_sound and blocked:
                # No other GPU can take the job, unless the autoscaler starts one in time.
                wait = RETIRED_SECONDS if all(one.wanted() for one in blocked) else 0
                worker.until = min(worker.until, now + wait)
            if worker.until <= now:
                del self._retired[ticket]
                self._deaths[worker.gpu].clear()
                end(ticket)
        limit = self._max_run_minutes
        for ticket, sent in list(self._sent.items()):
            if sent.started and self._schedule.drop_if_late(sent.job):
                del self._sent[ticket]
                end(ticket)
            elif limit and sent.started and sent.started.seconds() > 60 * limit:
                end(ticket)
                error = f"Ended after resources.max_run_minutes ({limit:g})."
                cost = {"node": sent.started.node, "seconds": sent.started.seconds()}
                self.finish(ticket, Report({"error": error} | cost))

    def _in_use(self) -> set[Allocation]:
        """The allocations of the workers, or all while there is none. An arm that has finished must
        not stop the search when its nodes go."""
        workers: list[_Sent | _Retired] = [*self._sent.values(), *self._retired.values()]
        return {worker.allocation for worker in workers} or set(self._allocations)

    def _is_making_room(self, out: Counter[Allocation]) -> bool:
        """Whether a job waits only because those of other sizes keep a part of every node busy.

        Nothing is sent until it has a worker, unless a retired worker may be what it waits for.
        """
        if len(self._allocations) == 1 or self._retired:
            return False
        long_ago = time.monotonic() - PATIENCE_SECONDS
        waiting = {
            sent.allocation
            for sent in self._sent.values()
            if sent.waiting_since is not None and sent.waiting_since <= long_ago
        }
        return any(out[allocation] <= allocation.slots() for allocation in waiting)

    def _retire(self, ticket: str, sent: _Sent, report: Report, gpu: Gpu) -> None:
        job, cause = sent.job, report.measured["error"].partition("\n")[0]
        passed_check = report.fault != "unusable"
        on_this_gpu = [worker for worker in self._retired.values() if worker.gpu == gpu]
        if not on_this_gpu:
            log.warning("%s is out of service for now. %s", gpu, cause)
        # A second error on another share of the same GPU is no more evidence against the job.
        is_repeat = any(worker.may_be_sound and worker.job_key == job.key for worker in on_this_gpu)
        if passed_check and not is_repeat:
            self._device_errors[job.key] += 1
        was_avoided = gpu in sent.gpus_to_avoid
        may_be_sound = passed_check or was_avoided
        self._retired[ticket] = _Retired(gpu, sent.allocation, cause, job.key, may_be_sound)
        if was_avoided and gpu not in self._broken_gpus():  # It has returned to service meanwhile.
            self._retired[ticket].until = time.monotonic()

    def _broken_gpus(self) -> set[Gpu]:
        return {gpu for gpu, keys in self._deaths.items() if len(keys) >= _DEATHS_OF_A_BROKEN_GPU}

    def _deaths_on_broken_gpus(self, lost: _Sent) -> int:
        """These deaths cost the job no retry, unless it seems to kill workers wherever it goes."""
        gpus = {gpu for gpu in self._broken_gpus() if lost.job.key in self._deaths[gpu]}
        if len({gpu.node_id for gpu in gpus}) > _MOST_BROKEN_NODES:
            return 0
        if lost.gpu in gpus and not lost.allocation.can_spare_a_gpu():
            gpus.remove(lost.gpu)
        return sum(self._deaths[gpu].count(lost.job.key) for gpu in gpus)

    def _trust_gpus_of(self, culprit: WorkerJob) -> None:
        """Return to service the GPUs on which this job's workers died."""
        gpus = [gpu for gpu, keys in self._deaths.items() if culprit.key in keys]
        for gpu in gpus:
            self._deaths[gpu].clear()
        for worker in self._retired.values():
            if worker.gpu in gpus:
                worker.until = time.monotonic()

    def _release_workers_of(self, job: WorkerJob, after_seconds: float) -> None:
        for worker in self._retired.values():
            if worker.job_key == job.key:
                worker.until = min(worker.until, time.monotonic() + after_seconds)

    def _withhold_retired(self) -> None:
        causes = {worker.gpu: f"{worker.gpu}: {worker.cause}" for worker in self._retired.values()}
        held: dict[Gpu, float] = defaultdict(float)
        for worker in self._retired.values():
            held[worker.gpu] += worker.allocation.gpus
        for allocation in self._allocations:
            allocation.withhold(held.values(), " ".join(list(causes.values())[:3]))
