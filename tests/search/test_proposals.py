import itertools

import pytest
from optuna.trial import TrialState

from raydg.search.proposals import STARTUP_TRIALS, Proposer, optuna_trial, sampler_trial
from tests.search.simulated import drain, new_study, replay

SAMPLERS = ["tpe", "gp", "random", "grid"]
SMALL_SPACE = "space={k: [1, 2, 4], beta: {low: 0.3, high: 0.5, step: 0.1}}"


def searched(trials, *overrides, score=lambda params: params["beta"], restart=False):
    study = new_study("search.seeds=1", *overrides)
    proposer = Proposer(study)
    for _ in range(trials):
        study.add_trial((Proposer(study) if restart else proposer).propose())
        drain(study, lambda slot: score(study.trials[slot.trial].params))
    return [trial.params for trial in study.trials]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_no_configuration_repeats_and_the_first_is_the_papers_moved_into_the_space(sampler):
    proposals = searched(9, f"search.sampler={sampler}", SMALL_SPACE)
    points = [(params["k"], params["beta"]) for params in proposals]
    assert points[0] == (2, 0.3)
    assert sorted(points) == list(itertools.product([1, 2, 4], [0.3, 0.4, 0.5]))
    assert {params["alpha"] for params in proposals} == {0.75}


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_a_resumed_study_proposes_what_an_undisturbed_one_does(sampler):
    overrides = [f"search.sampler={sampler}", *[SMALL_SPACE] * (sampler == "grid")]
    assert searched(9, *overrides, restart=True) == searched(9, *overrides)


def test_the_search_seed_changes_the_proposals():
    assert searched(2)[1] != searched(2, "search.seed=1")[1]


@pytest.mark.parametrize("objective", ["val_acc", "val_loss"])
def test_tpe_moves_the_way_of_the_objective(objective):
    space = "space={beta: {low: 0.0, high: 0.9}}"
    late = [params["beta"] for params in searched(20, space, f"search.objective={objective}")[10:]]
    mean = sum(late) / len(late)
    assert mean > 0.6 if objective == "val_acc" else mean < 0.3


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 20), ("gp", 10)])
def test_a_sampler_learns_to_keep_out_of_a_region_that_fails(sampler, trials):
    def score(params):
        return None if params["lr"] > 0.03 else 0.5 + params["lr"]

    space = "space={lr: {low: 1e-5, high: 1, log: true}}"
    learnt = searched(trials, space, f"search.sampler={sampler}", score=score)[STARTUP_TRIALS:]
    assert sum(score(params) is None for params in learnt) < len(learnt) / 2


@pytest.mark.parametrize(("objective", "sign"), [("val_acc", 1), ("val_loss", -1)])
def test_the_gp_learns_from_stopped_trials_without_their_seeds_luck(objective, sign):
    # Seed 0 flatters trial 0 by 0.4, so the stopped trial's 0.45 is far below the leader's 0.5.
    scores = [[sign * score for score in row] for row in ([0.9, 0.3, 0.3], [0.45, 0.0, 0.0])]
    search = f"search={{seeds: 3, racing: true, sampler: gp, objective: {objective}}}"
    study = replay(new_study(search), scores)
    assert study.trials[1].pruned_after == 1
    told = sampler_trial(study, study.trials[1])
    assert (told.state, told.value) == (TrialState.COMPLETE, pytest.approx(sign * 0.05))


def test_running_trials_are_not_proposed_again():
    study = new_study(SMALL_SPACE)
    proposer = Proposer(study)
    for _ in range(9):
        study.add_trial(proposer.propose())
    assert len({(trial.params["k"], trial.params["beta"]) for trial in study.trials}) == 9


def test_optuna_sees_each_trials_fate():
    scores = [[0.8, 0.9], [0.1, 0.1], [None, 0.9]]
    study = replay(new_study("search.seeds=2", "search.racing=true"), scores)
    trials = [optuna_trial(study, trial) for trial in study.trials]
    assert [t.state for t in trials] == [TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL]
    assert [t.value for t in trials] == [pytest.approx(0.85), None, None]
