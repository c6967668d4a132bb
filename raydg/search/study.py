"""Which of a study's runs are due, and which trials to stop. This needs no Ray or Optuna."""

from collections.abc import Sequence
from dataclasses import replace

from raydg.results.folder import Folder
from raydg.results.manifest import StudyRecord
from raydg.results.reading import TRIAL_COLUMNS, read_runs, read_trials
from raydg.results.schema import Row
from raydg.results.trials import OBJECTIVES, Run, Trial, best_arm, winner
from raydg.search.racing import Race
from raydg.spec.run import FIRST_CONFIRM_SEED, Slot
from raydg.spec.schema import SearchSpec
from raydg.spec.space import Params

RUN_COLUMNS = [*TRIAL_COLUMNS, "dataset", "seconds", "finished_at"]


class Study:
    """One method on one target while it is searched: its trials, and the runs still to start."""

    def __init__(self, plan: StudyRecord, search: SearchSpec) -> None:
        self.plan, self.search = plan, plan.adapted_search(search)
        self.objective = OBJECTIVES[self.search.objective]
        self.trials: list[Trial] = []
        self.winner: Trial | None = None
        self.closed = plan.closed
        """Why no more trials are proposed, though the budget has some left."""
        self.rivals: Sequence[Study] = ()
        """Under `search.across`, all arms of this study's target, itself included."""
        self.seconds = 0.0
        """The time that its stored runs took."""
        self.rows: dict[Slot, Row] = {}
        self.running: set[Slot] = set()
        self._waiting: dict[int, list[Slot]] = {}
        """For each open trial, the runs that have not yet started, in the order of the seeds."""
        self._race: Race | None = None
        self._retries: list[Slot] = []

    def add_trial(self, params: Params, pruned_after: int | None = None) -> Trial:
        number, holdouts = len(self.trials), self.plan.holdouts(self.search)
        trial = Trial(
            number, params, self.search, len(holdouts), pruned_after, (), self.plan.judged_on
        )
        self.trials.append(trial)
        if pruned_after is None:
            self._waiting[number] = [
                Slot(number, seed, "lodo" if holdout else "search", holdout)
                for seed in range(self.search.seeds)
                for holdout in self.plan.runs_of_a_seed(self.search)
            ]
        return trial

    def has_budget_for(self, row: Row) -> bool:
        """A folder keeps the rows of a budget that has since been lowered."""
        confirms = row["phase"] == "confirm"
        seeds = FIRST_CONFIRM_SEED + self.search.confirm_seeds if confirms else self.search.seeds
        return bool(row["trial"] < self.plan.trials and row["seed"] < seeds)

    def retry(self, failed: Row) -> None:
        """Start this failed run first, even if its trial has been stopped or no longer wins."""
        slot = _slot_of(failed)
        self._dequeue(slot)
        self._retries.append(slot)

    def record(self, row: Row) -> None:
        slot = _slot_of(row)
        self.rows[slot] = {name: row[name] for name in RUN_COLUMNS}
        self.seconds += row["seconds"] or 0
        self.running.discard(slot)
        self._dequeue(slot)
        if slot.phase == "confirm":
            return
        run = Run(*(row[name] for name in Run._fields))
        trial = self.trials[slot.trial] = self.trials[slot.trial].with_run(run)
        # Without racing, a failed trial still runs its other seeds, so that a retry can save it.
        is_out = trial.state == "failed" and self._is_raced(trial)
        if not trial.runs_missing or is_out or run.status == "stopped":
            self._waiting.pop(trial.number, None)
        # If the winner's run on all sources has failed, the next best trial takes its place.
        if trial.state == "complete" or (self.winner and self.winner.number == trial.number):
            candidates = [*filter(None, [self.winner]), trial]
            is_simple = trial.state == "complete" and not self.search.cautious
            self.winner = winner(candidates if is_simple else self.trials, self.objective)
            for study in self.rivals or [self]:
                study._race = None

    def start_next(self, *, ahead: bool = False) -> Slot | None:
        """Start a run that is due. `ahead` starts a seed that racing has not yet released."""
        if slot := self._start_one_of(self._retries):
            return slot
        for number, waiting in self._waiting.items():
            if waiting and (ahead or waiting[0].seed <= self._last_released(self.trials[number])):
                return self._start_one_of([waiting.pop(0)])
        return None

    def may_stop(self, slot: Slot) -> bool:
        """Only a trial's first run is judged in the middle. A trial that passes is not hopeless."""
        first = self.plan.runs_of_a_seed(self.search)[0]
        is_first = slot.trial > 0 and (slot.seed, slot.holdout) == (0, first)
        return is_first and self.trials[slot.trial].state == "open"

    def start_for_winner(self) -> Slot | None:
        return self._start_one_of(self.left_for_winner())

    def confirmation_slots(self) -> list[Slot]:
        if not self.winner:
            return []
        seeds = range(FIRST_CONFIRM_SEED, FIRST_CONFIRM_SEED + self.search.confirm_seeds)
        return [Slot(self.winner.number, seed, "confirm") for seed in seeds]

    def left_for_winner(self) -> list[Slot]:
        """The winner's runs on all sources, where trials have none, and then its fresh seeds."""
        if not self.winner:
            return []
        seeds = range(self.search.seeds if self.search.runs_only_folds else 0)
        slots = [Slot(self.winner.number, seed) for seed in seeds] + self.confirmation_slots()
        return [slot for slot in slots if slot not in self.rows]

    def prune(self) -> list[Trial]:
        """Stop the trials that are losing, and return them."""
        unfinished = (self.trials[number] for number, slots in self._waiting.items() if slots)
        judged = [trial for trial in unfinished if self._is_raced(trial) and trial.scores]
        if not judged or not self.winner:
            return []
        if not self._race:
            complete = [trial for trial in self.trials if trial.state == "complete"]
            leader = self.leader
            to_beat = [leader.winner] if leader and leader.winner and leader is not self else []
            self._race = Race([trial.scores for trial in complete + to_beat])
        race = self._race
        stopped = [
            replace(t, pruned_after=len(t.scores)) for t in judged if race.is_losing(t.scores)
        ]
        for trial in stopped:
            self.trials[trial.number] = trial
            del self._waiting[trial.number]
        return stopped

    def abandon(self) -> None:
        """Start no more of the open trials' runs. A later command takes them up again."""
        self._waiting.clear()

    @property
    def leader(self) -> "Study | None":
        """Under `search.across`, the arm that has the target's best winner so far."""
        return best_arm({study: study.winner for study in self.rivals})

    @property
    def has_open_trials(self) -> bool:
        return bool(self._waiting)

    @property
    def trials_left(self) -> int:
        return 0 if self.closed else self.plan.trials - len(self.trials)

    @property
    def is_decided(self) -> bool:
        """Whether no trial is open and none will be proposed, so the study's winner stands."""
        return not (self.has_open_trials or self.trials_left)

    def runs_promised(self) -> int:
        """The runs that remain if no further trial is proposed."""
        if self.is_decided or not self.trials:
            return len(self.left_for_winner())
        return self._runs_of_open_trials() + self.plan.run_count(self.search, 0)

    def _runs_of_open_trials(self) -> int:
        return sum(self.trials[number].runs_missing for number in self._waiting)

    def runs_left(self) -> int:
        """At most this many runs remain."""
        retried = {s for s in self._retries if s.phase == "confirm" or s.trial not in self._waiting}
        of_open_trials, unproposed = self._runs_of_open_trials(), self.trials_left
        if not (of_open_trials or unproposed):
            return len(retried.union(self.left_for_winner()))
        to_come = of_open_trials + self.plan.run_count(self.search, unproposed)
        return to_come + len(retried.difference(self.left_for_winner()))

    def _start_one_of(self, slots: list[Slot]) -> Slot | None:
        slot = next((slot for slot in slots if slot not in self.running), None)
        if slot:
            self.running.add(slot)
        return slot

    def _dequeue(self, slot: Slot) -> None:
        for slots in (self._retries, self._waiting.get(slot.trial, [])):
            if slot in slots:
                slots.remove(slot)

    def _is_raced(self, trial: Trial) -> bool:
        """The paper's setting always gets all its seeds: tuning is measured against it."""
        return (self.search.racing or self.search.across) and trial.number > 0

    def _last_released(self, trial: Trial) -> int:
        """The highest seed of this trial that racing lets start."""
        sets_the_bar = not self.winner and trial.number == next(iter(self._waiting))
        awaits_rungs = self.search.early_stopping and trial.number > 0 and not trial.scores
        if sets_the_bar or not (self._is_raced(trial) or awaits_rungs):
            return self.search.seeds
        # Waves grow, so that a good trial finishes soon and raises the bar for the others.
        return len(trial.scores) * 3 // 2 if self.winner else 0


def _slot_of(row: Row) -> Slot:
    return Slot(*(row[name] for name in Slot._fields))


def read_studies(folder: Folder, *, retry_failed: bool = False) -> list[Study]:
    """Read the studies as a search would take them up. Reading needs no lock."""
    runs = read_runs(folder, RUN_COLUMNS)
    manifest, trials = read_trials(folder, runs)
    search = manifest.search
    studies = {(plan.method, plan.target): Study(plan, search) for plan in manifest.studies}
    for key, study in studies.items():
        if search.across:
            study.rivals = [arm for arm in studies.values() if arm.plan.target == study.plan.target]
        for trial in trials[key]:
            study.add_trial(trial.params, trial.pruned_after)
    for values in zip(*runs.values(), strict=True):
        row = dict(zip(runs, values, strict=True))
        study = studies[row["method"], row["target"]]
        if not study.has_budget_for(row):
            continue
        if retry_failed and row["status"] == "failed":
            study.retry(row)
        else:
            study.record(row)
    for study in studies.values():
        if study.closed and study.rivals and not study.winner:
            study.abandon()  # Its open trial waits for a command that opens it again.
    return list(studies.values())
