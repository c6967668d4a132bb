"""The jobs that are out with workers: starting them, ending overdue ones, and taking them back."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from raydg.cluster.capacity import Allocation
from raydg.errors import RaydgError
from raydg.search.gpu_health import GpuHealth
from raydg.search.jobs.base import Gpu, Report, WorkerJob
from raydg.search.schedule import Schedule
from raydg.search.under_way import StartedRun

log = logging.getLogger(__name__)


@dataclass
class _Sent:
    """A job that a worker has, or is about to get."""

    job: WorkerJob
    started: StartedRun | None = None
    gpu: Gpu | None = None


class Dispatch:
    """A ticket names one sending of a job, and the worker that has it."""

    def __init__(
        self, schedule: Schedule, allocation: Allocation, max_run_minutes: float | None
    ) -> None:
        self.allocation, self.health = allocation, GpuHealth()
        self._schedule, self._max_run_minutes = schedule, max_run_minutes
        self._sent: dict[str, _Sent] = {}
        self._idling: dict[str, Gpu | None] = {}
        """Workers that met a device fault. Each keeps its GPU from other jobs until it is ended."""
        self._lost_last: set[Gpu | None] = set()

    @property
    def is_idle(self) -> bool:
        return not self._sent

    def under_way(self) -> list[StartedRun]:
        return [sent.started for sent in self._sent.values() if sent.started]

    def next_job(self, ticket: str) -> WorkerJob | None:
        self.allocation.withhold(len(self._idling), self.health.causes())
        if not self.allocation.wanted():
            self.health.release_suspects()
        self.allocation.check()
        if len(self._sent) >= max(1, self.allocation.wanted()):
            return None
        if job := self._schedule.next_job():
            self._sent[ticket] = _Sent(job)
        return job

    def start(self, ticket: str, node: str) -> None:
        sent = self._sent[ticket]
        if run := sent.job.run:
            key = run.model_dump(include={"method", "target", "trial", "seed", "holdout"})
            sent.started = StartedRun(**key, node=node, started_at=datetime.now(UTC))

    def place(self, ticket: str, gpu: Gpu | None) -> None:
        self._sent[ticket].gpu = gpu

    def finish(self, ticket: str, report: Report, *, worker_idles: bool) -> None:
        if not (sent := self._sent.pop(ticket, None)):
            return  # It was ended as overdue a moment ago.
        if report.fault == "unusable" and not report.gpu:
            raise RaydgError(f"On {report.measured['node']}, {report.measured['error']}")
        if worker_idles:
            self._idling[ticket] = report.gpu
        self._lost_last.discard(report.gpu)
        if report.fault == "machine" or not self._excused(sent.job, report):
            self._schedule.finish(sent.job, report)

    def lose(self, ticket: str, cause: str) -> None:
        self._idling.pop(ticket, None)
        if not (sent := self._sent.pop(ticket, None)):
            return
        log.warning("A worker was lost: %s", cause)
        # One loss may be the node's. A GPU that loses two workers in a row may be killing them.
        crash = Report({"error": "Its workers keep dying."}, fault="crash", gpu=sent.gpu)
        if not (sent.gpu in self._lost_last and self._excused(sent.job, crash)):
            self.health.settle(sent.job)
            self._schedule.lose(sent.job, cause)
        self._lost_last.add(sent.gpu)

    def _excused(self, job: WorkerJob, report: Report) -> bool:
        if not (report.gpu and self.health.excuses(job, report, *self.allocation.all_gpus())):
            return False
        if report.fault not in ("unusable", "avoided"):
            job = replace(job, failed_on=(*job.failed_on, report.gpu))
        self._schedule.hand_back(job)
        return True

    def end_workers(self, end: Callable[[str], None]) -> None:
        """Those whose run is overdue, and idle ones whose GPU is to be tried again."""
        gpus_out, limit = self.health.out(), self._max_run_minutes
        for ticket in [ticket for ticket, gpu in self._idling.items() if gpu not in gpus_out]:
            del self._idling[ticket]
            end(ticket)
        for ticket, sent in list(self._sent.items()):
            if limit and sent.started and (seconds := sent.started.seconds()) > 60 * limit:
                end(ticket)
                error = f"Ended after resources.max_run_minutes ({limit:g})."
                overdue = Report({"error": error, "node": sent.started.node, "seconds": seconds})
                self.health.settle(sent.job)
                self.finish(ticket, overdue, worker_idles=False)
