"""When a run saves its state and says how far it is. The driver uses this, so it needs no torch.

A run saves every `resources.checkpoint_minutes`, when its node has notice, and when the search is
stopped, which waits 20 s for that. The state goes through the driver into `DIR/states/`, until the
row is stored. On the same kind of CPU and thread count, a resumed run gives the row of an
uninterrupted one, bit for bit. A state is passed over if it is damaged, or from another release of
raydg or torch, another type of device or another `resources.recompute`. Decoders and the first
phase of MatchDG have no states.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from raydg.wording import one_line

log = logging.getLogger(__name__)
REPORT_SECONDS = 2.0


class Position(BaseModel, frozen=True):
    """How far a run is."""

    step: int
    steps: int
    seconds_left: float
    val_acc: float | None


def node_has_notice() -> bool:
    """Whoever knows that this node is about to go says so by making the file $RAYDG_NOTICE."""
    file = os.environ.get("RAYDG_NOTICE")
    return bool(file and Path(file).exists())


@dataclass
class Keeper:
    """A run's line to the outside. This base class leads nowhere."""

    minutes: float | None = None
    """The time between saves, or None for no saves."""

    def earlier(self) -> bytes | None:
        """The state to carry on from."""
        return None

    def keep(self, step: int, state: bytes) -> None:
        """Put a state where it outlives this process."""

    def report(self, position: Position, curve: dict[str, Any]) -> None:
        """Say how far the run is."""

    def has_notice(self) -> bool:
        """Whether the run may be ended in a moment."""
        return False

    def answer_notice(self) -> None:
        """The run has done what it can about a notice."""


class Timer:
    """Asks for a report every few seconds, and for a save at each interval and on each notice."""

    def __init__(self, keeper: Keeper, first_step: int, steps: int) -> None:
        self._keeper, self._first_step, self._steps = keeper, first_step, steps
        self._interval = 60 * keeper.minutes if keeper.minutes else math.inf
        self._began = self._reported = self._saved = time.monotonic()
        self._has_notice, self._failed = False, set[str]()

    def after_step(
        self, step: int, curve: Callable[[], dict[str, Any]], state: Callable[[], bytes]
    ) -> None:
        now, is_new_notice = time.monotonic(), False
        is_last_of_many = step == self._steps and self._reported > self._began
        if now - self._reported >= REPORT_SECONDS or is_last_of_many:
            self._reported, had_notice = now, self._has_notice
            with self._sparing_the_run("say how far it is"):
                self._report(step, curve())
                self._has_notice = self._keeper.has_notice()
            is_new_notice = self._has_notice and not had_notice
        if now - self._saved >= self._interval or (is_new_notice and self._interval < math.inf):
            with self._sparing_the_run("save its state"):
                self._keeper.keep(step, state())
            self._saved = time.monotonic()
        if is_new_notice:
            with self._sparing_the_run("say how far it is"):
                self._keeper.answer_notice()

    def _report(self, step: int, curve: dict[str, Any]) -> None:
        left = (self._steps - step) * (self._reported - self._began) / (step - self._first_step)
        latest = curve["val_acc"][-1] if curve["val_acc"] else None
        position = Position(step=step, steps=self._steps, seconds_left=left, val_acc=latest)
        self._keeper.report(position, curve)

    @contextmanager
    def _sparing_the_run(self, task: str) -> Iterator[None]:
        """A run that cannot do these things can still end well, so it only warns, and once."""
        try:
            yield
        except Exception as error:
            if task not in self._failed:
                log.warning("A run could not %s, because %s.", task, one_line(error))
            self._failed.add(task)
