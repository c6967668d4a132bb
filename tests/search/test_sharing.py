"""Studies that ask for the same run share it, and none of them reads its own target's part."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raydg import best_configs, domain_table, load_curves
from raydg.errors import InputError
from raydg.results.files import predictions_file
from raydg.search.schedule import Schedule
from raydg.search.sharing import run_name
from raydg.search.worker import Worker
from raydg.spec.run import RunConfig
from raydg.training import run as training
from tests.search.searches import KEY, SPEC, search_here

DOMAINS = ["a", "b", "c", "d"]
SCORES = ["val_acc", "val_loss", "val_shifted", "val_balanced", "holdout_acc", "checkpoint_step"]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("four"), np.random.default_rng(0)
    for domain in DOMAINS:
        for label in range(3):
            (folder := root / domain / f"class{label}").mkdir(parents=True)
            for i in range(10):
                pixels = random.integers(200, size=(16, 16, 3)) + 25 * (np.arange(3) == label)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
    return SPEC | {
        "data": {"root": str(root), "image_size": 16},
        "methods": ["erm"],
        "targets": "all",
        "space": {"lr": {"low": 0.001, "high": 0.3, "log": True}},
        "search": {"trials": 3, "seeds": 1, "objective": "lodo"},
    }


OUTCOMES = {}


@contextmanager
def trainings():
    """The runs that a search asks a worker for. Each is trained once for this whole file, by its
    full configuration, so a study's own run is never answered with another study's."""
    configs = []

    def counting(config, device=None, real=training.run, **_):
        configs.append(config)
        key = config.model_dump_json()
        if key not in OUTCOMES:
            OUTCOMES[key] = real(config, device)
        return OUTCOMES[key]

    with patch.object(training, "run", counting):
        yield configs


@pytest.fixture(scope="module")
def searched(spec, tmp_path_factory):
    out = tmp_path_factory.mktemp("lodo")
    with trainings() as trained:
        return out, search_here(out, spec=spec), trained


def test_four_targets_leave_one_source_out_in_six_runs(searched):
    out, runs, trained = searched
    folds = runs[runs.phase == "lodo"]
    assert (len(folds), set(runs.status)) == (3 * 4 * 3, {"ok"})
    assert sum(config.phase == "lodo" for config in trained) == folds.run.nunique() == 3 * 6
    for _, rows in folds.groupby("run"):
        assert list(rows.target) == list(rows.holdout)[::-1]
    assert len(list((out / "predictions").iterdir())) == len(trained) == runs.run.nunique()
    assert len(load_curves(out).drop_duplicates(KEY)) == len(runs)


@pytest.mark.parametrize(
    "given",
    [
        [],
        ["methods=[faft]", "train.frozen=true", "search.trials=1"],
        ["methods=[fast]", "style.steps=1", "search.trials=1"],
    ],
    ids=["erm", "frozen", "adain"],
)
def test_a_shared_row_is_the_row_that_its_study_would_have_trained(spec, tmp_path, given):
    out, own = tmp_path / "shared", tmp_path / "alone"
    with trainings() as trained:
        runs = search_here(out, *given, "targets=[a, d]", spec=spec)
    assert ("d", "a") not in {(config.target, config.holdout) for config in trained}
    with trainings():
        alone = search_here(own, *given, "targets=d", spec=spec).sort_values(KEY, ignore_index=True)
    shared = runs[runs.target == "d"].sort_values(KEY, ignore_index=True)
    pd.testing.assert_frame_equal(
        *(
            r.drop(columns=["seconds", "predict_seconds", "finished_at", "folder"])
            for r in (alone, shared)
        )
    )
    for table in ("curves", "confusions"):
        one, other = (pd.read_parquet(folder / table) for folder in (own, out))
        other = other[other.target == "d"]
        assert one.sort_values(KEY).to_json(orient="records") == other.sort_values(KEY).to_json(
            orient="records"
        )


def test_only_the_winner_trains_on_all_sources_unless_search_lodo_is_set(spec, searched, tmp_path):
    out, runs, trained = searched
    whole = runs[runs.phase == "search"].set_index("target").sort_index()
    folds = runs.groupby(["target", "trial"]).holdout_acc.mean().round(12).unstack()
    assert whole.trial.to_dict() == folds.idxmax(axis=1).to_dict()
    assert len(trained) == 3 * 6 + 4
    assert list(domain_table(out)["mean"][:4]) == pytest.approx(list(100 * whole.test_acc))
    for rule in ("source", "oracle"):
        with pytest.raises(InputError, match=r"search\.lodo: true"):
            domain_table(out, rule)

    copy = shutil.copytree(out, tmp_path / "copy")
    with trainings() as more:
        search_here(copy, "search.lodo=true", spec=spec)
    assert [config.phase for config in more] == ["search"] * 2 * 4
    assert domain_table(copy, "source")["mean"].notna().all()
    assert list(domain_table(copy)["mean"]) == list(domain_table(out)["mean"])


def test_a_winner_with_a_seed_to_come_shows_no_score(spec, tmp_path):
    given = ["targets=a", "search.trials=1", "search.seeds=2", "search.save_models=true"]
    assert list(search_here(tmp_path, *given, spec=spec, jobs=7).phase).count("search") == 1
    assert domain_table(tmp_path)["mean"].isna().all()
    search_here(tmp_path, *given, spec=spec, workers=20)
    assert domain_table(tmp_path).n[0] == 2
    assert (tmp_path / "models/erm/a/trial-0.safetensors").exists()


def test_status_counts_the_runs_of_a_new_winner_while_it_shows_the_old(spec, tmp_path, raydg):
    def later_is_better(job, transfer, work=Worker.work):
        report = work(job, transfer)
        return replace(report, measured=report.measured | {"holdout_acc": job.config.trial / 10})

    with trainings(), patch.object(Worker, "work", later_is_better):
        search_here(tmp_path, "targets=a", "search.trials=1", spec=spec)
        search_here(tmp_path, "targets=a", spec=spec, jobs=2 * 3)
    said = raydg("status", tmp_path)[1]
    assert "10 of 11 runs done" in said and " 10/11 " in said and "(trial 0)" in said
    assert domain_table(tmp_path).n[0] == 1


def scramble(out, domain):
    random = np.random.default_rng(0)
    for path in (out / "predictions").iterdir():
        table = pq.read_table(path)
        rows = table.to_pylist()
        for row in (row for row in rows if row["domain"] == domain):
            row["classes"] = random.permutation(row["classes"]).tolist()
            row["log_probabilities"] = list(-np.sort(random.random(3)).astype(np.float16))
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)


def test_noise_in_place_of_a_targets_predictions_changes_no_choice_for_it(spec, tmp_path):
    given, chosen = ["search={trials: 7, seeds: 2, racing: true, objective: lodo}"], {}
    with trainings():
        search_here(tmp_path / "first", *given, "targets=a", spec=spec)
    for noisy in (None, "b", "a"):
        out = shutil.copytree(tmp_path / "first", tmp_path / str(noisy))
        scramble(out, noisy)
        with trainings() as trained:
            runs = search_here(out, *given, "targets=[a, b]", spec=spec)
        runs = runs[runs.target == "b"].sort_values(KEY, ignore_index=True)
        assert len(trained) < len(runs)
        winner = best_configs(out).set_index("target").trial["b"]
        chosen[noisy] = winner, runs[[*KEY, "params", *SCORES]].to_json()
    assert chosen["b"] == chosen[None] != chosen["a"]


def test_workers_that_ask_for_a_run_under_way_wait_for_it(spec, searched, tmp_path):
    with trainings() as trained:
        runs = search_here(tmp_path, spec=spec, workers=20)
    assert len(trained) == len(searched[2])
    ours, theirs = (r.sort_values(KEY, ignore_index=True)[SCORES] for r in (runs, searched[1]))
    pd.testing.assert_frame_equal(ours, theirs)


def test_a_failure_is_a_row_of_each_study_and_a_retry_is_shared(spec, tmp_path):
    given = ["targets=[a, b]", "search.trials=1"]
    with patch("raydg.methods.erm.ERM.loss", side_effect=ValueError("broken")):
        runs = search_here(tmp_path, *given, spec=spec, workers=20)
    assert list(runs.status) == ["failed"] * 6
    with trainings() as trained:
        runs = search_here(tmp_path, *given, spec=spec, retry_failed=True)
    assert set(runs.status) == {"ok"}
    assert sum(config.phase == "lodo" for config in trained) == 5


def test_a_run_that_waits_for_another_study_outlives_that_studys_worker(spec, tmp_path):
    def losing(schedule, job, report, finish=Schedule.finish):
        if (job.config.target, job.config.holdout) == ("a", "b") and not report.fault:
            return schedule.lose(job, "the node was preempted")
        return finish(schedule, job, report)

    with trainings(), patch.object(Schedule, "finish", losing):
        runs = search_here(tmp_path, "targets=[a, b]", "search.trials=1", spec=spec, workers=20)
    failed = runs[runs.status != "ok"]
    assert list(zip(failed.target, failed.holdout, strict=True)) == [("a", "b")]
    assert runs.groupby("target").size().to_dict() == {"a": 3, "b": 4}


def test_a_decoder_that_fails_leaves_no_study_waiting(spec, tmp_path):
    given = ["methods=[fast]", "targets=[a, b]", "search.trials=1"]
    with patch("raydg.search.jobs.decoder.DecoderJob.perform", side_effect=ValueError("broken")):
        runs = search_here(tmp_path, *given, spec=spec, workers=20)
    assert list(runs.error) == ["Its decoder failed: ValueError: broken"] * 6


def test_a_run_whose_predictions_are_damaged_is_trained_again(spec, tmp_path, caplog):
    with trainings():
        first = search_here(tmp_path, "targets=a", "search.trials=1", spec=spec)
        first = first.set_index("holdout")
        (tmp_path / predictions_file(first.run["b"])).write_bytes(b"PAR1")
        runs = search_here(tmp_path, "targets=[a, b]", "search.trials=1", spec=spec)
    assert "Its run is trained again" in caplog.text
    assert list(runs[runs.run == first.run["b"]].val_loss) == [first.val_loss["b"]] * 2


@pytest.mark.parametrize(("copy_in", "runs_of_the_pair"), [("a", 1), ("c", 1), ("b", 2)])
def test_copies_stop_the_sharing_only_where_they_change_the_images(
    spec, tmp_path, copy_in, runs_of_the_pair
):
    root = shutil.copytree(spec["data"]["root"], tmp_path / "set")
    shutil.copy(root / "a/class0/0.png", root / copy_in / "class0/copy.png")
    given = [f"data.root={root}", "targets=[a, b]", "search.trials=1"]
    runs = search_here(tmp_path / "out", *given, spec=spec)
    assert runs[runs.holdout.isin(["a", "b"])].run.nunique() == runs_of_the_pair


def test_a_runs_name_has_its_sources_settings_and_seed_and_not_its_place(searched):
    config = RunConfig.model_validate_json(searched[1].config[0])
    place = {"method": "other", "target": "z", "trial": 9, "threads": 7}
    assert run_name(config.model_copy(update=place)) == run_name(config)
    others = [
        {"seed": 5},
        {"sources": ["a"]},
        {"algorithm": "coral"},
        {"params": config.params | {"lr": 9.0}},
        {"train": config.train.model_copy(update={"dropout": 0.25})},
        {},
    ]
    assert len({run_name(config.model_copy(update=other)) for other in others}) == len(others)
