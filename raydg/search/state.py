"""What the driver knows of a search while it runs. Jobs are made from it, and stored into it."""

import json
import math
import time
from collections import deque
from datetime import UTC, datetime

from raydg.results.schema import Row
from raydg.results.trials import Trial
from raydg.results.writer import SearchWriter
from raydg.search.failures import FailureWatch
from raydg.search.progress import FeatureProgress
from raydg.search.proposals import Proposer
from raydg.search.sharing import StoredRuns
from raydg.search.study import Study, read_studies
from raydg.spec.run import RunConfig, Slot, configure_run
from raydg.spec.schema import Spec


class SearchState:
    """A search's studies, kept in step with its folder."""

    def __init__(self, spec: Spec, writer: SearchWriter, *, retry_failed: bool = False) -> None:
        self.spec, self.folder, self._writer = spec, writer.folder, writer
        self.studies = read_studies(writer.folder, retry_failed=retry_failed)
        self.threads, self.retry_failed = 1, retry_failed
        self.features = FeatureProgress()
        self.problems: list[str] = []
        """The failures of jobs that are not runs. The search ends by raising the first."""
        self.started_or_done: set[object] = set()
        """The keys of the models and combinations for which no further job is needed."""
        # Methods alternate, so that a method that cannot run shows early.
        targets = list(dict.fromkeys(study.plan.target for study in self.studies))
        turns = sorted(self.studies, key=lambda s: (len(s.trials), targets.index(s.plan.target)))
        self.turns = deque(turns)
        """The studies, in the order in which they are offered a free worker."""
        self._by_name = {(study.plan.method, study.plan.target): study for study in self.studies}
        self._stored_runs = StoredRuns(writer)
        self._proposers: dict[Study, Proposer] = {}
        self._failures = FailureWatch([s.plan for s in self.studies if s.runs_left()])
        self._deadline = time.monotonic() + 3600 * (spec.search.max_hours or math.inf)
        for study in self.studies:
            self._prune(study)

    def study_of(self, run: RunConfig) -> Study:
        return self._by_name[run.method, run.target]

    def configure(self, study: Study, slot: Slot) -> RunConfig:
        params, plan = study.trials[slot.trial].params, study.plan
        return configure_run(self.spec, plan, slot, params, plan.fingerprints, self.threads)

    def may_propose(self, study: Study) -> bool:
        # Past the time limit a study still gets its first trial, so that it has a winner.
        in_time = time.monotonic() < self._deadline or not study.trials
        return in_time and len(study.trials) < study.plan.trials

    def is_decided(self, study: Study) -> bool:
        """Whether no trial is open and none will be proposed, so the study's winner stands."""
        return not (study.has_open_trials or self.may_propose(study))

    def propose(self, study: Study) -> None:
        if study not in self._proposers:
            self._proposers[study] = Proposer(study)
        self._store_trial(study, study.add_trial(self._proposers[study].propose()))
        self.turns.remove(study)
        self.turns.append(study)

    def add_run(self, row: Row, curve: Row | None, predictions: bytes | None = None) -> None:
        self._writer.add_run(row, curve, predictions)
        self._stored_runs.add(row)
        study = self._by_name[row["method"], row["target"]]
        study.record(row)
        self._prune(study)
        self._failures.see(row)

    def share_run(self, config: RunConfig, name: str) -> bool:
        """Give `config`'s study its row of the run with this name, if that run is stored."""
        shared = self._stored_runs.as_run_of(config, name)
        if shared:
            self.add_run(*shared)
        return bool(shared)

    def combination(self, key: Row) -> Row | None:
        return self._writer.combinations.get(key)

    def add_combination(self, row: Row) -> None:
        self._writer.combinations.put(row)

    def _prune(self, study: Study) -> None:
        for trial in study.prune():
            self._store_trial(study, trial)

    def _store_trial(self, study: Study, trial: Trial) -> None:
        key = {"method": study.plan.method, "target": study.plan.target, "trial": trial.number}
        new = {"params": json.dumps(trial.params), "proposed_at": datetime.now(UTC)}
        row = self._writer.trials.get(key) or key | new
        self._writer.trials.put(row | {"pruned_after": trial.pruned_after})
