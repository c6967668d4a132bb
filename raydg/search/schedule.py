"""Decides which job runs next, through the interface of `WorkerJob` alone."""

from collections import deque
from collections.abc import Container
from dataclasses import dataclass, replace

from raydg.search.jobs import SOURCES
from raydg.search.jobs.base import Halted, Report, Unmet, WorkerJob
from raydg.search.state import SearchState
from raydg.search.study import Study


@dataclass(eq=False)
class _Held:
    """A job that waits for the jobs that it needs. Its study starts nothing else meanwhile."""

    job: WorkerJob
    study: Study
    needs: list[object]
    """The keys of the jobs that it waits for."""


class Schedule:
    """Takes jobs from `SOURCES`, first runs the jobs that they need, and stores their reports."""

    def __init__(self, search: SearchState) -> None:
        self.search = search
        self._ready: deque[WorkerJob] = deque()
        self._held: list[_Held] = []
        self._needed: dict[object, Report | None] = {}
        """The report of each job that others need, by its key. It is None until the job ends."""
        self._sharing: dict[str, list[tuple[WorkerJob, Study]]] = {}
        """By the name of a job that is under way, the other studies' jobs that wait for it."""

    def next_job(self, full: Container[str] = ()) -> WorkerJob | None:
        """Return None if nothing can start until a running job reports. The arms in `full` have no
        room for another job."""
        while not (ready := next((job for job in self._ready if job.arm not in full), None)):
            waiting = {held.study for held in self._held}
            with_room = (study for study in self.search.turns if study.plan.method not in full)
            studies = [study for study in with_room if study not in waiting]
            offers = ((source(self.search, s), s) for source in SOURCES for s in studies)
            offer = next(((job, study) for job, study in offers if job), None)
            if offer:
                self._share_or_admit(*offer)
                self._release()
            elif not self.search.close_studies():  # A study that closes has a winner to finish.
                return None
        self._ready.remove(ready)
        return ready

    def finish(self, job: WorkerJob, report: Report) -> None:
        if report.fault == "machine":
            raise Halted(report, "a file could not be read or written")
        if report.fault and job.key in self._needed:
            raise Halted(report, "work that several runs share could not be done")
        job.store(report, self.search)
        if job.key in self._needed:
            self._needed[job.key] = report
        if job.name:  # If the job failed, the first of those that waited for it is done instead.
            for waiting in self._sharing.pop(job.name):
                self._share_or_admit(*waiting)
        self._release()

    def drop_if_late(self, job: WorkerJob) -> bool:
        """Forget a run that is under way, with no row, if its arm has run out of time."""
        if not (job.run and self.search.abandon_if_late(self.search.study_of(job.run))):
            return False
        for waiting in self._sharing.pop(job.name or "", []):
            self._share_or_admit(*waiting)
        return True

    def hand_back(self, job: WorkerJob) -> None:
        """Queue a job again at no cost, because its machine was at fault."""
        self._ready.append(job)

    def lose(self, job: WorkerJob, cause: str, free_retries: int = 0) -> bool:
        """Queue a job whose worker or node is gone, and return whether it had a retry left."""
        if job.losses < self.search.spec.resources.retries + free_retries:
            self._ready.append(replace(job, losses=job.losses + 1))
            return True
        error = f"Lost its worker on each of {job.losses + 1} attempts: {cause}"
        self.finish(job, Report({"error": error}, fault="crash"))
        return False

    def _share_or_admit(self, job: WorkerJob, study: Study) -> None:
        if job.name in self._sharing:
            self._sharing[job.name].append((job, study))
        elif not job.reuse(self.search):
            if job.name:
                self._sharing[job.name] = []
            self._admit(job, study)

    def _admit(self, job: WorkerJob, study: Study) -> None:
        needs = job.needs(self.search)
        if not needs:
            self._ready.append(replace(job, arm=study.plan.method))
            return
        self._held.append(_Held(job, study, [need.key for need in needs]))
        for need in needs:
            if need.key not in self._needed:
                self._needed[need.key] = need.stored(self.search)
                if not self._needed[need.key]:
                    self._admit(need, study)

    def _release(self) -> None:
        while held := next(filter(self._can_start, self._held), None):
            self._held.remove(held)
            needed = ((key, self._needed[key]) for key in held.needs)
            reports = {key: report for key, report in needed if report}
            try:
                self._admit(held.job.with_products(reports), held.study)
            except Unmet as error:
                self.finish(held.job, Report({"error": str(error)}))

    def _can_start(self, held: _Held) -> bool:
        # The last need is checked first, since it usually finishes last.
        return all(self._needed[key] for key in reversed(held.needs))
