"""The line between the driver and a run that is under way: its position, its states, and notice."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self
from uuid import uuid4

from pydantic import BaseModel, ConfigDict

from raydg.cache import cache_root, entry_name
from raydg.cluster import ray_private
from raydg.cluster.transfer import CacheTransfer
from raydg.errors import RaydgError
from raydg.hashing import fingerprint_of
from raydg.search.jobs.base import WorkerJob
from raydg.search.jobs.run import RunJob
from raydg.search.state import SearchState
from raydg.training.resuming.keeper import Keeper, Position, node_has_notice
from raydg.wording import counted, one_line

log = logging.getLogger(__name__)
NOTICE_SECONDS = 20
"""How long a search that is told to stop waits for states. Kubernetes gives it 30 s in all."""
_POLL_SECONDS = 0.5


class _Message(BaseModel):
    """All that a run has to say. Each message replaces the one before, which may be unread."""

    model_config = ConfigDict(ser_json_inf_nan="constants")
    position: Position | None = None
    curve: dict[str, Any] = {}
    saved: int = 0
    """The step of the latest state that the run has put into the driver's cache."""
    has_answered_notice: bool = False


@dataclass(kw_only=True)
class _Line(Keeper):
    """The worker's end."""

    key: str
    """This names the run's message, and begins the names of its states in the driver's cache."""
    notice_key: str
    transfer: CacheTransfer
    resumes: bool
    message: _Message = field(default_factory=_Message)

    def entry(self, step: int | str) -> str:
        return entry_name("states", f"{self.key}-{step}")

    def earlier(self) -> bytes | None:
        return self.transfer.read(self.entry("start")) if self.resumes else None

    def keep(self, step: int, state: bytes) -> None:
        self.transfer.write(self.entry(step), state)
        self._post(saved=step)

    def report(self, position: Position, curve: dict[str, Any]) -> None:
        self._post(position=position, curve=curve)

    def has_notice(self) -> bool:
        has_notice = node_has_notice() or bool(ray_private.get_value(self.notice_key))
        self.message.has_answered_notice &= has_notice
        return has_notice

    def answer_notice(self) -> None:
        self._post(has_answered_notice=True)

    def _post(self, **news: Any) -> None:
        self.message = self.message.model_copy(update=news)
        ray_private.put_value(self.key, self.message.model_dump_json().encode())


@dataclass
class _Watched:
    """The driver's end."""

    job: RunJob
    line: _Line
    heard: _Message = field(default_factory=_Message)
    has_advanced: bool = False


class Watch:
    """Gives each run a line, and moves the states that come back into the search folder."""

    def __init__(self, search: SearchState, transfer: CacheTransfer) -> None:
        self._search, self._transfer = search, transfer
        _remove_entries(f"{fingerprint_of(str(search.folder))}-*")  # A killed driver left these.
        self._notice_key = f"{fingerprint_of(str(search.folder))}-{uuid4().hex[:8]}"
        self._watched: dict[str, _Watched] = {}
        self._furthest: dict[str, int] = {}
        self._polled, self._gives_notice = -math.inf, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            self._save_all()
        _remove_entries(f"{self._notice_key}-*")

    def connect(self, ticket: str, job: WorkerJob) -> WorkerJob:
        if not isinstance(job, RunJob) or not job.run:
            return job
        state = self._search.states.latest(job.state_name)
        line = _Line(
            minutes=self._search.spec.resources.checkpoint_minutes,
            key=f"{self._notice_key}-{ticket}",
            notice_key=self._notice_key,
            transfer=self._transfer,
            resumes=bool(state),
        )
        if state:
            self._transfer.write(line.entry("start"), state)
        self._watched[ticket] = _Watched(job, line)
        return replace(job, keeper=line)

    def positions(self) -> Iterator[tuple[str, Position]]:
        """Listen to the runs, if some time has passed, and yield how far they are by ticket."""
        if time.monotonic() - self._polled >= _POLL_SECONDS:
            self._polled = time.monotonic()
            self._give_notice(node_has_notice())
            for ticket, watched in self._watched.items():
                self._listen(watched)
                if watched.heard.position:
                    yield ticket, watched.heard.position

    def disconnect(self, ticket: str, *, may_resume: bool = True) -> bool:
        """Take a run's last message, and return whether it saved a later step than ever before."""
        watched = self._watched.pop(ticket, None)
        if not watched:
            return False
        if self._listen(watched, stores=may_resume):
            ray_private.delete_value(watched.line.key)
        _remove_entries(f"{watched.line.key}-*")
        return watched.has_advanced

    def _save_all(self) -> None:
        """Have the runs save before the search stops. One that has only just begun is left."""
        begun = [one for one in self._watched.values() if one.line.minutes and one.heard.position]
        if not begun:
            return
        log.info("Saving %s, for up to %d s.", counted(len(begun), "run"), NOTICE_SECONDS)
        deadline = time.monotonic() + NOTICE_SECONDS

        def wait() -> None:
            with suppress(Exception):  # The search is stopping, and has the states before these.
                self._give_notice(True)
                while begun and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS / 5)
                    for watched in begun:
                        self._listen(watched)
                    begun[:] = [one for one in begun if not _has_no_more_to_save(one.heard)]

        # The same signal may have ended Ray, whose calls would then not return for a minute.
        waiting = threading.Thread(target=wait, daemon=True)
        waiting.start()
        waiting.join(NOTICE_SECONDS + 2)

    def _give_notice(self, gives: bool) -> None:
        if gives != self._gives_notice:
            self._gives_notice = gives
            ray_private.put_value(self._notice_key, b"notice" if gives else b"")

    def _listen(self, watched: _Watched, stores: bool = True) -> bool:
        posted = ray_private.get_value(watched.line.key)
        if not posted:
            return False
        message = _Message.model_validate_json(posted)
        if stores and message.saved != watched.heard.saved:
            self._store(watched, message.saved)
            _remove_entries(f"{watched.line.key}-[0-9]*", up_to=message.saved)
        if self._search.board and message.curve and watched.job.name:
            with suppress(OSError):  # The points are written again with the next message.
                self._search.board.add(watched.job.config.model_dump(), message.curve)
        watched.heard = message
        return True

    def _store(self, watched: _Watched, step: int) -> None:
        try:
            content = self._transfer.read(watched.line.entry(step))
            self._search.states.put(watched.job.state_name, step, content)
        except (OSError, RaydgError) as error:
            log.warning("A run's state could not be stored: %s", one_line(error))
            return
        watched.has_advanced |= step > self._furthest.get(watched.job.state_name, 0)
        if watched.has_advanced:
            self._furthest[watched.job.state_name] = step


def _remove_entries(pattern: str, up_to: int | None = None) -> None:
    """`up_to` is the step of the last state to remove."""
    for file in (cache_root() / "states").glob(pattern):
        if up_to is None or int(file.stem.rpartition("-")[2]) <= up_to:
            file.unlink(missing_ok=True)


def _has_no_more_to_save(message: _Message) -> bool:
    position = message.position
    return message.has_answered_notice or bool(position and position.step == position.steps)
