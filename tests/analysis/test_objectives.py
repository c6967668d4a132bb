import pytest

from raydg.analysis import domain_table, objective_quality
from raydg.analysis.tables.formats import as_text
from raydg.analysis.tables.objectives import quality_tables
from raydg.errors import InputError
from tests.analysis.folders import Search, counts

PROPOSALS = [{"beta": n / 10} for n in range(3)]


def four_trials():
    def score(run):
        luck = [0.1, -0.1, 0.0][run.seed]  # Seed 0 flatters every trial.
        columns = {
            "test_acc": [0.60, 0.62, 0.64, 0.70],
            "val_acc": [0.84, 0.83, 0.82, 0.81],
            "val_shifted": [0.50, 0.53, 0.52, 0.54],
            "val_loss": [0.9, 0.8, 0.7, 0.6],
        }
        return {name: values[run.trial] + luck for name, values in columns.items()}

    return Search(score, proposals=PROPOSALS, targets="a")


def measured(folder, pool):
    frame = objective_quality(folder)
    return frame[frame.pool == pool].set_index("objective")


def test_correlation_and_regret_by_hand(tmp_path):
    rows = measured(four_trials().write(tmp_path), "complete")
    assert set(rows.method) == {"faft"}
    expected = {"source": -1, "shifted": 0.8, "loss": 1}
    assert rows.spearman.dropna().to_dict() == pytest.approx(expected)
    expected = {"source": 10, "shifted": 0, "loss": 0, "first": 10, "random": 6}
    assert rows.regret.to_dict() == pytest.approx(expected)


def test_the_gain_counts_each_target_once_and_follows_the_metric(tmp_path, raydg):
    def score(run):
        """Trial 1 validates best, and gains on the rare class while it loses on the common one."""
        right = [90, 2] if run.trial == 0 else [80, {"a": 6, "b": 7, "c": 8}[run.target]]
        matrix = [[right[0], 90 - right[0]], [10 - right[1], right[1]]]
        own = {"test_acc": sum(right) / 100, "counts": [counts(run.target, matrix)]}
        return own | {"val_acc": 0.5 + run.trial / 10}

    Search(score, methods=["faft", "fast"], proposals=PROPOSALS[:1]).write(tmp_path)
    assert list(measured(tmp_path, "complete").gain["source"]) == pytest.approx([-6, -5, -4] * 2)
    text = " ".join(as_text(*quality_tables(objective_quality(tmp_path, "balanced"))).split())
    # The gains are 14.4, 19.4 and 24.4, and t is 4.303 with two degrees of freedom.
    assert "all methods source validation accuracy 6 - 79.4 0.00 +19.44 ± 12.42" in text
    assert raydg("report", tmp_path, "--metric=balanced", "--out", tmp_path / "report.html")[0] == 0
    assert "+19.44 ± 12.42" in (tmp_path / "report.html").read_text()


def test_a_report_says_so_if_only_the_winner_has_the_metric(tmp_path, raydg):
    def score(run):
        stored = {"counts": [counts(run.target, [[9, 1], [2, 8]])]} if run.trial == 0 else {}
        return stored | {"test_acc": 0.85, "val_acc": 0.9 - run.trial / 10}

    Search(score, proposals=PROPOSALS[:1], targets="a").write(tmp_path)
    assert raydg("report", tmp_path, "--metric=balanced", "--out", tmp_path / "report.html")[0] == 0
    assert "Cannot show balanced accuracy" in (tmp_path / "report.html").read_text()


def test_a_metric_needs_the_counts(tmp_path):
    with pytest.raises(InputError, match="no confusion counts"):
        objective_quality(four_trials().write(tmp_path), "balanced")


def test_pruned_trials_are_compared_on_the_seeds_that_all_share(tmp_path):
    four_trials().prune(1, after=1).prune(3, after=2).write(tmp_path)
    everything, complete = measured(tmp_path, "all"), measured(tmp_path, "complete")
    assert (set(everything.trials), set(everything.seeds)) == ({4}, {1})
    assert everything.spearman["source"] == pytest.approx(-1)
    assert (everything.trial["source"], everything.regret["source"]) == (0, pytest.approx(10))
    assert (set(complete.trials), set(complete.seeds)) == ({2}, {3})
    assert complete.spearman.isna().all() and complete.regret["source"] == pytest.approx(4)
    text = " ".join(as_text(*quality_tables(objective_quality(tmp_path))).split())
    assert "source validation accuracy 1 - 60.0 4.00 +0.00 1 -1.00 70.0 10.00 +0.00" in text
    assert "All trials, shared seeds: 4 trials on 1 seed" in text


@pytest.mark.parametrize("cap", [None, 16])
def test_the_caption_says_if_the_oracle_saw_only_a_sample(tmp_path, cap):
    Search(proposals=PROPOSALS, data={"root": "/nowhere", "max_per_class": cap}).write(tmp_path)
    text = " ".join(as_text(*quality_tables(objective_quality(tmp_path))).split())
    assert ("of the target too: at most 16 images" in text) == bool(cap)


@pytest.mark.parametrize("rule", ["source", "shifted", "lodo"])
def test_regret_is_the_gap_between_two_tables(tmp_path, rule):
    search = Search(methods="faft", proposals=PROPOSALS, search={"lodo": True})
    search.prune(2, after=1).write(tmp_path)
    gaps = domain_table(tmp_path, "oracle")["mean"] - domain_table(tmp_path, rule)["mean"]
    assert list(measured(tmp_path, "complete").regret[rule]) == pytest.approx(list(gaps[:3]))


def test_nothing_to_choose_between(tmp_path):
    with pytest.raises(InputError, match="two finished trials"):
        objective_quality(Search(methods="erm").write(tmp_path))


def test_folds_that_were_added_after_racing_are_measured_on_the_complete_trials(tmp_path):
    search = Search(methods="faft", targets="a", search={"lodo": True}).prune(2, after=1)
    search.drop(lambda row: (row["trial"], row["phase"]) == (2, "lodo")).write(tmp_path)
    pools = objective_quality(tmp_path).groupby("objective").pool.agg(set)
    assert (pools["lodo"], pools["source"]) == ({"complete"}, {"complete", "all"})
