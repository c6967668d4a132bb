"""What the driver knows of a search while it runs. Jobs are made from it, and stored into it."""

import json
import time
from collections import deque
from datetime import UTC, datetime

from raydg.results.manifest import OUT_OF_TIME
from raydg.results.schema import Row
from raydg.results.screens import Screen
from raydg.results.states import SavedStates
from raydg.results.tensorboard import Board
from raydg.results.trials import Trial
from raydg.results.writer import SearchWriter
from raydg.search.clock import Clock
from raydg.search.contest import Contest
from raydg.search.failures import FailureWatch
from raydg.search.progress import FeatureProgress
from raydg.search.proposals import Proposer
from raydg.search.sharing import StoredRuns
from raydg.search.stopping import bars_of
from raydg.search.study import Study, read_studies
from raydg.spec.run import RunConfig, Slot, configure_run
from raydg.spec.schema import Spec
from raydg.spec.space import Params
from raydg.training.frozen.parts import Part, parts_of
from raydg.training.rungs import Bars


class SearchState:
    """A search's studies, kept in step with its folder."""

    def __init__(
        self,
        spec: Spec,
        writer: SearchWriter,
        *,
        retry_failed: bool = False,
        started: float | None = None,
    ) -> None:
        """`started` is the `time.monotonic()` at which the command began."""
        self.spec, self.folder, self._writer = spec, writer.folder, writer
        self.studies = read_studies(writer.folder, retry_failed=retry_failed)
        self.retry_failed = retry_failed
        self.threads = {study.plan.method: 1 for study in self.studies}
        self.features = FeatureProgress()
        self.states = SavedStates(writer.folder)
        self.board: Board | None = None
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
        self.clock = Clock(spec.search, self.studies, started or time.monotonic())
        self.contest = Contest(writer.folder, self.studies)
        self.out_of_time: set[Study] = set()
        """These studies are closed as soon as no other job can start."""
        for name, screen in self.contest.screens.items():
            self.add_screen(name, screen)
        for study in self.studies:
            self._prune(study)
        self._order_turns()
        self.close_studies()

    def study_of(self, run: RunConfig) -> Study:
        return self._by_name[run.method, run.target]

    def configure(self, study: Study, slot: Slot) -> RunConfig:
        return self._configure(study, slot, study.trials[slot.trial].params)

    def bars(self, study: Study, slot: Slot) -> Bars | None:
        """What the run in this slot must reach if it is to go on."""
        return bars_of(study, slot, self._writer.curves.get)

    def first_run(self, study: Study, params: Params | None = None) -> RunConfig:
        """Seed 0 of a trial that need not exist, by default with the study's first setting."""
        return self._configure(study, Slot(0, 0), params or study.plan.first)

    def _configure(self, study: Study, slot: Slot, params: Params) -> RunConfig:
        plan, threads = study.plan, self.threads[study.plan.method]
        return configure_run(self.spec, plan, slot, params, plan.fingerprints, threads)

    def propose(self, study: Study) -> bool:
        """Add a trial to the study if it may have one now, and return whether it got one."""
        if not study.trials_left or study in self.out_of_time:
            return False
        if self.contest.must_wait(study) or self.contest.why_not(study):
            return False
        if study not in self._proposers:
            self._proposers[study] = Proposer(study)
        params = self._proposers[study].propose()
        if self.spec.search.max_hours and not self._has_time_for(study, params):
            self.out_of_time.add(study)
            return False
        self._store_trial(study, study.add_trial(params))
        self.turns.remove(study)
        self.turns.append(study)
        self._order_turns()
        return True

    def close_studies(self) -> bool:
        """Close the studies that will get no more trials, and return whether there were any."""
        reasons = dict.fromkeys((s for s in self.out_of_time if not s.closed), OUT_OF_TIME)
        for arms in {study.plan.target: study.rivals for study in self.studies}.values():
            held_back = {arm: self.contest.why_not(arm) or "" for arm in arms if arm.trials_left}
            # While any arm may still improve or fail, an arm that trails may yet lead.
            if all(held_back.values()) and not any(arm.has_open_trials for arm in arms):
                reasons |= held_back
        for study, reason in reasons.items():
            study.closed = reason
        if reasons:
            self._writer.close_studies(
                {(s.plan.method, s.plan.target): reasons[s] for s in reasons}
            )
        return bool(reasons)

    def add_screen(self, name: str, screen: Screen) -> None:
        self.contest.screens[name] = screen
        for study in self.studies:
            if self.contest.screen_of(study) is screen:
                backbone = study.plan.fingerprints.of_features
                self.clock.seconds_per_image[backbone] = screen.seconds_per_image

    def _has_time_for(self, study: Study, params: Params) -> bool:
        """However late it is, a study gets one trial, or under `across` the cheapest arm does."""
        arms = [arm for arm in study.rivals or [study] if arm.trials or arm.trials_left]
        if not any(arm.trials for arm in arms) and study is min(arms, key=self._first_cost):
            return True
        runs = study.plan.run_count(study.search, 1)
        runs -= study.plan.run_count(study.search, 0) if study.trials else 0
        # An arm with views leaves half of the time to any cheaper ones that have yet to start.
        waiting = self.contest.to_start(study) if study.plan.bank else []
        times = 2 if any(self._first_cost(arm) < self._first_cost(study) for arm in waiting) else 1
        return self.clock.has_time_for(study, runs, self._missing_parts(study, params), times)

    def _first_cost(self, study: Study) -> tuple[bool, float]:
        features = self.clock.feature_seconds(parts_of(self.first_run(study)))
        return not study.plan.train.frozen, features

    def _missing_parts(self, study: Study, params: Params) -> list[Part]:
        parts = [part for part in parts_of(self.first_run(study, params)) if not part.path.exists()]
        # An AdaIN part's true name depends on the trained decoder, and trial 0 has made it.
        return [part for part in parts if part.view.kind != "adain" or not study.trials]

    def _order_turns(self) -> None:
        """Under a time limit, the next turn goes to the study that has spent least."""
        if self.spec.search.max_hours:
            self.turns = deque(sorted(self.turns, key=self.clock.spent))

    def add_run(self, row: Row, curve: Row | None, predictions: bytes | None = None) -> None:
        self._writer.add_run(row, curve, predictions)
        self._stored_runs.add(row)
        if self.board and curve:
            self.board.add(row, curve)
        study = self._by_name[row["method"], row["target"]]
        study.record(row)
        for arm in study.rivals or [study]:
            self._prune(arm)
        self.abandon_if_late(study)
        self._order_turns()
        self._failures.see(row)

    def abandon_if_late(self, study: Study) -> bool:
        """An arm's cost shows only as its first trial runs. If the time then falls short, and a
        rival has a result, the arm is left for a later command."""
        if study.winner or not study.leader:
            return False
        if not self.clock.has_time_for(study):
            self.out_of_time.add(study)
            study.abandon()
        return study in self.out_of_time and not study.has_open_trials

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
