"""Under `objective: lodo`, only a study's winner trains on all sources and has a target score."""

import json

import pytest

from raydg import analysis
from raydg.errors import InputError
from tests.analysis.folders import Search

LEFT_OUT = "target accuracy leaves out 2 complete trials"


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
def test_another_rule_says_which_trials_it_cannot_choose(tmp_path, raydg, rule):
    cell = first_cell(raydg, "table", search().write(tmp_path), "--selection", rule)
    assert cell["mean"] == pytest.approx(60)
    assert cell["note"] == "2 of 3 complete trials did not train on all sources and cannot win"


@pytest.mark.parametrize("seeds", [0, 2])
def test_a_winner_that_lacks_a_seed_on_all_sources_has_no_score(tmp_path, raydg, seeds):
    folder = search(seeds=seeds, confirm_seeds=2).write(tmp_path / "search")
    cell, best = (first_cell(raydg, command, folder) for command in ("table", "best"))
    assert cell["mean"] is None and f"with only {seeds} of 3 seeds" in cell["note"]
    assert (best["trial"], best["test_acc"], best["val_acc"]) == (1, None, None)
    assert first_cell(raydg, "table", folder, "--selection", "oracle")["mean"] is None
    assert raydg("report", folder, "--out", tmp_path / "page.html")[0] == 0


def test_tuning_is_compared_only_if_trial_0_has_a_target_score(tmp_path):
    without = analysis.compare_methods(search().write(tmp_path / "without")).iloc[0]
    assert (without.verdict, without.note) == ("missing", "trial 0 has not trained on all sources")
    both = analysis.compare_methods(search(trained=(0, 1)).write(tmp_path / "both"))
    assert both["mean"][0] == pytest.approx(10)


def test_objectives_and_sensitivity_use_only_the_trials_with_a_target_score(tmp_path, caplog):
    folder = search().write(tmp_path / "one")
    with pytest.raises(InputError, match="two finished trials"):
        analysis.objective_quality(folder)
    levels = analysis.sensitivity_frame(analysis.load_studies(folder))
    assert list(levels.score) == pytest.approx([90, 50, 60])
    assert list(levels.test_acc.fillna(-1)) == pytest.approx([60, -1, -1])
    assert caplog.text.count(LEFT_OUT) == 2
    quality = analysis.objective_quality(search(trained=(1, 2)).write(tmp_path / "two"))
    assert set(quality.trials) == {2} and "first" not in set(quality.objective)


@pytest.mark.parametrize(("trained", "said"), [((1,), LEFT_OUT), ((1, 2), "out 1 complete trial")])
def test_the_report_says_what_its_figures_leave_out(tmp_path, raydg, trained, said):
    folder = search(trained).write(tmp_path / "search")
    raydg("report", folder, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count(said) == 1 + len(trained) and "failed run" not in page
