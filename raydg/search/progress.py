"""How far a search is, for `raydg status` and for the terminal while it runs."""

import math
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from statistics import fmean, median_high
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raydg.results.trials import Trial
from raydg.search.study import Study
from raydg.search.under_way import StartedRun, positions, slow_runs
from raydg.wording import duration, listed

_RECENT_RUNS = 100
_MOST_RUNS_SHOWN = 12
_REDRAW_SECONDS = 1
_PLAIN_SECONDS = 15
_REPEAT_SECONDS = 300


def failures(studies: Sequence[Study]) -> Counter[str]:
    return Counter(row["error"] for s in studies for row in s.rows.values() if row["error"])


def seconds_per_run(studies: Sequence[Study]) -> dict[str, float]:
    """The mean time of a run, for each method that has finished one."""
    seconds: dict[str, list[float]] = {}
    for study in studies:
        timed = [r["seconds"] for r in study.rows.values() if r["seconds"] and r["status"] == "ok"]
        seconds.setdefault(study.plan.method, []).extend(timed)
    return {method: fmean(timed) for method, timed in seconds.items() if timed}


def workers_seen(studies: Sequence[Study]) -> int:
    """How many runs were usually under way, halfway through each of the latest ones."""
    rows = [row for study in studies for row in study.rows.values() if row["seconds"]]
    timed = {row["run"] or i: row for i, row in enumerate(rows)}.values()  # Rows can share a run.
    recent = sorted((r["finished_at"].timestamp(), r["seconds"]) for r in timed)[-_RECENT_RUNS:]
    overlaps = [
        sum(end - seconds <= middle <= end for end, seconds in recent)
        for middle in (end - seconds / 2 for end, seconds in recent)
    ]
    return median_high(overlaps) if overlaps else 0


def headline(studies: Sequence[Study], workers: float, under_way: Sequence[StartedRun] = ()) -> str:
    done, left = sum(len(s.rows) for s in studies), sum(s.runs_left() for s in studies)
    search = studies[0].search
    racing = left and search.may_skip_runs
    text = f"{done} of {'at most ' if racing else ''}{done + left} runs done"
    if failed := failures(studies).total():
        text += f", {failed} failed"
    begun = [(run.method, at) for run in under_way if (at := run.position) and at.step < at.steps]
    # Until a method has finished a run, the pace of one that is under way stands in.
    means = {method: at.seconds_left / (1 - at.step / at.steps) for method, at in begun}
    means |= seconds_per_run(studies)
    if left and workers and means:
        usual = fmean(means.values())
        work = sum(s.runs_left() * means.get(s.plan.method, usual) for s in studies)
        work -= sum(means[method] * at.step / at.steps for method, at in begun)
        seconds = max([work / workers, *(at.seconds_left for _, at in begun)])
        is_bound = racing or search.runs_folds  # A shared run takes no time.
        text += f"; {'at most' if is_bound else 'about'} {duration(seconds)} left"
        if any(s.runs_left() and s.plan.method not in means for s in studies):
            text += ", if the methods not yet timed are as fast"
    return text


def _describe_winner(study: Study, winner: Trial | None) -> str:
    if not winner or winner.value is None:
        return ""
    value = study.objective.sign * winner.value
    shown = f"{value:.4f}" if study.search.objective == "val_loss" else f"{value:.2%}"
    return f"{shown} (trial {winner.number})"


def study_table(studies: Sequence[Study], winners: Sequence[Trial | None]) -> Table:
    best = f"best {listed(study.search.objective for study in studies)}"
    table = Table("method", "target", "trials", "pruned", "runs", "failed", best, box=None)
    for study, winner in zip(studies, winners, strict=True):
        states = Counter(trial.state for trial in study.trials)
        cells = [
            study.plan.method,
            study.plan.target,
            f"{len(study.trials) - states['open']}/{study.plan.trials}",
            states["pruned"] or "",
            f"{len(study.rows)}/{len(study.rows) + study.runs_left()}",
            failures([study]).total() or "",
            _describe_winner(study, winner),
        ]
        table.add_row(*(Text(str(cell)) for cell in cells))
    return table


class FeatureProgress:
    """How far a frozen backbone's features are, which runs wait for.

    Each view of an image counts as one more image. More become due as decoders are trained.
    """

    def __init__(self) -> None:
        self._due = self._done = 0
        self._started_at = 0.0

    def expect(self, images: int) -> None:
        if not self._due:
            self._started_at = time.monotonic()
        self._due += images

    def finish(self, images: int) -> None:
        self._done += images

    def line(self) -> str:
        """The line to show, which is empty when no features are due."""
        if self._done == self._due:
            return ""
        line = f"Features of {self._done:,} of {self._due:,} images and views due so far"
        if self._done:
            left = (time.monotonic() - self._started_at) * (self._due / self._done - 1)
            line += f"; about {duration(left)} left for those"
        return line


class Progress(ExitStack):
    """Shows a table that redraws itself on a terminal, and plain lines anywhere else."""

    def __init__(self, studies: Sequence[Study], features: FeatureProgress | None = None) -> None:
        super().__init__()
        self._features = features or FeatureProgress()
        self._studies, self._console = studies, Console(stderr=True)
        self._live: Live | None = None
        self._shown_at = self._printed_at = -math.inf
        self._printed: object = None
        self._leaders = {study: _describe_winner(study, study.winner) for study in studies}

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live = self.enter_context(live)
        return self

    def show(
        self, workers: int, under_way: Sequence[StartedRun] = (), *, now: bool = False
    ) -> None:
        pause = _REDRAW_SECONDS if self._live else _PLAIN_SECONDS
        if not now and time.monotonic() - self._shown_at < pause:
            return
        self._shown_at, line = time.monotonic(), headline(self._studies, workers, under_way)
        line = "\n".join(filter(None, [line, self._features.line()]))
        slow, steps = slow_runs(self._studies, under_way), positions(under_way)[:_MOST_RUNS_SHOWN]
        if self._live:
            lines = [Text(line), *map(Text, [*steps, *slow.values()])]
            table = study_table(self._studies, [study.winner for study in self._studies])
            self._live.update(Group(*lines, table), refresh=True)
            return
        for study in self._studies:
            leader = _describe_winner(study, study.winner)
            if leader != self._leaders[study]:
                self._leaders[study], plan = leader, study.plan
                best = f"best {study.search.objective} {leader}"
                print(f"{plan.method} on {plan.target}: {best}", file=sys.stderr)
        news = (line.partition(";")[0], self._features.line(), [run.name for run in slow])
        if news != self._printed or self._shown_at - self._printed_at >= _REPEAT_SECONDS:
            self._printed, self._printed_at = news, self._shown_at
            print(line, *steps, *slow.values(), sep="\n", file=sys.stderr, flush=True)
