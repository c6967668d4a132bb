"""The runs that are training now, and which of them are far slower than similar runs."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from statistics import median

from pydantic import AwareDatetime, BaseModel

from raydg.results.folder import Folder
from raydg.search.study import Study
from raydg.training.resuming.keeper import Position
from raydg.wording import duration, printable

_FILE = ".under-way.json"
_WRITE_SECONDS = 10
_STALE = timedelta(minutes=2)  # An older note was left by a driver that was killed.
_SLOW_FACTOR = 4
_LEAST_DELAY_SECONDS = 20
_MOST_SHOWN = 5
RUN_FIELDS = ("method", "target", "trial", "seed", "holdout")


class StartedRun(BaseModel, frozen=True):
    """A run that a worker is training."""

    method: str
    target: str
    trial: int
    seed: int
    holdout: str | None
    node: str
    started_at: AwareDatetime
    position: Position | None = None
    """This is known once the run has trained for a few seconds."""

    @property
    def name(self) -> str:
        without = f", without {self.holdout}" if self.holdout else ""
        return f"{self.method} on {self.target}, trial {self.trial}, seed {self.seed}{without}"

    def seconds(self) -> float:
        return (datetime.now(UTC) - self.started_at).total_seconds()


class _Note(BaseModel):
    """The content of `.under-way.json`."""

    written_at: AwareDatetime
    runs: list[StartedRun]


class UnderWayNote(ExitStack):
    """A file that tells `raydg status` which runs are training. The search never reads it."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder, self._written_at = folder, -math.inf
        self.callback(self._remove)

    def update(self, runs: list[StartedRun]) -> None:
        if runs and time.monotonic() - self._written_at >= _WRITE_SECONDS:
            self._written_at = time.monotonic()
            note = _Note(written_at=datetime.now(UTC), runs=runs)
            with suppress(OSError):
                self._folder.write(_FILE, note.model_dump_json().encode())

    def _remove(self) -> None:
        with suppress(OSError):
            self._folder.delete(_FILE)


def read_under_way(folder: Folder) -> list[StartedRun]:
    try:
        note = _Note.model_validate_json(folder.read(_FILE))
    except (OSError, ValueError):
        return []
    return note.runs if datetime.now(UTC) - note.written_at < _STALE else []


def unfinished(studies: Sequence[Study], runs: Sequence[StartedRun]) -> list[StartedRun]:
    """The `runs` that are not stored yet. The note that lists them may be some seconds old."""
    ends = {
        tuple(row[name] for name in RUN_FIELDS): row["finished_at"]
        for study in studies
        for row in study.rows.values()
    }

    def is_stored(run: StartedRun) -> bool:
        # A run that is being retried has a row that ended before this attempt began.
        key = tuple(getattr(run, name) for name in RUN_FIELDS)
        return key in ends and bool(ends[key] > run.started_at)

    return [run for run in runs if not is_stored(run)]


def positions(runs: Sequence[StartedRun]) -> list[str]:
    """A line for each run that has said how far it is, the oldest first."""
    lines = []
    for run in sorted(runs, key=lambda run: run.started_at):
        if at := run.position:
            score = "" if at.val_acc is None else f", validation {at.val_acc:.1%}"
            left = f"about {duration(at.seconds_left)} left"
            lines.append(printable(f"{run.name}: step {at.step:,} of {at.steps:,}{score}, {left}"))
    return lines


def slow_runs(studies: Sequence[Study], runs: Sequence[StartedRun]) -> dict[StartedRun, str]:
    """A line for each run that has taken four times as long as is usual."""
    lines = {}
    for run in sorted(runs, key=lambda run: run.started_at):
        taken = run.seconds()
        usual = _usual_seconds(studies, run) if taken > _LEAST_DELAY_SECONDS else None
        if usual is not None and taken > _SLOW_FACTOR * usual:
            lines[run] = printable(
                f"Slow: {run.name}, has run for {duration(taken)} on {run.node}; "
                f"similar runs took {duration(usual)}."
            )
    return dict(list(lines.items())[:_MOST_SHOWN])


def _usual_seconds(studies: Sequence[Study], run: StartedRun) -> float | None:
    """The median time of the runs of the same trial or, until one has ended, of the same method."""
    rows = [
        row
        for study in studies
        if study.plan.method == run.method
        for row in study.rows.values()
        if row["status"] == "ok"
    ]
    own = [row for row in rows if (row["target"], row["trial"]) == (run.target, run.trial)]
    return median(row["seconds"] for row in own or rows) if rows else None
