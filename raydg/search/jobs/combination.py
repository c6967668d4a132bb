"""An ensemble or a soup of a winner's confirmation runs, which becomes a row and a model."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

from raydg.cache import entry_name, entry_path
from raydg.results.files import combination_file
from raydg.results.schema import Row, run_row
from raydg.search.jobs.base import Report, Unmet, WorkerJob
from raydg.search.jobs.model import ModelJob
from raydg.search.jobs.run import RunJob, keep_model, with_model
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.schema import Way

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True)
class CombinationJob(RunJob):
    """Combines the members' models and scores the result. `config` is the first member's."""

    way: Way
    size: int
    members: tuple[str, ...] = ()
    """The fingerprints of the members' models, once those are in the driver's cache."""

    @property
    def key(self) -> str:
        config = self.config
        return combination_file(config.method, self.way, config.target, config.trial, self.size)

    @property
    def run(self) -> None:
        return None

    def needs(self, search: SearchState) -> list[WorkerJob]:
        if self.members:
            return super().needs(search)
        study = search.study_of(self.config)
        runs = (search.configure(study, slot) for slot in study.confirmation_slots())
        return [ModelJob(run, is_member=True) for run in runs]

    def with_products(self, reports: Mapping[object, Report]) -> Self:
        if self.members:
            return super().with_products(reports)
        members = []
        for report in reports.values():
            if not report.product:
                raise Unmet(f"One of its runs failed: {report.measured['error']}")
            members.append(report.product[1])
        return replace(self, members=tuple(members))

    def cache_entries(self) -> list[str]:
        return super().cache_entries() + [entry_name("models", one) for one in self.members]

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.run import run
        from raydg.training.saved.combine import combine

        outcome = run(self.config, device, partial(combine, self.way, self.members))
        return with_model(Report(outcome.measured, fault=outcome.fault), outcome)

    def store(self, report: Report, search: SearchState) -> None:
        keep_model(report, search, self.key)
        search.add_combination(self.row(report.measured))
        if report.measured.get("error"):
            name = f"{self.config.method}+{self.way} on {self.config.target}"
            search.problems.append(f"Could not make {name}: {report.measured['error']}")
        if all(job.is_done(search) for job in _wanted(search, search.study_of(self.config))):
            for member in self.members:  # The folder has them, and no other job will read them.
                entry_path("models", member).unlink(missing_ok=True)

    def row(self, measured: Row) -> Row:
        return run_row(self.config, measured) | {"phase": self.way, "members": self.size}

    def is_done(self, search: SearchState) -> bool:
        row = search.combination(self.row({}))
        if not row:
            return False
        return search.folder.exists(self.key) if row["status"] == "ok" else not search.retry_failed


def _wanted(
    search: SearchState, study: Study, besides: Container[object] = ()
) -> Iterator[CombinationJob]:
    """A combination is of all the confirmation runs or of none, so that no failure is hidden."""
    if not (study.search.combine and study.is_decided):
        return
    slots, plan = study.confirmation_slots(), study.plan
    if not slots or any(study.rows.get(slot, {}).get("status") != "ok" for slot in slots):
        return
    for way in study.search.combine:
        path = combination_file(plan.method, way, plan.target, slots[0].trial, len(slots))
        if path not in besides:
            yield CombinationJob(search.configure(study, slots[0]), way=way, size=len(slots))


def missing(search: SearchState, study: Study) -> Iterator[CombinationJob]:
    for job in _wanted(search, study, besides=search.started_or_done):
        if job.is_done(search):
            search.started_or_done.add(job.key)
        else:
            yield job


def of_winner(search: SearchState, study: Study) -> CombinationJob | None:
    job = next(missing(search, study), None)
    if job:
        search.started_or_done.add(job.key)
    return job
