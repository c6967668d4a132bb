"""An ensemble or a soup of a winner's confirmation runs, which becomes a row and a model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import safetensors

from raydg.cache import add_entry, entry_name, entry_path
from raydg.results.files import combination_file
from raydg.results.schema import Row, run_row
from raydg.search.jobs.base import Report, Unmet, WorkerJob
from raydg.search.jobs.model import warn_of_gap
from raydg.search.jobs.run import RunJob, move_product
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.schema import Way

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class MemberJob(RunJob):
    """A confirmation run's model. It trains only if the folder lacks it, and adds no row."""

    is_member: bool = True

    @property
    def key(self) -> str:
        return self.member_file

    def stored(self, search: SearchState) -> Report | None:
        if search.folder.exists(self.key):
            with suppress(safetensors.SafetensorError):
                safetensors.deserialize(content := search.folder.read(self.key))
                return Report(product=("models", add_entry("models", content)))
        return None

    def store(self, report: Report, search: SearchState) -> None:
        if report.product:
            warn_of_gap(self.config, report, search, self.key)
            search.folder.write(self.key, entry_path(*report.product).read_bytes())


@dataclass(frozen=True, kw_only=True)
class CombinationJob(RunJob):
    """Its `config` is the first member's."""

    way: Way
    size: int
    members: tuple[str, ...] = ()
    """Their fingerprints, once they are in the driver's cache."""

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
        return [MemberJob(search.configure(study, slot)) for slot in study.confirmation_slots()]

    def given(self, reports: Mapping[object, Report]) -> Self:
        if self.members:
            return super().given(reports)
        if failed := next((report for report in reports.values() if not report.product), None):
            raise Unmet(f"One of its runs failed: {failed.measured['error']}")
        return replace(self, members=tuple(r.product[1] for r in reports.values() if r.product))

    def cache_entries(self) -> list[str]:
        return super().cache_entries() + [entry_name("models", one) for one in self.members]

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.combine import combine
        from raydg.training.global_state import fresh_globals
        from raydg.training.saved import cache_model

        with fresh_globals():
            outcome = combine(self.config, self.members, self.way, device)
            if not outcome.method:
                return Report(outcome.measured, fault=outcome.fault)
            model = cache_model(outcome.method, outcome.measured)
        return Report(outcome.measured, product=("models", model))

    def store(self, report: Report, search: SearchState) -> None:
        move_product(report.product, search, self.key)
        search.add_combination(self.row(report.measured))
        if error := report.measured.get("error"):
            name = f"{self.config.method}+{self.way} on {self.config.target}"
            search.problems.append(f"Could not make {name}: {error}")
        search.combining.remove(study := search.study_of(self.config))
        if study not in search.combining and not any(missing(search, study)):
            for member in self.members:  # The folder has them.
                entry_path("models", member).unlink(missing_ok=True)

    def row(self, measured: Row) -> Row:
        return run_row(self.config, measured) | {"phase": self.way, "members": self.size}


def missing(search: SearchState, study: Study) -> Iterator[CombinationJob]:
    """A combination is of all the confirmation runs or of none, so that no failure is hidden."""
    if not (study.search.combine and search.is_decided(study)):
        return
    slots = study.confirmation_slots()
    if not slots or any(study.rows.get(slot, {}).get("status") != "ok" for slot in slots):
        return
    for way in study.search.combine:
        path = combination_file(
            study.plan.method, way, study.plan.target, slots[0].trial, len(slots)
        )
        if path in search.settled:
            continue
        job = CombinationJob(search.configure(study, slots[0]), way=way, size=len(slots))
        row = search.combination(job.row({}))
        if row and (
            search.folder.exists(path) if row["status"] == "ok" else not search.retry_failed
        ):
            search.settled.add(path)
        else:
            yield job


def of_winner(search: SearchState, study: Study) -> CombinationJob | None:
    if job := next(missing(search, study), None):
        search.settled.add(job.key)
        search.combining.append(study)
    return job
