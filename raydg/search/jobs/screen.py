"""Trying a frozen backbone on a sample, so that one that clearly trails makes no full pass."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from raydg.results.files import screen_file
from raydg.results.screens import Screen
from raydg.search.jobs.base import Halted, Report, WorkerJob
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.run import RunConfig
from raydg.wording import printable, some_of

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScreenJob(WorkerJob):
    """The folder keeps the result. `config` is the first run of an arm on the backbone."""

    config: RunConfig
    screen: str

    @property
    def key(self) -> str:
        return screen_file(self.screen)

    def cache_entries(self) -> list[str]:
        return self.config.fingerprints.cache_entries()

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.frozen.screening import screen

        right, seconds = screen(self.config, device)
        return Report({"right": right, "seconds_per_image": seconds})

    def store(self, report: Report, search: SearchState) -> None:
        if "error" in report.measured:
            raise Halted(report, f"{self.config.train.backbone} could not be tried on a sample")
        screen = Screen(**report.measured)
        search.folder.write(self.key, screen.model_dump_json().encode())
        search.add_screen(self.screen, screen)
        config, images = self.config, len(screen.right)
        tried = f"{config.train.backbone} at {config.data.image_size} px"
        sample = f"{images} images of {some_of(config.sources)}"
        log.info("%s", printable(f"{tried} gets {screen.accuracy:.1%} on {sample}."))


def due(search: SearchState, study: Study) -> ScreenJob | None:
    name = search.contest.missing_screen(study)
    if not name or screen_file(name) in search.started_or_done:
        return None
    screened = (rival for rival in study.rivals if search.contest.screen_of(rival))
    if any(screened) and not search.clock.has_time_for(study):
        search.out_of_time.add(study)
        return None
    search.started_or_done.add(screen_file(name))
    return ScreenJob(search.first_run(study), name)
