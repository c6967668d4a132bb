import json

import pandas as pd
import pytest
import scipy.stats

from raydg.analysis import compare_methods
from tests.analysis.folders import Search

SEED_EFFECT = [0.0, 0.2, 0.1, 0.05, 0.15]
WOBBLE = [0.002, -0.002, 0.0, 0.001, -0.001]
FIVE = {"seeds": 5}


def averages(frame, question):
    return frame[(frame.question == question) & (frame.target == "average")].set_index("method")


def test_differences_are_scipys_with_bonferroni(tmp_path):
    Search(methods=["mixstyle", "erm", "coral"], space={}, search={"seeds": 5}).write(tmp_path)
    runs = pd.read_parquet(tmp_path / "runs")
    wide = 100 * runs.pivot(index="seed", columns=["method", "target"], values="test_acc")
    frame = compare_methods(tmp_path)
    assert len(frame) == 8 and set(frame.against) == {"erm"}
    for row in frame.itertuples():
        average = row.target == "average"
        sides = [
            wide[m].mean(axis=1) if average else wide[m, row.target] for m in (row.method, "erm")
        ]
        test, family = scipy.stats.ttest_rel(*sides), 2 if average else 6
        assert (row.low, row.high) == pytest.approx(
            tuple(test.confidence_interval(1 - 0.05 / family))
        )
        assert row.p == pytest.approx(min(1, family * test.pvalue))


def test_the_answers(tmp_path, raydg):
    gains = {"erm": 0.0, "coral": 0.03, "mixstyle": -0.03, "fact": 0.0005, "erm-avg": 0.0}

    def score(run):
        gain = gains[run.method]
        return {"test_acc": 0.5 + SEED_EFFECT[run.seed] + gain + WOBBLE[run.seed] * bool(gain)}

    Search(score, methods=list(gains), space={}, search=FIVE).write(tmp_path)
    lines = raydg("compare", tmp_path)[1].splitlines()
    assert lines[0] == "Did the method beat erm on toy?"
    assert lines[4].startswith("coral     +3.0* ±") and lines[5].startswith("mixstyle  -3.0* ±")
    answers = [line.split("  ")[-1].strip() for line in lines[4:8]]
    assert answers == ["yes", "no, worse", "cannot tell", "no, the same"]
    against_coral = averages(compare_methods(tmp_path, "Coral"), "control")
    assert against_coral["mean"]["erm"] == pytest.approx(-3)


@pytest.mark.parametrize("seeds", [2, 4])
def test_under_five_seeds_there_is_no_verdict(tmp_path, raydg, seeds):
    def score(run):
        return {"test_acc": 0.5 + (0.3 + WOBBLE[run.seed]) * (run.method == "coral")}

    Search(score, methods=["erm", "coral"], space={}, search={"seeds": seeds}).write(tmp_path)
    row = raydg("compare", tmp_path)[1].splitlines()[4]
    assert "+30.0" in row and "*" not in row and row.endswith("too few seeds")
    frame = compare_methods(tmp_path)
    assert set(frame.verdict) == {"unclear"} and (frame.p < 0.05).all()


def test_searches_of_different_images_are_not_compared(tmp_path, raydg):
    erm = Search(methods="erm", space={}).write(tmp_path / "erm")
    coral = Search(methods="coral", space={}, images="others").write(tmp_path / "coral")
    status, out, errors = raydg("compare", erm, coral)
    assert (status, out) == (2, "") and f"{erm} and {coral} ran on different images" in errors
    assert raydg("report", erm, coral, "--out", tmp_path / "page.html")[0] == 0
    page = (tmp_path / "page.html").read_text()
    assert "ran on different images" in page and "Did the method beat" not in page


def test_a_few_seeds_that_gain_as_many_images_prove_nothing(tmp_path, raydg):
    def score(run):
        return {"test_acc": 0.5 + SEED_EFFECT[run.seed] + 0.01 * (run.method == "coral")}

    folder = Search(score, methods=["erm", "coral"], space={}, search=FIVE).write(tmp_path / "out")
    printed = " ".join(raydg("compare", folder)[1].split())
    assert "coral +1.0 +1.0 +1.0 +1.0 cannot tell" in printed
    assert "the same on a few seeds has no interval" in printed
    row = json.loads(raydg("compare", folder, "--format", "json")[1])[-1]
    assert (row["low"], row["high"], row["p"]) == (None, None, 0.0625)
    raydg("report", folder, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "cannot tell" in page and "± nan" not in page


def test_tuning_is_the_validation_winner_against_trial_0(tmp_path):
    def score(run):
        gain = [0.0, 0.06 + WOBBLE[run.seed], 0.2][run.trial]
        winner = 0 if run.target == "c" else 1
        return {
            "val_acc": float(run.trial == winner),
            "test_acc": 0.5 + SEED_EFFECT[run.seed] + gain,
        }

    tuning = compare_methods(Search(score, search=FIVE).write(tmp_path)).query(
        "question == 'tuning'"
    )
    assert list(tuning["mean"]) == pytest.approx([6, 6, 0, 4])
    assert list(tuning.verdict) == ["better", "better", "unclear", "better"]
    assert list(tuning.note) == ["", "", "trial 0 won", ""]


def test_an_answer_during_the_search_is_provisional(tmp_path, raydg):
    Search(methods="faft", search=FIVE).drop(lambda row: row["trial"] > 0).write(tmp_path)
    assert "no, the same (provisional)" in raydg("compare", tmp_path)[1]


def test_an_unfinished_control_makes_the_answer_provisional(tmp_path, raydg):
    Search().drop(lambda row: row["trial"] > 0).write(tmp_path)
    against_control = raydg("compare", tmp_path, "--control", "faft")[1].partition("Did tuning")[0]
    assert "(provisional)" in against_control


def test_a_word_in_an_error_makes_nothing_provisional(tmp_path, raydg):
    Search(lambda run: {"error": "provisional API"} if run.trial == 1 else {}).write(tmp_path)
    for command in ("table", "compare"):
        rows = json.loads(raydg(command, tmp_path, "--format", "json")[1])
        assert {row["note"] for row in rows if row["target"] == "average"} == {""}


def test_a_space_without_the_papers_setting_is_noted(tmp_path):
    Search(space={"beta": [0.5, 0.6]}, proposals=[{"beta": 0.6}], methods="faft").write(tmp_path)
    assert "trial 0 has beta=0.5, not the paper's beta=0.35" in compare_methods(tmp_path).note[0]


def test_fresh_seeds_are_used_for_a_whole_row_or_not_at_all(tmp_path):
    def score(run):
        return {"test_acc": 0.5 if run.method == "erm" else 0.52 if run.phase == "confirm" else 0.6}

    search = Search(score, search={"confirm_seeds": 2})
    row = averages(compare_methods(search.write(tmp_path / "all")), "control").loc["faft"]
    assert (row["mean"], row.n) == (pytest.approx(2), 2)
    search.drop(lambda row: (row["method"], row["target"], row["phase"]) == ("erm", "b", "confirm"))
    frame = compare_methods(search.write(tmp_path / "some")).query("question == 'control'")
    assert list(frame["mean"]) == pytest.approx([10] * 4) and "search's seeds" in frame.note[0]


def test_a_missing_control_cell_leaves_no_average(tmp_path):
    Search().drop(lambda row: (row["method"], row["target"]) == ("erm", "b")).write(tmp_path)
    frame = compare_methods(tmp_path).query("question == 'control'")
    assert list(frame.verdict == "missing") == [False, True, False, True]
    assert frame.note[1] == "the control: no run has finished"


def test_one_seed_gives_no_verdict(tmp_path, raydg):
    frame = compare_methods(Search(search={"seeds": 1}).write(tmp_path))
    assert frame.p.isna().all() and set(frame.verdict) == {"unclear"}
    assert "±" not in raydg("compare", tmp_path)[1]


def test_bad_requests(tmp_path, raydg):
    status, _, errors = raydg("compare", Search(methods="erm").write(tmp_path), "--control", "emr")
    assert status == 2 and "Did you mean 'erm'?" in errors
    status, _, errors = raydg("compare", tmp_path)
    assert status == 2 and "nothing to compare" in errors
