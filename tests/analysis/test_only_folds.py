"""Under `objective: lodo`, only a study's winner trains on all sources and has a target score."""

import json

import pytest

from raydg import analysis
from raydg.errors import InputError
from tests.analysis.folders import Search

ADVICE = "add search.lodo: true to the search"


def search(trained=(1,), seeds=3, **keys):
    """Trial 1 wins on the left-out sources, and trial 2 would be best on the target."""

    def score(run):
        if run.holdout:
            return {"holdout_acc": [0.5, 0.9, 0.6][run.trial]}
        return {"test_acc": 0.5 + run.trial / 10, "val_acc": 0.8 - run.trial / 10}

    found = Search(score, methods="faft", targets="a", search={"objective": "lodo"} | keys)
    return found.drop(
        lambda row: (
            row["phase"] == "search" and not (row["trial"] in trained and row["seed"] < seeds)
        )
    )


def first_cell(raydg, *words):
    return json.loads(raydg(*words, "--format", "json")[1])[0]


def test_the_winner_is_shown_and_the_others_have_not_failed(tmp_path, raydg):
    cell = first_cell(raydg, "table", search().write(tmp_path))
    assert (cell["mean"], cell["n"], cell["note"]) == (pytest.approx(60), 3, "")
    assert first_cell(raydg, "best", tmp_path)["tied_trials"] == [0, 2]


@pytest.mark.parametrize("rule", ["oracle", "source"])
@pytest.mark.parametrize("trained", [(1,), (1, 2)])
def test_another_rule_is_refused_unless_every_trial_has_its_score(tmp_path, rule, trained):
    with pytest.raises(InputError, match=f"Cannot select by {rule}: .*{ADVICE}"):
        analysis.domain_table(search(trained).write(tmp_path), rule)


@pytest.mark.parametrize(("rule", "mean"), [("oracle", 70), ("source", 50)])
def test_a_folder_whose_trials_all_trained_on_all_sources_has_every_rule(tmp_path, rule, mean):
    folder = search(trained=(0, 1, 2)).write(tmp_path)
    assert analysis.domain_table(folder, rule)["mean"][0] == pytest.approx(mean)


def test_beside_a_study_that_has_the_rule_one_that_lacks_it_shows_no_number(tmp_path, raydg):
    lacking = search().write(tmp_path / "lacking")
    other = Search(methods="erm", targets="a").write(tmp_path / "other")
    cell = first_cell(raydg, "table", lacking, other, "--selection", "oracle")
    assert cell["mean"] is None and ADVICE in cell["note"]


@pytest.mark.parametrize("seeds", [0, 2])
def test_a_winner_that_lacks_a_seed_on_all_sources_has_no_score(tmp_path, raydg, seeds):
    folder = search(seeds=seeds, confirm_seeds=2).write(tmp_path / "search")
    cell, best = (first_cell(raydg, command, folder) for command in ("table", "best"))
    assert cell["mean"] is None and f"with only {seeds} of 3 seeds" in cell["note"]
    assert (best["trial"], best["test_acc"], best["val_acc"]) == (1, None, None)
    with pytest.raises(InputError, match=ADVICE):
        analysis.domain_table(folder, "oracle")
    assert raydg("report", folder, "--out", tmp_path / "page.html")[0] == 0


def test_tuning_is_compared_only_if_trial_0_has_a_target_score(tmp_path):
    without = analysis.compare_methods(search().write(tmp_path / "without")).iloc[0]
    assert without.verdict == "missing" and ADVICE in without.note
    both = analysis.compare_methods(search(trained=(0, 1)).write(tmp_path / "both"))
    assert both["mean"][0] == pytest.approx(10)


def test_what_needs_every_trials_target_score_skips_the_study(tmp_path, raydg):
    folder = search(trained=(1, 2)).write(tmp_path / "search")
    with pytest.raises(InputError, match=ADVICE):
        analysis.objective_quality(folder)
    levels = analysis.sensitivity_frame(analysis.load_studies(folder))
    assert list(levels.score) == pytest.approx([90, 50, 60])
    assert levels.test_acc.isna().all()
    raydg("report", folder, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Left-out source against each parameter" in page and "failed run" not in page
    assert "Target accuracy against" not in page and "against the target" not in page


def test_effects_say_how_to_get_the_scores_that_they_need(tmp_path):
    pytest.importorskip("statsmodels")
    with pytest.raises(InputError, match=ADVICE):
        analysis.parameter_effects(search().write(tmp_path))


def test_a_trial_that_racing_stopped_on_its_folds_is_not_set_against_the_target(tmp_path, raydg):
    """Adding `search.lodo: true` gives the complete trials their runs, and not the stopped ones."""
    folder = search(trained=(1, 2), lodo=True, racing=True).prune(0, 2).write(tmp_path / "search")
    quality = analysis.objective_quality(folder)
    assert (set(quality.pool), set(quality.trials)) == ({"complete"}, {2})
    assert raydg("report", folder, "--out", tmp_path / "page.html")[0] == 0
