import pytest

from raydg.spec.run import Slot
from tests.search.simulated import drain, new_study, replay, row


def test_the_best_mean_wins_and_the_earlier_trial_takes_a_tie():
    study = replay(new_study("search.seeds=2"), [[0.9, 0.1], [0.5, 0.7], [0.7, 0.5]])
    assert (study.winner.number, study.winner.value) == (1, pytest.approx(0.6))


def test_the_lowest_loss_wins():
    study = replay(new_study("search.seeds=1", "search.objective=val_loss"), [[0.9], [0.2], [0.5]])
    assert study.winner.number == 1


def test_a_trial_with_a_failed_seed_cannot_win():
    study = replay(new_study("search.seeds=3"), [[0.1, 0.1, 0.1], [0.9, None, 0.9]])
    assert [trial.state for trial in study.trials] == ["complete", "failed"]
    assert study.winner.number == 0


def test_lodo_scores_a_trial_by_the_sources_it_left_out():
    study = new_study("search.seeds=1", "search.objective=lodo")
    scores = {None: [0.9, 0.1], "b": [0.2, 0.6], "c": [0.4, 0.8]}
    for _ in range(2):
        study.add_trial(study.plan.first)
        drain(study, lambda slot: scores[slot.holdout][slot.trial])
    assert [trial.value for trial in study.trials] == pytest.approx([0.3, 0.7])


def test_a_lodo_winner_that_fails_on_all_sources_gives_way_to_the_next():
    study = new_study("search={trials: 2, seeds: 2, objective: lodo}")
    assert study.runs_left() == 2 * 2 * 2 + 2
    replay(study, [[0.1, 0.1], [0.9, 0.9]])
    assert (study.left_for_winner(), study.runs_left()) == ([Slot(1, 0), Slot(1, 1)], 2)
    study.record(row(study.start_for_winner(), None))
    assert [trial.state for trial in study.trials] == ["complete", "failed"]
    assert study.left_for_winner() == [Slot(0, 0), Slot(0, 1)]


def test_only_the_winner_is_confirmed_and_on_fresh_seeds():
    study = replay(new_study("search.seeds=1", "search.confirm_seeds=2"), [[0.1], [0.9], [0.5]])
    assert study.left_for_winner() == [Slot(1, 1_000_000, "confirm"), Slot(1, 1_000_001, "confirm")]
    study.record(row(study.start_for_winner(), 0.0))
    assert study.winner.value == 0.9


def test_a_retry_also_reaches_stopped_trials_and_earlier_winners():
    study = new_study("search={trials: 3, seeds: 2, racing: true, confirm_seeds: 1}")
    replay(study, [[0.5, 0.5], [0.1, 0.1], [0.9, 0.9]])
    assert [trial.state for trial in study.trials] == ["complete", "pruned", "complete"]
    failed = [Slot(1, 1), *(Slot(trial, 1_000_000, "confirm") for trial in (0, 2))]
    for slot in failed:
        study.retry(row(slot, None))
    assert study.runs_left() == 3
    assert list(iter(study.start_next, None)) == failed and not study.start_for_winner()
    for slot in failed:
        study.record(row(slot, 1.0))
    assert (study.runs_left(), study.trials[1].state, study.winner.number) == (0, "pruned", 2)


def test_a_retried_run_of_an_open_trial_starts_once():
    study = new_study("search={trials: 1, seeds: 3}")
    study.add_trial(study.plan.first)
    study.retry(row(Slot(0, 2), None))
    assert study.runs_left() == 3
    assert [slot.seed for slot in iter(study.start_next, None)] == [2, 0, 1]


def test_without_racing_all_seeds_of_a_trial_start_at_once():
    study = new_study()
    study.add_trial(study.plan.first)
    assert [slot.seed for slot in iter(study.start_next, None)] == list(range(10))
