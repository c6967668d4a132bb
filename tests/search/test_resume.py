import json
import shutil

import pandas as pd
import pytest

from raydg import best_configs
from raydg.cluster.submission import ON_HEAD, pack
from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.manifest import read_manifest
from raydg.search.resume import continuing
from raydg.spec.load import load_spec
from tests.search.searches import KEY, search_here, write_images


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    search_here(out := tmp_path_factory.mktemp("finished") / "out")
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def stored(out, table="runs"):
    return pd.read_parquet(out / table)


@pytest.mark.parametrize("name", ["quickstart", "template", "five-params-pacs"])
def test_a_ready_spec_resumes_with_the_objective_that_it_once_had(name, tmp_path):
    named = f"name={load_spec(name).name}"
    search_here(out := tmp_path / "out", named, "search.objective=val_shifted")
    stored_search = read_manifest(Folder(out))
    submitted = (
        tmp_path / "job" / pack(load_spec(name), tmp_path / "job").removeprefix(f"{ON_HEAD}/")
    )
    for source in (name, submitted):
        assert continuing(load_spec(source), stored_search).search.objective == "val_shifted"
    search_here(out, named, "search.trials=3")
    assert set(best_configs(out).selection) == {"shifted"} and stored(out).trial.max() == 2
    with pytest.raises(InputError, match=r"search\.objective"):
        search_here(out, named, "search.objective=val_acc")


def test_a_finished_search_runs_nothing_more(out):
    before = stored(out)
    search_here(out, "resources.cpus_per_run=2", "search.max_hours=5")
    assert len(before) == 6
    pd.testing.assert_frame_equal(stored(out), before)


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        ("search.trials=3", 8),
        ("search.seeds=3", 9),
        ("targets=[photos, fonts]", 12),
        ("methods=[erm, faft, erm-avg]", 8),
        ("search.confirm_seeds=1", 8),
    ],
)
def test_a_search_extends_and_keeps_its_rows(out, change, runs):
    before = stored(out)
    search_here(out, change)
    assert len(stored(out).drop_duplicates(KEY)) == len(stored(out)) == runs
    pd.testing.assert_frame_equal(stored(out).head(len(before)), before)


@pytest.mark.parametrize(
    "change",
    [
        "train.lr=0.5",
        "train.width=4",
        "data.image_size=32",
        "data.max_per_class=4",
        "space.k=2",
        "space.beta={low: 0.0, high: 0.5}",
        "search.objective=val_loss",
        "search.sampler=random",
        "search.racing=true",
        "search.seeds=1",
        "search.trials=1",
        "recipe=fast-digits",
        "targets=[fonts]",
        "methods=[faft]",
    ],
)
def test_a_change_that_spoils_the_comparison_is_refused_by_its_key(out, change):
    manifest = (out / "search.json").read_bytes()
    with pytest.raises(InputError, match=change.partition("=")[0]):
        search_here(out, change)
    assert (out / "search.json").read_bytes() == manifest


def test_the_same_data_may_move_but_not_change(tmp_path):
    out, root = tmp_path / "out", write_images(tmp_path / "digits")
    search_here(out, f"data.root={root}", "methods=[erm]")
    moved = root.rename(tmp_path / "moved")
    runs = search_here(out, f"data.root={moved}", "methods=[erm]", "search.seeds=3")
    assert list(runs.dataset) == ["digits"] * 3
    write_images(moved, "fonts")
    with pytest.raises(InputError, match=r"data\.root holds other images"):
        search_here(out, f"data.root={moved}", "methods=[erm]", "search.seeds=3")


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        search_here(tmp_path)


def test_a_raced_search_stopped_again_and_again_ends_as_an_undisturbed_one(tmp_path):
    raced = ["methods=[faft]", "search={trials: 7, seeds: 4, racing: true, objective: val_loss}"]
    raced += ["space.lr={low: 0.001, high: 0.3, log: true}"]
    whole = search_here(tmp_path / "whole", *raced)
    for _ in range(0, len(whole), 3):
        pieces = search_here(tmp_path / "pieces", *raced, jobs=3)
    columns = [*KEY, "params", "val_loss", "test_acc"]
    pd.testing.assert_frame_equal(pieces[columns], whole[columns])
    pruned = [stored(tmp_path / name, "trials").pruned_after for name in ("whole", "pieces")]
    assert pruned[0].notna().any()
    pd.testing.assert_series_equal(*pruned)


def test_the_time_limit_leaves_a_complete_winner_and_resuming_goes_on(tmp_path):
    runs = search_here(tmp_path, "methods=[faft]", "search.max_hours=1e-12")
    assert list(zip(runs.trial, runs.seed, strict=True)) == [(0, 0), (0, 1)]
    assert len(best_configs(tmp_path)) == 1
    assert len(search_here(tmp_path, "methods=[faft]")) == 4


def test_a_diverged_run_is_a_failed_row_and_the_search_goes_on(tmp_path):
    runs = search_here(tmp_path, "methods=[erm]", "space={lr: [0.03, 1e30]}")
    failed = runs[runs.status == "failed"]
    assert list(failed.trial) == [1, 1]
    assert failed.error.str.startswith("Diverged").all()
    assert list(best_configs(tmp_path).trial) == [0]


def test_each_lodo_fold_has_a_decoder_that_never_saw_its_holdout(tmp_path):
    runs = search_here(tmp_path, "methods=[fast]", "search={trials: 2, seeds: 1, objective: lodo}")
    assert sorted(runs.phase) == ["lodo"] * 4 + ["search"]
    assert runs.decoder_fingerprint.nunique() == len(list(tmp_path.glob("decoders/*"))) == 3
    for run in runs[runs.phase == "lodo"].itertuples():
        assert run.holdout not in json.loads(run.config)["sources"]
        assert pd.isna(run.test_acc)
        assert 0 <= run.holdout_acc <= 1


def test_a_resumed_search_gives_the_next_trial_to_the_study_with_the_fewest(tmp_path):
    for _ in range(2):
        runs = search_here(tmp_path, "methods=[faft]", "targets=all", "search.seeds=1", jobs=1)
    assert list(runs.trial) == [0, 0]
