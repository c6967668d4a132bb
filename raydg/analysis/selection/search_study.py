"""A study of a raydg search: its trials, and the choice among them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from raydg.analysis.selection.rules import BALANCED, LODO, ORACLE, SOURCE, WORST, Rule
from raydg.analysis.selection.setting import Setting
from raydg.analysis.selection.study import BySeed, Choice, Study, Winner
from raydg.results.audit import Audit
from raydg.results.details import Details
from raydg.results.manifest import Manifest, StudyRecord
from raydg.results.standing import awaiting_note
from raydg.results.trials import Run, State, Trial, winner
from raydg.spec.schema import SearchSpec
from raydg.wording import counted, settings

ERROR_LENGTH = 120


@dataclass(kw_only=True, eq=False)
class SearchStudy(Study):
    """One method on one choice of sources, as raydg searched it."""

    manifest: Manifest
    plan: StudyRecord
    search: SearchSpec
    trials: dict[int, Trial]
    details: Details
    audit: Audit

    @cached_property
    def faults(self) -> list[str]:
        return self.audit.faults(self.plan)

    @property
    def scored(self) -> list[str]:
        return self.plan.scored

    @property
    def setting(self) -> Setting:
        unused = len(self.domains) - len(self.plan.sources) - len(self.scored)
        chosen = unused or len(self.scored) > 1
        return Setting(tuple(self.plan.sources) if chosen else (), bool(self.scored))

    @property
    def classes(self) -> list[str]:
        return self.manifest.data.classes

    @property
    def _shown(self) -> Rule:
        return ORACLE if self.scored else SOURCE

    @property
    def runs(self) -> list[Run]:
        return [run for t in self.trials.values() for run in [*t.runs, *t.confirmations]]

    def having(self, *states: State) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.state in states]

    def by_seed(self, trial: Trial, rule: Rule) -> BySeed:
        return trial.by_seed(rule.score)

    def searched_params(self) -> list[str]:
        return list(self.plan.space)

    def lacks(self, rule: Rule) -> str:
        if rule == LODO and not self.search.runs_folds:
            return "the search has no leave-one-domain-out runs (search.lodo: true makes them)"
        if rule == ORACLE and not self.scored:
            return "the search holds no domain out"
        if rule in (BALANCED, WORST):
            scores = (getattr(r, rule.score.column) for r in self.runs if r.status == "ok")
            if any(score is None or math.isnan(score) for score in scores):
                return f"the search has runs from before raydg stored {rule.title}"
        return ""

    def choose(self, rule: Rule) -> Choice:
        if why := self.lacks(rule):
            return Choice(self, rule, note=why)
        if not (trial := winner(self.trials.values(), rule.score)):
            return Choice(self, rule, note=self._why_no_winner())
        fresh, unconfirmed = self._confirmation(trial, rule)
        fresh_scores = [getattr(run, rule.score.column) for run in fresh if rule != LODO]
        won = Winner(
            trial=trial.number,
            params=trial.params,
            score=trial.mean(rule.score),
            val_acc=trial.mean(SOURCE.score),
            test_acc=trial.mean(ORACLE.score) if self.scored else math.nan,
            confirmed_score=fmean(fresh_scores) if fresh_scores else None,
        )
        confirmed = dict(sorted((r.seed, getattr(r, self._shown.score.column)) for r in fresh))
        searched, progress = self.by_seed(trial, self._shown), self.progress()
        note = self.noted(progress, unconfirmed, self._failures())
        return Choice(self, rule, [won], searched, confirmed, note, provisional=bool(progress))

    def noted(self, *notes: str) -> str:
        """The note of a result, with the marks that all of this study's results carry."""
        mark = "predicts from batches of one domain" if self.plan.predicts_from_batch else ""
        faulty = f"do not rely on this: {'; '.join(self.faults)}" if self.faults else ""
        return "; ".join(filter(None, [faulty, mark, *notes]))

    def untuned(self, rule: Rule) -> tuple[BySeed, str]:
        if 0 not in self.trials or self.trials[0].state != "complete":
            return {}, "trial 0 lacks some of its seeds"
        first, paper = self.trials[0].params, self.plan.paper
        moved = {name: value for name, value in first.items() if value != paper[name]}
        original = settings({name: paper[name] for name in moved})
        caveat = f"trial 0 has {settings(moved)}, not the paper's {original}" if moved else ""
        return self.by_seed(self.trials[0], self._shown), caveat

    def _confirmation(self, trial: Trial, rule: Rule) -> tuple[list[Run], str]:
        """The winner's fresh runs if they all succeeded, or else why they are not used."""
        due = self.search.confirm_seeds
        # Another rule's winners have fresh runs only by chance, which would mix seeds in a row.
        if not due or rule != self.own_rule:
            return [], ""
        done = sum(run.status == "ok" for run in trial.confirmations)
        if done == due:
            return trial.confirmations, ""
        failed = len(trial.confirmations) - done
        what = f"{failed} of {due} failed" if failed else f"{done} of {due} have run"
        return [], f"on the search's seeds, because of the fresh seeds {what}"

    def progress(self) -> str:
        settled = len(self.having("complete", "failed", "pruned"))
        if settled >= self.budget or self.manifest.awaits:
            return awaiting_note(self.manifest)
        return f"provisional: {settled} of {counted(self.budget, 'trial')} finished"

    def _failures(self) -> str:
        if not (failed := self.having("failed")):
            return ""
        errors = [run.error or "no reason" for run in failed[0].runs if run.status != "ok"]
        error = brief(min(errors))
        return f"{len(failed)} of {counted(self.budget, 'trial')} failed and cannot win ({error})"

    def _why_no_winner(self) -> str:
        if not any(trial.runs for trial in self.trials.values()):
            return "no run has finished"
        waiting = f"no trial has finished all of its {counted(self.search.seeds, 'seed')}"
        return "; ".join(filter(None, [waiting, self._failures()]))


def brief(error: str) -> str:
    error = " ".join(error.split())
    return error if len(error) <= ERROR_LENGTH else f"{error[:ERROR_LENGTH]}..."


def searches(studies: Iterable[Study]) -> list[SearchStudy]:
    """Those that raydg ran. A DomainBed sweep has no trials that seeds share, and no curves."""
    return [study for study in studies if isinstance(study, SearchStudy)]
