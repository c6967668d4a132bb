"""The states of a single run, which lie beside the file that its model is to become."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from raydg.results.folder import Folder
from raydg.results.states import SavedStates
from raydg.search.sharing import run_name
from raydg.signals import handling
from raydg.spec.run import RunConfig
from raydg.training.resuming.keeper import Keeper, node_has_notice

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class LocalKeeper(Keeper):
    """Keeps a run's states on this machine, and stops the run once it has saved for SIGTERM."""

    states: SavedStates
    run: str
    is_training: bool = False
    is_told_to_stop: bool = False

    def earlier(self) -> bytes | None:
        state = self.states.latest(self.run)
        if state:
            log.info("This run resumes from its saved state.")
        return state

    def keep(self, step: int, state: bytes) -> None:
        self.states.put(self.run, step, state)

    def has_notice(self) -> bool:
        self.is_training = True
        return self.is_told_to_stop or node_has_notice()

    def answer_notice(self) -> None:
        if self.is_told_to_stop:
            raise KeyboardInterrupt


@contextmanager
def keeping_beside(model: Path, config: RunConfig, minutes: float | None) -> Iterator[Keeper]:
    """The states are deleted when the block ends without an error."""
    states = SavedStates(Folder(model.parent), f"{model.name}.states")
    keeper = LocalKeeper(minutes=minutes, states=states, run=run_name(config))

    def stop() -> None:
        if not keeper.is_training or keeper.is_told_to_stop:
            raise KeyboardInterrupt
        keeper.is_told_to_stop = True

    with handling([signal.SIGTERM], stop):
        yield keeper
        states.drop(keeper.run)
