"""Folders that were copied or synced, case by case."""

import io
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from raydg import best_configs, load_runs, run_search
from raydg.errors import InputError
from raydg.results.files import (
    code_file,
    combination_file,
    decoder_file,
    features_file,
    member_file,
    model_file,
)
from raydg.results.folder import Folder
from raydg.results.strays import stray_files
from raydg.search.study import read_studies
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


def test_conflicted_copies_are_left_out_with_one_warning(moments, true, tmp_path, raydg):
    files = moments[-1] | {
        "trials/part-00000 (conflicted copy).parquet": moments[-1][TRIALS(0)],
        "runs/part-00000 (1).parquet": moments[-1][RUNS(0)],
    }
    out = lay_out(files, tmp_path)
    for command in ("status", "table", "best"):
        _, said, warned = raydg(command, out)
        assert said.splitlines()[-1] == raydg(command, true)[1].splitlines()[-1]
        assert warned.count("warning") == 1 and "(conflicted copy)" in warned and "(1)" in warned
    runs = search(out, "search.trials=7")
    assert sorted(set(runs.trial)) == list(range(7))
    assert runs.groupby("trial").params.nunique().max() == 1


def test_what_counts_as_a_stray(tmp_path):
    own = [
        *("search.json", RUNS(0), "logs/ray.log", ".lock", "runs/.DS_Store"),
        *("search.yaml", "runs.csv", "report.html", "figures/a.pdf"),  # the user's
        decoder_file("0123456789abcdef"),
        code_file("0123456789abcdef"),
        model_file("a+b é.1", "Real World", 12),
        features_file("a+b é.1", "Real World", 12),
        member_file("erm", "none", 1, 1_000_000),
        combination_file("erm", "soup", "a+b", 1, 10),
    ]
    strays = [
        *("search (conflicted copy).json", "search.sync-conflict-1.json", "Copy of search.json"),
        *("confusions/part-00000 2.parquet", "combinations/part-00000-PC.parquet"),
        *("decoders/0123456789abcdef (1).safetensors", "methods/0123456789abcdef (1).py"),
        *("models/erm (1)/a/trial-0.safetensors", "logs/ray (1).log"),
        "features/erm/a/trial-0 (1).safetensors",
    ]
    lay_out(dict.fromkeys([*own, *strays, "runs (1)/part-00000.parquet"], b""), tmp_path)
    assert sorted(stray_files(Folder(tmp_path))) == sorted([*strays, "runs (1)"])


@pytest.mark.parametrize("older", [("trials/",), ("runs/",), ("runs/", "trials/")])
def test_a_copy_with_older_tables_is_provisional_and_resumes_to_the_same_runs(
    moments, true, older, tmp_path
):
    out = lay_out(with_older(moments[-1], moments[len(moments) // 3], *older), tmp_path)
    assert best_configs(out).note[0].startswith("provisional")
    assert len(search(out)) == len(load_runs(true))
    pd.testing.assert_frame_equal(load_runs(out)[SAME], load_runs(true)[SAME])
    pd.testing.assert_frame_equal(best_configs(out), best_configs(true))


def test_a_trial_that_left_no_trace_is_proposed_anew_and_its_model_set_aside(
    moments, tmp_path, raydg
):
    def without(rows):
        return [row for row in rows if row["trial"] != 2]

    files = {
        name: changed(content, without) if name.startswith(("runs/", "trials/")) else content
        for name, content in moments[-1].items()
    }
    out = lay_out(files | {model_file("erm", "photos", 2): b"of other parameters"}, tmp_path)
    assert " 5/6 " in raydg("status", out)[1]
    runs, trials = search(out), pd.read_parquet(out / "trials").set_index("trial")
    assert trials.params.nunique() == 6
    assert list(runs.params) == list(trials.params[runs.trial])
    aside = out / "models/erm/photos/set-aside-trial-2.safetensors"
    assert aside.read_bytes() == b"of other parameters"


def test_an_older_search_json_gives_way_to_the_rows(tmp_path, raydg):
    search(tmp_path, "search.trials=2", "search.seeds=2")
    older = (tmp_path / "search.json").read_bytes()
    search(tmp_path)
    table = raydg("table", tmp_path)[1]
    (tmp_path / "search.json").write_bytes(older)
    _, said, warned = raydg("table", tmp_path)
    assert said == table and "search.json is older than the runs" in warned
    with pytest.raises(InputError, match=r"search\.trials was 6 and is now 2"):
        search(tmp_path, "search.trials=2")


def test_a_study_that_search_json_lacks_is_taken_up_only_with_its_settings(
    moments, tmp_path, raydg
):
    def methods(more=""):
        return f"methods=[erm, {{name: erm, label: other{more}}}]"

    runs = search(out := lay_out(moments[-1], tmp_path), methods())
    (out / "search.json").write_bytes(moments[-1]["search.json"])
    status, said, warned = raydg("table", out)
    assert status == 0 and "other" not in said and "left out: other on photos" in warned
    files = files_of(out)
    for more in (", train: {width: 4}", ", space: {lr: [0.5, 0.6]}"):
        with pytest.raises(InputError, match="other on photos, which have other settings"):
            search(out, methods(more))
    assert files_of(out) == files
    pd.testing.assert_frame_equal(search(out, methods()), runs)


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
    for moment in moments:  # Files are only added or replaced.
        (study,) = read_studies(Folder(lay_out(moment, tmp_path)))
        shown.append(len(study.rows))
        assert shown[-1] == len(pd.read_parquet(tmp_path / "runs"))
    assert sorted(set(shown)) == list(range(shown[-1] + 1)) and not caplog.records


def test_a_stray_whose_name_is_not_utf_8_is_left_out(moments, true, tmp_path, raydg):
    strays = dict.fromkeys(["runs/caf\udce9.parquet", "caf\udce9.txt", "models/caf\udce9"], b"")
    out = lay_out(moments[-1] | strays, tmp_path)
    _, said, warned = raydg("table", out)
    assert said == raydg("table", true)[1] and "runs/caf" in warned
    assert len(search(out)) == len(load_runs(true))


def test_overrides_may_be_a_mapping(moments, tmp_path):
    with pytest.raises(InputError, match=r"search\.trials was 6 and is now 2"):
        run_search(RACED, lay_out(moments[-1], tmp_path), {"search": {"trials": 2}})


def test_the_remedy_for_a_lost_segment_works(moments, true, tmp_path):
    out = lay_out(moments[-1], tmp_path)
    max(out.glob("runs/*")).replace(out / RUNS(0))
    search(out)
    pd.testing.assert_frame_equal(best_configs(out), best_configs(true))
