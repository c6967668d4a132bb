import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.racing import race, simulate
from raydg.search.racing import Race
from tests.search.simulated import new_study, replay, row

LEADER = [0.80, 0.82, 0.78, 0.81]


def racing(scores):
    return replay(new_study("search.racing=true", f"search.seeds={len(scores[0])}"), scores)


def test_the_bar_after_one_seed():
    # Two trials with no seed effect in common: a residual variance of 4 on one degree of freedom.
    bar = 11 - 0.75 * 2 * (1 - 1 / 2) ** 0.5
    assert Race([[10, 12], [6, 4]]).is_losing([bar - 1e-6])
    assert not Race([[10, 12], [6, 4]]).is_losing([bar + 1e-6])


def test_a_seed_that_is_hard_for_every_trial_is_not_held_against_one():
    complete = [[0.50, 0.90, 0.90], [0.49, 0.89, 0.90]]
    assert not Race(complete).is_losing([0.51])
    assert Race(complete).is_losing([0.45])


def test_a_loser_stops_early_and_cannot_win():
    study = racing([LEADER, [0.5, 1.0, 1.0, 1.0], [0.9] * 4])
    assert [trial.state for trial in study.trials] == ["complete", "pruned", "complete"]
    assert (study.trials[1].pruned_after, len(study.rows), study.winner.number) == (1, 9, 2)


def test_seeds_that_ran_ahead_do_not_revive_a_pruned_trial():
    study = racing([LEADER])
    study.add_trial(study.plan.first)
    started = [study.start_next(), study.start_next(), study.start_next(ahead=True)]
    assert [slot and slot.seed for slot in started] == [0, None, 1]
    study.record(row(started[0], 0.1))
    assert study.prune() == [study.trials[1]]
    study.record(row(started[2], 9.9))
    assert (study.trials[1].state, study.winner.number) == ("pruned", 0)
    assert study.start_next(ahead=True) is None


def test_one_seed_leaves_nothing_to_race():
    assert racing([[0.5], [0.1], [0.7]]).winner.number == 2


@given(st.lists(st.lists(st.floats(0, 1), min_size=4, max_size=4), min_size=1, max_size=8))
def test_the_winner_and_the_papers_setting_have_all_their_seeds(scores):
    study = racing(scores)
    for number in (0, study.winner.number):
        assert sum(slot.trial == number for slot in study.rows) == 4
    assert not study.has_open_trials


@pytest.mark.parametrize("workers", [1, 8])
def test_racing_saves_runs_and_keeps_the_winners_quality(workers):
    saving, regret = simulate(spread=1.0, shared=0.0, workers=workers, studies=40)
    assert saving > 2.5
    assert regret < 0.15


def test_racing_ends_with_more_workers_than_runs():
    scores = np.array([LEADER, [0.1] * 4, [0.9] * 4])
    assert race(scores, workers=50).winner == 2
