"""A search's arms, best first, with what each costs. No score of a target is read."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

import pandas as pd

from raydg.analysis import measures
from raydg.analysis.grouping import grouped
from raydg.analysis.sources.best import best_of
from raydg.analysis.sources.loading import load_choices
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import Record, joined
from raydg.analysis.tables import caption
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.errors import InputError
from raydg.results.feature_times import feature_times
from raydg.results.folder import Location
from raydg.results.schema import RUNS, TRIAL_KEY
from raydg.results.screens import read_screen
from raydg.results.segments import read_table
from raydg.results.trials import merit
from raydg.spec.bank import kinds_in
from raydg.wording import counted, duration, listed

_COSTS = [*TRIAL_KEY, "run", "seconds", "predict_seconds", "model_bytes"]
_SCORES = [measures.SOURCE, measures.VAL_BALANCED, measures.LODO, measures.LODO_BALANCED]


def leaderboard(folder: Location) -> pd.DataFrame:
    """One row per arm, best first, with its scores on the sources as fractions, and its costs.

    `score` is the objective. Scores and the costs of a prediction are the winners', averaged over
    the `targets` that have one. `trials` and the seconds of training are totals.
    """
    return Leaderboard(folder).frame


class Leaderboard:
    """The arms of one search, as a table for people or a frame for programs."""

    def __init__(self, folder: Location) -> None:
        self.studies = searches(load_choices(folder))
        if not self.studies:
            raise InputError(f"{folder} is a DomainBed sweep, which has no leaderboard.")
        runs = read_table(self.studies[0].folder, "runs", RUNS, _COSTS).to_pylist()
        runs_of = grouped(runs, lambda run: run["method"])
        leaders = [best.leader for best in best_of(self.studies)]
        arms = sorted(grouped(self.studies, lambda study: study.method).values(), key=_standing)
        records = [_record(arm, runs_of.get(arm[0].plan.method, [])) for arm in arms]
        for record, arm in zip(records, arms, strict=True):
            record |= {"wins": sum(study in leaders for study in arm)} if leaders else {}
        self.frame, self._arms = pd.DataFrame(records), arms
        self._targets = len(arms[0])

    def as_table(self) -> Table:
        own = self.studies[0].own_rule
        is_mixed = any(study.own_rule != own for study in self.studies)
        columns = {"Objective" if is_mixed else own.label: self._shown("score", own.scale)}
        for rule in (measures.SOURCE, measures.LODO):
            if is_mixed or rule != own:
                columns[rule.label] = self._shown(rule.score.column, 100)
        columns["Sample"] = self._shown("sample_acc", 100)
        if "wins" in self.frame and self._targets > 1:
            columns["Wins"] = [*map(str, self.frame.wins)]
        columns["Trials"] = [*map(str, self.frame.trials)]
        for heading, name in {"Runs": "run_seconds", "Features": "feature_seconds"}.items():
            columns[heading] = ["-" if math.isnan(s) else _time(s) for s in self.frame[name]]
        costs = {"Passes": "passes_per_image", "ms/image": "ms_per_image", "MB": "megabytes"}
        columns |= {heading: [*map(_short, self.frame[name])] for heading, name in costs.items()}
        columns = {heading: cells for heading, cells in columns.items() if set(cells) != {"-"}}
        rows: list[list[Cell | str]] = [
            [Cell(arm[0].method, note=self._note(arm)), *cells]
            for arm, *cells in zip(self._arms, *columns.values(), strict=True)
        ]
        headings: list[Column | str] = ["Method", *map(Column, columns)]
        closed = [listed(s.why_closed for s in arm if s.why_closed) for arm in self._arms]
        if any(closed):
            headings.append("Closed")
            rows = [[*row, why] for row, why in zip(rows, closed, strict=True)]
        title = caption.titled(f"Leaderboard on {self.studies[0].block}", self.studies)
        return Table(title, headings, [rows], self._caption(columns))

    def _shown(self, column: str, scale: int) -> list[str]:
        return [number(scale * s, ".3f" if scale == 1 else ".1f") for s in self.frame[column]]

    def _note(self, arm: Sequence[SearchStudy]) -> str:
        won = sum(bool(study.winner) for study in arm)
        partial = f"means over {won} of {len(arm)} targets" if 0 < won < len(arm) else ""
        return joined(partial, *dict.fromkeys(study.note for study in arm if not study.dropped))

    def _caption(self, columns: Iterable[str]) -> list[str]:
        sentences = [f"Ranked by {listed(s.own_rule.title for s in self.studies)}."]
        if self._targets > 1:
            sentences.append(
                f"Scores are means over {counted(self._targets, 'target')}, each on its own "
                "sources, and trials and times are totals."
            )
        meanings = {
            "Sample": "Sample is a linear probe's accuracy on a sample of the sources.",
            "Features": "Features is what this search spent on them, under each arm that reads "
            "them; the cache's took no time.",
            "ms/image": "Times are those of the machines that ran the search, in batches.",
            "MB": "MB counts the weights, a frozen backbone's included.",
        }
        return sentences + [meanings[name] for name in columns if name in meanings]


def _standing(arm: Sequence[SearchStudy]) -> tuple[float, ...]:
    """Means over different targets cannot be compared, so an arm that lacks some comes later."""
    merits = [merit(study.winner, study.rule.score) for study in arm if study.winner]
    means = [-fmean(values) for values in zip(*merits, strict=True)]
    sample = _sample_accuracy(arm)
    return -len(merits), *(means or [0 if math.isnan(sample) else -sample])


def _record(arm: Sequence[SearchStudy], runs: Sequence[Record]) -> Record:
    first, won = arm[0], [(study, study.winner) for study in arm if study.winner]
    record: Record = {"method": first.method, "targets": len(won)}
    record["objective"] = listed(study.search.objective for study in arm)
    record["score"] = _mean(trial.mean(study.rule.score) for study, trial in won)
    for rule in _SCORES:
        has = (t.has(rule.score) and t.by_seed(rule.score) and s.measured(rule) for s, t in won)
        means = (trial.mean(rule.score) for _, trial in won)
        record[rule.score.column] = _mean(means) if all(has) else math.nan
    # Rows that share a run name it. The rows of an older folder name none, and share none.
    trained = {run["run"] or i: run["seconds"] for i, run in enumerate(runs) if run["seconds"]}
    of_trial = grouped(runs, lambda run: (run["target"], run["trial"]))
    of_winners = [(study, of_trial.get((study.target, trial.number), [])) for study, trial in won]
    sizes = [_median(run["model_bytes"] for run in own) for _, own in of_winners]
    return record | {
        "sample_acc": _sample_accuracy(arm),
        "trials": sum(len(study.trials) for study in arm),
        "run_seconds": sum(trained.values()) or math.nan,
        "feature_seconds": _feature_seconds(arm),
        "image_size": first.protocol["data.image_size"],
        "passes_per_image": _mean(study.plan.passes(trial.params) for study, trial in won),
        "ms_per_image": 1000 * _mean(_prediction_seconds(*winner) for winner in of_winners),
        "megabytes": _mean(sizes) / 1e6,
        "closed": joined(*dict.fromkeys(study.plan.closed or "" for study in arm)),
        "note": joined(*dict.fromkeys(study.note for study in arm if not study.dropped)),
    }


def _sample_accuracy(arm: Sequence[SearchStudy]) -> float:
    screens = (read_screen(study.folder, study.plan) for study in arm if study.rivals)
    return _mean(screen.accuracy if screen else math.nan for screen in screens)


def _feature_seconds(arm: Sequence[SearchStudy]) -> float:
    """Targets share their features, so each backbone and kind of view counts once."""
    seconds: dict[object, float] = {}
    for study in (study for study in arm if study.plan.train.frozen and study.trials):
        read, trials = study.plan.fingerprints, study.trials.values() if study.plan.bank else []
        kinds = {"plain", *(kind for trial in trials for kind in kinds_in(trial.params))}
        for kind, time in feature_times(study.folder, read).items():
            seconds |= {(read.weights, read.data, kind): time.seconds} if kind in kinds else {}
    return sum(seconds.values()) or math.nan


def _prediction_seconds(study: SearchStudy, runs: Sequence[Record]) -> float:
    """The winner's time for one image. A frozen run has timed only its neck and classifier."""
    seconds, plan = _median(run["predict_seconds"] for run in runs), study.plan
    if not (plan.train.frozen and study.winner):
        return seconds
    passes, times = plan.passes(study.winner.params), feature_times(study.folder, plan.fingerprints)
    if passes > 1 and "adain" in kinds_in(study.winner.params):
        return math.nan  # Drawing such a view can take longer than the backbone does.
    screen = read_screen(study.folder, plan)
    timed = (time.seconds_per_image or math.inf for kind, time in times.items() if kind != "adain")
    return seconds + passes * (screen.seconds_per_image if screen else min(timed, default=math.nan))


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [math.nan])


def _median(values: Iterable[float | None]) -> float:
    return median([value for value in values if value is not None] or [math.nan])


def _short(value: float) -> str:
    return number(value, ",.0f" if value >= 10 else ".2g")


def _time(seconds: float) -> str:
    return duration(seconds) if seconds >= 1 else "<1 s"
