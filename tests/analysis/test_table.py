import io
import json
import math

import pandas as pd
import pytest

from raydg import best_configs, domain_table, load_runs
from raydg.errors import InputError
from tests.analysis.folders import Search


def cell(table, method, target):
    (row,) = table[(table.method == method) & (table.target == target)].to_dict("records")
    return row


def words(text):
    return " ".join(text.split())


def each_rule_its_own(run):
    """Each rule prefers another trial, and the trial shows in the target's accuracy."""
    favourites = {"val_acc": 1, "val_shifted": 2, "holdout_acc": 3}
    scores = {name: 0.9 if run.trial == best else 0.5 for name, best in favourites.items()}
    return scores | {"val_loss": 0.1 if run.trial == 4 else 1.0, "test_acc": 0.1 + run.trial / 10}


@pytest.mark.parametrize(
    ("selection", "expected"),
    [("source", 20), ("shifted", 30), ("lodo", 40), ("loss", 50), ("oracle", 60), (None, 30)],
)
def test_selection_rules(tmp_path, selection, expected):
    proposals = [{"beta": n / 10} for n in range(5)]
    search = {"objective": "val_shifted", "lodo": True}
    Search(each_rule_its_own, proposals=proposals, search=search, targets="a").write(tmp_path)
    row = cell(domain_table(tmp_path, selection), "faft", "a")
    assert (row["mean"], row["selection"]) == (pytest.approx(expected), selection or "shifted")


def test_a_rule_without_its_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"search\.lodo: true"):
        domain_table(Search().write(tmp_path), "lodo")


def test_a_tie_goes_to_the_earlier_trial_not_the_better_target(tmp_path):
    def score(run):
        tied = [[0.1, 0.1, 0.1], [0.3, 0.3, 0.0], [0.1 + 0.2, 0.1, 0.2]]
        return {"val_acc": tied[run.trial][run.seed], "test_acc": run.trial / 4}

    assert set(best_configs(Search(score, methods="faft").write(tmp_path)).trial) == {1}


def test_cells_and_the_average_by_hand(tmp_path):
    accuracy = {"a": [0.5, 0.6, 0.7], "b": [0.9, 0.8, 0.7], "c": [0.4, 0.4, 0.7]}
    Search(lambda run: {"test_acc": accuracy[run.target][run.seed]}, methods="erm").write(tmp_path)
    table = domain_table(tmp_path, spread="sem")
    assert list(table.target) == ["a", "b", "c", "average"]
    assert list(table["mean"]) == pytest.approx([60, 80, 50, 190 / 3])
    # The per-seed averages are 60, 60 and 70.
    assert list(table["std"]) == pytest.approx([10, 10, math.sqrt(300), math.sqrt(100 / 3)])
    assert list(table["sem"]) == pytest.approx(list(table["std"] / math.sqrt(3)))


def test_csv_is_tidy_and_agrees_with_pandas_on_the_raw_files(tmp_path, raydg):
    status, out, _ = raydg("table", Search().write(tmp_path), "--format", "csv")
    table = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert list(table) == ["dataset", "method", "target", "mean", "std", "n", "selection"]
    for (method, target), runs in pd.read_parquet(tmp_path / "runs").groupby(["method", "target"]):
        winner = 100 * runs[runs.trial == runs.groupby("trial").val_acc.mean().idxmax()].test_acc
        row = cell(table, method, target)
        assert [row["mean"], row["std"], row["n"]] == pytest.approx(
            [winner.mean(), winner.std(), 3]
        )


def test_caption_and_ranks(tmp_path, raydg):
    accuracy = {"erm": 0.5, "faft": 0.7, "coral": 0.6}
    Search(lambda run: {"test_acc": accuracy[run.method]}, methods=list(accuracy)).write(tmp_path)
    out = raydg("table", tmp_path, "--format", "markdown", "--spread", "ci")[1]
    for text in ("erm | 50.0 ±", "faft | **70.0** ±", "coral | <u>60.0</u> ±"):
        assert text in out
    assert "half the 95% t-interval over 3 seeds" in out
    assert "Selected by source validation accuracy" in out
    assert "Budget per target: 1 trial (erm, coral); 3 trials (faft)" in out


@pytest.mark.parametrize("cap", [None, 16])
def test_the_caption_says_if_the_target_is_only_a_sample(tmp_path, raydg, cap):
    Search(data={"root": "/nowhere", "max_per_class": cap}).write(tmp_path)
    said = "Only a sample of toy was used, of the target too: at most 16 images per domain"
    assert (said in words(raydg("table", tmp_path)[1])) == bool(cap)


def test_one_seed_shows_no_spread(tmp_path, raydg):
    out = raydg("table", Search(search={"seeds": 1}).write(tmp_path))[1]
    assert "±" not in out and "One seed, so no spread" in out


@pytest.mark.parametrize(
    "command",
    [
        *(f"table {format}" for format in ("text", "markdown", "latex", "csv", "json")),
        *(f"best {format}" for format in ("text", "yaml", "json")),
        *(f"compare {format}" for format in ("text", "csv")),
    ],
)
def test_the_oracle_is_labelled_everywhere(tmp_path, raydg, command):
    name, format = command.split()
    arguments = [name, Search().write(tmp_path), "--format", format]
    assert "oracle" in raydg(*arguments, "--selection", "oracle")[1].replace(str(tmp_path), "")
    assert "oracle" not in raydg(*arguments)[1].replace(str(tmp_path), "")


def test_failed_pruned_and_unfinished_trials_cannot_win(tmp_path, raydg):
    def score(run):
        if (run.trial, run.seed) == (1, 2):
            return {"error": "Diverged: at step 7"}
        return {"val_acc": 0.5 + run.trial / 10, "test_acc": 0.4 + run.trial / 10}

    search = Search(score, methods="faft", proposals=[{"beta": n / 10} for n in range(3)])
    search.prune(2, after=1).drop(lambda row: (row["trial"], row["seed"]) == (3, 1)).write(tmp_path)
    first, *_, average = json.loads(raydg("table", tmp_path, "--format", "json")[1])
    assert (first["mean"], first["n"], average["note"]) == (pytest.approx(40), 3, "provisional")
    assert first["note"] == (
        "provisional: 3 of 4 trials finished; "
        "1 of 4 trials failed and cannot win (Diverged: at step 7)"
    )
    assert "Racing stopped 3 of 12 trials" in words(raydg("table", tmp_path)[1])


def test_missing_cells_say_why(tmp_path, raydg):
    def score(run):
        return {"error": "Out of memory"} if (run.target, run.seed) == ("a", 1) else {}

    Search(score, methods="erm").drop(lambda row: row["target"] == "b").write(tmp_path)
    assert list(domain_table(tmp_path)["mean"].isna()) == [True, True, False, True]
    out = words(raydg("table", tmp_path)[1])
    assert "[1] no trial has finished all of its 3 seeds; 1 of 1 trial failed" in out
    assert "[2] no run has finished [3] no average without a result for a, b" in out
    assert "Out of memory" in raydg("table", tmp_path, "--format", "csv")[2]


def test_fresh_seeds_are_shown_with_the_shrinkage(tmp_path, raydg):
    def score(run):
        fresh = run.phase == "confirm"
        return {"val_acc": 0.85 if fresh else 0.9, "test_acc": 0.6 if fresh else 0.7}

    search = Search(score, methods="erm", search={"confirm_seeds": 2})
    row = cell(domain_table(search.write(tmp_path / "done")), "erm", "average")
    assert (row["mean"], row["n"]) == (pytest.approx(60), 2)
    out = words(raydg("table", tmp_path / "done")[1])
    assert "went from 90.0 to 85.0 and target accuracy went from 70.0 to 60.0" in out

    search.drop(lambda row: row["seed"] == 1_000_001).write(tmp_path / "half")
    assert cell(domain_table(tmp_path / "half"), "erm", "a")["mean"] == pytest.approx(70)
    assert "of the fresh seeds 1 of 2 have run" in words(raydg("table", tmp_path / "half")[1])


def test_targets_split_over_folders_form_one_row(tmp_path):
    parts = [Search(targets=list(names)).write(tmp_path / names) for names in ("c", "ab")]
    whole = domain_table(Search().write(tmp_path / "whole"))
    pd.testing.assert_frame_equal(domain_table(parts), whole)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"recipe": "fast-pacs"}, "recipe"),
        ({"images": "other"}, "images"),
        ({"train": {"epochs": 2}}, "train.epochs"),
    ],
)
def test_other_recipes_or_data_are_not_merged(tmp_path, raydg, change, named):
    one = Search(methods="erm", targets="a").write(tmp_path / "one")
    two = Search(methods="erm", targets="b", **change).write(tmp_path / "two")
    assert set(domain_table([one, two]).method) == {"erm (one)", "erm (two)"}
    assert f"the rows of toy differ in {named}" in words(raydg("table", one, two)[1])


def test_data_sets_stand_side_by_side(tmp_path, raydg):
    one = Search(methods="erm").write(tmp_path / "one")
    two = Search(name="other", domains=("x", "y"), demo=True).write(tmp_path / "two")
    out = raydg("table", one, two, "--format", "markdown")[1]
    assert "| toy: c | toy: Average | other: x | other: y | other: Average |" in out
    assert "| faft |  |  |  |  | " in out and "other is demo data" in out


def test_a_filtered_frame_of_runs_can_be_tabled(tmp_path):
    runs = load_runs(Search().write(tmp_path))
    whole, part = domain_table(tmp_path), domain_table(runs[runs.method == "erm"])
    pd.testing.assert_frame_equal(part, whole[whole.method == "erm"])
