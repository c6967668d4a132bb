"""Stopping a hopeless trial in the middle of its first run, with real training."""

import pytest

import raydg as package
from raydg.training.rungs import is_hopeless, level_at
from tests.search.searches import SPEC, search_here

HOPELESS = 1e-7
STOPPING = SPEC | {
    "data": SPEC["data"] | {"max_per_class": 20},
    "methods": ["erm"],
    "train": {"width": 24, "steps": 100, "batch_size": 16, "eval_every": 10, "optimizer": "adam"}
    | {"lr": 0.006, "augment": "none"},
    "space": {"lr": [HOPELESS, 0.006], "weight_decay": [0.0, 1e-5]},
    "search": {"trials": 4, "seeds": 2, "sampler": "grid", "early_stopping": True},
}


def rates(runs):
    return runs.groupby("status").lr.unique().map(set).to_dict()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    search_here(out := tmp_path_factory.mktemp("stopping") / "out", spec=STOPPING)
    return out


def test_a_hopeless_trial_is_one_visible_row_that_no_mean_includes(out, tmp_path, raydg):
    runs = package.load_runs(out)
    stopped = runs[runs.status == "stopped"]
    assert rates(runs) == {"ok": {0.006}, "stopped": {HOPELESS}} and [*stopped.seed] == [0, 0]
    assert stopped[["val_acc", "test_acc", "error"]].isna().all(axis=None)
    last_steps = package.load_curves(out).groupby("trial").step.max()
    assert [*stopped.checkpoint_step] == [*last_steps[stopped.trial]] and max(
        stopped.checkpoint_step
    ) < 100
    whole = search_here(tmp_path / "whole", "search.early_stopping=false", spec=STOPPING)
    assert len(whole) == 8 and package.domain_table(out).equals(package.domain_table(whole))
    assert "early stopping ended 2 of 4 trials" in " ".join(raydg("table", out)[1].split())
    assert "failed run" not in raydg("status", out)[1]
    assert raydg("report", out, "--out", tmp_path / "report.html")[0] == 0
    assert "failed run" not in (tmp_path / "report.html").read_text()
    assert set(package.analysis.objective_quality(out).pool) == {"complete", "all"}


def test_it_survives_a_kill_after_any_run_and_is_not_retried(out, tmp_path):
    for _ in range(6):
        runs = search_here(tmp_path, spec=STOPPING, jobs=1, retry_failed=True)
    columns = ["trial", "seed", "status", "checkpoint_step", "val_loss"]
    assert runs[columns].equals(package.load_runs(out)[columns])
    again = search_here(tmp_path, spec=STOPPING, retry_failed=True)
    assert again.finished_at.equals(runs.finished_at)


def test_trial_0_is_never_stopped_even_with_racing_and_several_workers(tmp_path):
    words = [f"train.lr={HOPELESS}", "search.racing=true", "search.seeds=3"]
    runs = search_here(tmp_path, *words, spec=STOPPING, workers=2)
    assert [*runs[runs.trial == 0].status] == ["ok"] * 3
    assert package.best_configs(tmp_path).params[0]["lr"] == 0.006


def test_a_run_is_judged_by_its_best_so_far_and_never_at_its_last_step():
    curve = {"step": [25, 50, 75, 100], "val_acc": [0.6, 0.4, 0.7, 0.9]}
    assert [level_at(rung, curve, 100) for rung in (0.1, 0.5, 0.6, 0.8)] == [0.6, 0.6, 0.7, None]
    assert is_hopeless({0.5: 0.61}, curve, 100) and not is_hopeless({0.5: 0.6, 0.8: 1}, curve, 100)
