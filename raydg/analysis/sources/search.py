"""The studies of a raydg search folder. `results/trials.py` decides which trial wins."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from statistics import fmean

import pandas as pd

from raydg.analysis import measures
from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE, SOURCE, Metric, Rule
from raydg.analysis.sources.answers import StoredAnswers
from raydg.analysis.sources.protocol import protocol_and_variant
from raydg.analysis.sources.study import Record, StoredStudy, joined
from raydg.confusion import class_accuracies, counts_of
from raydg.errors import InputError
from raydg.results.details import Details
from raydg.results.estimate import estimate_of
from raydg.results.folder import Folder
from raydg.results.manifest import OUT_OF_TIME, Manifest, StudyRecord
from raydg.results.old_faults import OldFaults
from raydg.results.reading import TRIAL_COLUMNS
from raydg.results.standing import awaiting_note, read_standing
from raydg.results.trials import OBJECTIVES, Run, State, Trial, winner
from raydg.spec.resolve import BEST, method_and_backbone
from raydg.training.calibration import Estimate
from raydg.wording import counted, settings

log = logging.getLogger(__name__)

_ERROR_LENGTH = 120
_ADAPTED = "read the target's unlabelled images: adaptation, not generalisation"
_ONLY_THE_WINNER = (
    "with the objective lodo, only the winner trains on all sources "
    "(add search.lodo: true to the search, and run it again)"
)


class SearchStudy(StoredStudy):
    """One method on one choice of sources, as raydg searched it."""

    def __init__(
        self,
        folder: Folder,
        manifest: Manifest,
        plan: StudyRecord,
        trials: Sequence[Trial],
        details: Details,
        old_faults: OldFaults,
        answers: StoredAnswers,
    ) -> None:
        self.folder, self.manifest, self.plan = folder, manifest, plan
        self.details, self.old_faults, self._answers = details, old_faults, answers
        self.trials = {trial.number: trial for trial in trials}
        self.search = plan.adapted_search(manifest.search)
        self.rule = self.own_rule = measures.RULE_OF_SCORE[OBJECTIVES[self.search.objective]]
        self.method, self.algorithm = plan.method, plan.algorithm
        self.target, self.scored = plan.target, plan.scored
        self.budget = len(trials) if plan.closed else plan.trials
        self.searched_params = list(plan.space)
        self.dataset, self.demo = manifest.data.name, manifest.data.demo
        self.domains, self.classes = list(manifest.data.domains), manifest.data.classes
        if len(plan.scored) > 1 or len(plan.sources) + len(plan.scored) < len(self.domains):
            self.sources = plan.sources
        self.protocol, self.variant = protocol_and_variant(manifest, plan)
        if plan.recipe:
            self.backbone_label = method_and_backbone(plan.method)[1]
        self.rivals: Sequence[SearchStudy] = ()
        """Under `search.across`, all arms of this study's target, itself included."""
        self.best_label = BEST

    @property
    def dropped(self) -> bool:
        # Only an arm with rivals is closed for good while its first trial is still open.
        has_ended = self.having("complete", "failed")
        return bool(self.plan.closed and self.rivals and not has_ended)

    @property
    def why_closed(self) -> str:
        """`plan.closed` without the figures, so that the studies of a table share a footnote."""
        if self.plan.closed and self.plan.closed != OUT_OF_TIME and not self.trials:
            return "weeded out on a sample of the sources"
        return self.plan.closed or ""

    @property
    def runs(self) -> list[Run]:
        return [run for t in self.trials.values() for run in [*t.runs, *t.confirmations]]

    def having(self, *states: State) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.state in states]

    @property
    def scored_trials(self) -> list[Trial]:
        """The complete trials and those that racing stopped, which all have their first seeds."""
        return [trial for trial in self.having("complete", "pruned") if not trial.was_stopped]

    def stopped(self, rule: Rule) -> list[Trial]:
        """The trials that racing stopped, if they have the rule's score on any seed."""
        return [t for t in self.scored_trials if t.state == "pruned" and t.by_seed(rule.score)]

    def lacks(self, rule: Rule) -> str:
        if rule.score.phase == "lodo" and not self.search.runs_folds:
            return "the search has no leave-one-domain-out runs (search.lodo: true makes them)"
        if rule == ORACLE and not self.scored:
            return "the search holds no domain out"
        # To choose among only the trials that have the score would be to choose by another rule.
        if not all(trial.has(rule.score) for trial in self.having("complete")):
            return _ONLY_THE_WINNER
        if not self.measured(rule):
            return f"the search has runs from before raydg stored {rule.title}"
        return ""

    def measured(self, rule: Rule) -> bool:
        """Whether no run predates the rule's column."""
        if rule not in (measures.VAL_BALANCED, measures.WORST, measures.LODO_BALANCED):
            return True
        runs = (r for r in self.runs if (r.phase == "lodo") == (rule.score.phase == "lodo"))
        scores = (getattr(r, rule.score.column) for r in runs if r.status == "ok")
        return not any(score is None or math.isnan(score) for score in scores)

    @cached_property
    def winner(self) -> Trial | None:
        return None if self.lacks(self.rule) else winner(self.trials.values(), self.rule.score)

    @cached_property
    def fresh_runs(self) -> list[Run]:
        """The winner's runs on fresh seeds, if they all succeeded."""
        # Another rule's winner has fresh runs only by chance, which would mix seeds in an arm.
        if not self.winner or self.rule != self.own_rule or not self.winner.has(SOURCE.score):
            return []
        runs = [run for run in self.winner.confirmations if run.status == "ok"]
        return runs if len(runs) == self.search.confirm_seeds else []

    def answers(self, run: str | None, target: str) -> pd.DataFrame | None:
        return self._answers.of_run(run, [target] if target else self.plan.sources)

    @property
    def estimate(self) -> Estimate | None:
        return estimate_of(self.winner) if self.winner else None

    def is_provisional(self) -> bool:
        return bool(self.winner and self._progress())

    def winners(self) -> list[Record]:
        if not self.winner:
            return []
        won: Record = {"trial": self.winner.number, "params": self.winner.params}
        won["score"] = self.winner.mean(self.rule.score)
        if self.winner.has(SOURCE.score):
            won["val_acc"] = self.winner.mean(SOURCE.score)
            won |= {"test_acc": self.winner.mean(ORACLE.score)} if self.scored else {}
        if self.fresh_runs and self.rule.score.phase != "lodo":
            won["fresh_score"] = fmean(getattr(r, self.rule.score.column) for r in self.fresh_runs)
        if self.fresh_runs and self.scored:
            won["fresh_test_acc"] = fmean(run.test_acc for run in self.fresh_runs)
        return [won]

    def _of_winner(self, target: str, metric: Metric) -> Iterator[Record]:
        if not self.winner or not self.winner.has(SOURCE.score):
            yield {"runs": "search", "note": self.note}
        else:
            yield from self._of_trial(self.winner, "search", target, metric)
            yield from self._of_trial(self.winner, "fresh", target, metric)

    def scores(self, target: str, metric: Metric) -> Iterator[Record]:
        yield from self._of_winner(target, metric)
        first = self.trials.get(0)
        if self.dropped:
            yield {"runs": "untuned", "note": ""}
        elif not first or first.state != "complete":
            yield {"runs": "untuned", "note": "trial 0 lacks some of its seeds"}
        elif not first.has(SOURCE.score):
            yield {"runs": "untuned", "note": f"trial 0 has no score: {_ONLY_THE_WINNER}"}
        else:
            yield from self._of_trial(first, "untuned", target, metric)
        if self.rule == self.own_rule:
            yield from (self._combination(way, target, metric) for way in self.search.combine)

    def on_target(self, trial: Trial, target: str, metric: Metric) -> dict[int, float]:
        """Any trial's score in per cent, for each of its seeds."""
        records = self._of_trial(trial, "search", target, metric)
        if lacking := [record["note"] for record in records if "score" not in record]:
            raise InputError(f"Cannot show {metric.title} of {self.folder}: {lacking[0]}.")
        return {record["seed"]: record["score"] for record in records}

    def _of_trial(self, trial: Trial, kind: str, target: str, metric: Metric) -> list[Record]:
        """The scores of one kind of a trial's runs, or else one record that says why not."""
        runs = self.fresh_runs if kind == "fresh" else trial.runs
        rows = [run._asdict() for run in runs if run.phase != "lodo"]
        rows.sort(key=lambda row: row["seed"])
        note = self._moved_off_the_paper(trial) if kind == "untuned" else self.note
        own = {"runs": kind, "trial": trial.number, "note": note}
        own["per_image"] = self.plan.passes(trial.params)
        if metric.of_classes:
            key = (self.plan.method, self.plan.target, trial.number)
            for row in rows:
                row["counts"] = self.details.counts(*key, row["phase"], row["seed"])
            lacking = sum(not row["counts"] for row in rows)
            if lacking:
                why = f"no confusion counts are stored for {lacking} of {counted(len(rows), 'run')}"
                note = f"in trial 0, {why}" if kind == "untuned" else joined(note, why)
                return [own | {"note": note}]
        return [own | self._score(row, target, metric) for row in rows]

    def _score(self, row: Record, target: str, metric: Metric) -> Record:
        """The score in one stored row, on a target or else on source validation."""
        counts = None
        if metric.of_classes:
            counts = counts_of(row["counts"], target or None)
            score = float(metric.of_classes(class_accuracies(counts, len(self.classes))))
        elif len(self.scored) > 1:
            score = json.loads(row["target_acc"])[target]
        else:
            score = row["test_acc" if target else "val_acc"]
        return {"seed": row["seed"], "score": 100 * score, "counts": counts, "name": row["run"]}

    def _combination(self, way: str, target: str, metric: Metric) -> Record:
        """The present winner's ensemble or soup, which is one value in an arm of its own."""
        label, members = self.plan.method, self.search.confirm_seeds
        arm = f"{label}+{way}{self.method.removeprefix(label)}"
        record = {"arm": arm, "runs": way, "passes": members if way == "ensemble" else 1}
        if not self.winner:
            return record | {"note": self.note}
        # The members of a frozen ensemble share their backbone's passes.
        networks = members if way == "ensemble" and not self.plan.train.frozen else 1
        record["per_image"] = networks * self.plan.passes(self.winner.params)
        row = self.details.combination(label, self.plan.target, self.winner.number, way, members)
        failed = sum(run.status != "ok" for run in self.winner.confirmations)
        if row and row["status"] == "ok" and metric.of_classes and not row["counts"]:
            note = f"no confusion counts are stored for the {way}"
        elif row and row["status"] == "ok":
            record |= self._score(row, target, metric) | {"trial": self.winner.number}
            note = joined(self._warnings, self._progress())
        elif row:
            note = f"the {way} failed ({_first_error([row['error']])})"
        elif failed:
            note = f"no {way}, because {failed} of its {counted(members, 'run')} failed"
        else:
            note = f"the winner's {way} has not been made yet"
        return record | {"note": note}

    @cached_property
    def note(self) -> str:
        if self.winner:
            seeds = self._missing_seeds(self.winner)
            return joined(self._warnings, self._progress(), seeds, self._failures())
        if self.dropped:
            return self.why_closed
        if self.lacks(self.rule):
            return self.lacks(self.rule)
        if not any(trial.runs for trial in self.trials.values()):
            return "no run has finished"
        seeds = counted(self.search.seeds, "seed")
        return joined(f"no trial has finished all of its {seeds}", self._failures())

    @cached_property
    def _warnings(self) -> str:
        """The warnings that all of this study's results carry."""
        faults = joined(*self.old_faults.faults(self.plan))
        batches = "predicts from batches of one domain" if self.plan.predicts_from_batch else ""
        adapted = _ADAPTED if self.plan.train.centre == "domain" and self.scored else ""
        return joined(faults and f"do not rely on this: {faults}", batches, adapted)

    def _progress(self) -> str:
        """Why the winner may still change, if it may."""
        settled = len(self.having("complete", "failed", "pruned"))
        if settled >= self.budget or self.manifest.awaits:
            return awaiting_note(self.manifest)
        return f"provisional: {settled} of {counted(self.budget, 'trial')} finished"

    def _missing_seeds(self, trial: Trial) -> str:
        """What the winner still lacks: runs on all sources, or else runs on fresh seeds."""
        done, due = len(trial.by_seed(SOURCE.score)), self.search.seeds
        if done < due:
            return f"the winner has run on all sources with only {done} of {counted(due, 'seed')}"
        due = self.search.confirm_seeds
        if self.fresh_runs or not due or self.rule != self.own_rule:
            return ""
        done = sum(run.status == "ok" for run in trial.confirmations)
        failed = len(trial.confirmations) - done
        what = f"{failed} of {due} failed" if failed else f"{done} of {due} have run"
        return f"on the search's seeds, because of the fresh seeds {what}"

    def _failures(self) -> str:
        failed = self.having("failed")
        if not failed:
            return ""
        error = _first_error([run.error for run in failed[0].runs if run.status == "failed"])
        return f"{len(failed)} of {counted(self.budget, 'trial')} failed and cannot win ({error})"

    def _moved_off_the_paper(self, first: Trial) -> str:
        paper = self.plan.paper
        moved = {name: value for name, value in first.params.items() if value != paper[name]}
        original = settings({name: paper[name] for name in moved})
        return f"trial 0 has {settings(moved)}, not the paper's {original}" if moved else ""


def search_studies(folder: Folder, runs: pd.DataFrame) -> list[SearchStudy]:
    manifest, trials = read_standing(folder, {name: runs[name].tolist() for name in TRIAL_COLUMNS})
    if runs.shift_version.nunique() > 1:
        log.warning("%s mixes versions of shifted validation.", folder)
    shared = Details(folder), OldFaults(manifest), StoredAnswers(folder)
    studies = [
        SearchStudy(folder, manifest, plan, trials[plan.method, plan.target], *shared)
        for plan in manifest.studies
    ]
    if manifest.search.across:
        by_target = grouped(studies, lambda study: study.target)
        for study in studies:
            study.rivals = by_target[study.target]
    return studies


def searches(studies: Iterable[StoredStudy]) -> list[SearchStudy]:
    """The studies that raydg ran. A DomainBed sweep has no trials that its seeds share."""
    return [study for study in studies if isinstance(study, SearchStudy)]


def _first_error(errors: Sequence[str | None]) -> str:
    """The alphabetically first error, so that the order of the stored rows does not matter."""
    error = " ".join(min(error or "no reason" for error in errors).split())
    return error if len(error) <= _ERROR_LENGTH else f"{error[:_ERROR_LENGTH]}..."
