"""Folders that were copied or synced, case by case."""

import io
import json
import re
from itertools import pairwise

import pandas as pd
import pyarrow.parquet as pq
import pytest

from raydg import best_configs, load_runs, run_search
from raydg.errors import InputError
from raydg.results.files import combination_file, member_file, model_file
from raydg.results.folder import Folder
from raydg.search.study import read_studies
from tests.manual import blocks
from tests.results.copies import RACED, files_of, history, lay_out, rate_of, search, with_older

RUNS, TRIALS = "runs/part-0000{}.parquet".format, "trials/part-0000{}.parquet".format
SAME = ["trial", "seed", "params", "val_acc"]


@pytest.fixture(scope="module")
def moments(tmp_path_factory):
    return history(tmp_path_factory.mktemp("searched"), [])


@pytest.fixture(scope="module")
def true(moments, tmp_path_factory):
    return lay_out(moments[-1], tmp_path_factory.mktemp("true"))


def changed(segment, change):
    """A segment's bytes, after `change` of its rows."""
    table, sink = pq.read_table(io.BytesIO(segment)), io.BytesIO()
    pq.write_table(table.from_pylist(change(table.to_pylist()), table.schema), sink)
    return sink.getvalue()


def test_files_that_are_not_in_a_table_are_left_alone(moments, true, tmp_path, raydg):
    others = [
        *("search.yaml", "runs.csv", "runs.parquet", "figures/a.pdf", "caf\udce9.txt"),
        *("runs/.DS_Store", "runs/desktop.ini", "runs/.part-00000.parquet.aB3dEf"),
        *("models/caf\udce9", "models/erm/photos/set-aside-trial-9.safetensors"),
    ]
    out = lay_out(moments[-1] | dict.fromkeys(others, b""), tmp_path)
    assert raydg("table", out) == raydg("table", true)
    assert len(search(out)) == len(load_runs(true))


def test_a_search_that_is_killed_after_any_write_resumes_to_the_same_end(moments, true, tmp_path):
    """It is killed once between each two kinds of write that ever follow each other."""
    written = [
        next((name.partition("/")[0] for name in after if after[name] != before.get(name)), None)
        for before, after in pairwise([{}, *moments, {}])
    ]
    for number in {kinds: number for number, kinds in enumerate(pairwise(written))}.values():
        out = lay_out(moments[number], tmp_path / str(number))
        pd.testing.assert_frame_equal(search(out)[SAME], load_runs(true)[SAME])
        assert files_of(out / "models") == files_of(true / "models")


def test_a_copy_with_older_runs_is_provisional_and_resumes_to_the_same_winner(
    moments, true, tmp_path
):
    out = lay_out(with_older(moments[-1], moments[len(moments) // 3], "runs/"), tmp_path)
    assert best_configs(out).note[0].startswith("provisional")
    runs, trials = search(out), pd.read_parquet(out / "trials")
    whole = list(trials.trial[trials.pruned_after.isna()])
    found, expected = (one[one.trial.isin(whole)][SAME] for one in (runs, load_runs(true)))
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()
    pd.testing.assert_frame_equal(best_configs(out), best_configs(true))


@pytest.mark.parametrize(
    ("extension", "held"),
    [
        ("search.trials=7", "trials/part-00001.parquet holds trial 6 of erm on photos"),
        ("search.seeds=4", r"runs/part-0000\d.parquet holds seed 3"),
        ("methods=[erm, {name: erm, label: other}]", "holds trial 0 of other on photos"),
    ],
)
def test_a_search_json_from_before_an_extension_is_refused(moments, tmp_path, extension, held):
    search(lay_out(moments[-1], tmp_path), extension)
    files = files_of(lay_out({"search.json": moments[-1]["search.json"]}, tmp_path))
    for use in (best_configs, search, lambda out: search(out, extension)):
        with pytest.raises(InputError, match=rf"{held}.*Copy search\.json again"):
            use(tmp_path)
    assert files_of(tmp_path) == files


def _without_trial_2(rows):
    return [row for row in rows if row["trial"] != 2]


def _other_rate(rows):
    return [row | {"params": json.dumps({"lr": 2 * rate_of(row)})} for row in rows]


FAULTS = {
    "search.json gone": (lambda f: {"search.json": None}, r"no search\.json\. Copy it again"),
    "first gone": (lambda f: {RUNS(0): None}, rf"{RUNS(0)} is missing.*give runs/part"),
    "middle gone": (lambda f: {RUNS(1): None}, rf"{RUNS(1)} is missing"),
    "all gone": (lambda f: {name: None for name in f if "runs/" in name}, "another --out"),
    "repeated": (lambda f: {RUNS(9): f[RUNS(0)]}, rf"{RUNS(9)} repeats a row of {RUNS(0)}"),
    "trials repeated": (lambda f: {TRIALS(2): f[TRIALS(1)]}, rf"{TRIALS(2)} repeats"),
    "cut curves": (lambda f: {"curves/part-00001.parquet": b"PAR1"}, "curves/part-00001"),
    "empty confusions": (lambda f: {"confusions/part-00000.parquet": b""}, "confusions/part"),
    "two searches' trials": (
        lambda f: {TRIALS(0): changed(f[TRIALS(0)], _other_rate)},
        rf"trial 0 of erm on photos has lr=.* in {TRIALS(0)} and lr=.* in {RUNS(0)}",
    ),
    "conflicted copy": (
        lambda f: {"runs/part-00000 (1).parquet": f[RUNS(0)]},
        r"runs/part-00000 \(1\)\.parquet is not a file that raydg named",
    ),
    "not UTF-8": (lambda f: {"trials/caf\udce9.parquet": b""}, r"trials/caf\\xe9\.parquet"),
    "older trials": (
        lambda f: {TRIALS(1): None},
        r"runs/part-0000\d\.parquet holds trial 4 of erm on photos, but trials/ lacks",
    ),
    "a trial with no trace": (
        lambda f: (
            {TRIALS(0): changed(f[TRIALS(0)], _without_trial_2)}
            | {name: changed(f[name], lambda _: []) for name in f if name.startswith("runs/")}
        ),
        rf"{TRIALS(0)} holds trial 3 of erm on photos, but trials/ lacks",
    ),
    **{
        f"newer {path}": (lambda f, path=path: {path: b""}, rf"{re.escape(path)} holds trial 6")
        for path in (
            model_file("erm", "photos", 6),
            member_file("erm", "photos", 6, 1_000_000),
            combination_file("erm", "soup", "photos", 6, 2),
        )
    },
    "cut model": (
        lambda f: {name: f[name][:-1] for name in f if name.startswith("models/")},
        r"trial-\d\.safetensors is damaged",
    ),
    "no accuracy": (
        lambda f: {RUNS(1): changed(f[RUNS(1)], lambda rs: [r | {"test_acc": None} for r in rs])},
        rf"{RUNS(1)} holds a finished run with no accuracy",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_search_refuses_a_faulty_folder_before_it_writes(moments, fault, tmp_path):
    damage, message = FAULTS[fault]
    files = moments[-1] | damage(moments[-1])
    files = {name: content for name, content in files.items() if content is not None}
    with pytest.raises(InputError, match=message):
        search(lay_out(files, tmp_path), "search.trials=7")
    assert files_of(tmp_path) == files


def test_every_command_refuses_in_the_same_words(moments, tmp_path, raydg):
    files = moments[-1] | {TRIALS(0): changed(moments[-1][TRIALS(0)], _other_rate)}
    out, made = lay_out(files, tmp_path / "out"), tmp_path / "made.html"
    (spec := tmp_path / "spec.yaml").write_text(json.dumps(RACED))
    (image := tmp_path / "image.png").touch()
    commands = [
        *([name, out] for name in ("status", "table", "best")),
        *([name, out, "--out", made] for name in ("report", "dashboard")),
        ["compare", out, "erm", "coral"],
        ["predict", out / "models/erm/photos", image],
        ["train", out, "--method", "erm", "--target", "photos", "--trial", 1],
        ["search", spec, "--out", out],
    ]
    ((status, said, error),) = {raydg(*words) for words in commands}
    assert (status, said) == (2, "") and "contradicts itself" in error
    assert files_of(out) == files and not made.exists()


def test_a_copy_of_any_one_moment_opens_with_all_its_runs_and_no_warning(moments, tmp_path, caplog):
    shown = []
    for moment in moments[1:]:  # Files are only added or replaced.
        (study,) = read_studies(Folder(lay_out(moment, tmp_path)))
        shown.append(len(study.rows))
        assert shown[-1] == len(pd.read_parquet(tmp_path / "runs"))
    assert sorted(set(shown)) == list(range(shown[-1] + 1)) and not caplog.records


def test_overrides_may_be_a_mapping(moments, tmp_path):
    with pytest.raises(InputError, match=r"search\.trials was 6 and is now 2"):
        run_search(RACED, lay_out(moments[-1], tmp_path), {"search": {"trials": 2}})


def test_the_remedy_for_a_lost_segment_works(moments, true, tmp_path):
    out = lay_out(moments[-1], tmp_path)
    max(out.glob("runs/*")).replace(out / RUNS(0))
    search(out)
    pd.testing.assert_frame_equal(best_configs(out), best_configs(true))


def test_the_manuals_remedy_for_lost_trials_works(moments, true, tmp_path, monkeypatch):
    monkeypatch.chdir(lay_out(moments[-1], tmp_path))
    for segment in tmp_path.glob("trials/*"):
        segment.unlink()
    exec(blocks("docs/result-format.md", "python")[0], {})
    assert best_configs(tmp_path).trial[0] == best_configs(true).trial[0]
    search(tmp_path)
    pd.testing.assert_frame_equal(best_configs(tmp_path), best_configs(true))
