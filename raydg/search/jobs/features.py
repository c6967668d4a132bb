"""Computing one part of a frozen backbone's features. The cache keeps it, for any later search."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from raydg.cache import is_usable
from raydg.results.feature_times import add_feature_time
from raydg.search.jobs.base import Halted, Report, WorkerJob
from raydg.search.state import SearchState
from raydg.training.frozen.parts import Part

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class FeatureJob(WorkerJob):
    """The job's product is the part's entry in the cache."""

    part: Part

    @property
    def key(self) -> str:
        return self.part.name

    def stored(self, search: SearchState) -> Report | None:
        if is_usable(self.part.path):
            return Report(product=("features", self.part.name))
        search.features.expect(self.part.images)
        search.clock.parts_due[self.key] = self.part
        return None

    def cache_entries(self) -> list[str]:
        return self.part.fingerprints.cache_entries()

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.frozen.extractor import Extractor, compute_part

        started, before = time.perf_counter(), Extractor.images_passed
        compute_part(self.part, device)
        cost = {
            "seconds": time.perf_counter() - started,
            "images": Extractor.images_passed - before,
        }
        return Report(cost, product=("features", self.part.name))

    def store(self, report: Report, search: SearchState) -> None:
        if not report.product:
            raise Halted(report, "the backbone's features could not be computed")
        search.features.finish(self.part.images)
        cost = report.measured["seconds"], report.measured["images"]
        search.clock.finish_part(self.part, *cost)
        add_feature_time(search.folder, self.part.fingerprints, self.part.view.kind, *cost)
