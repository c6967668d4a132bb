"""A fault of the machine is no result of a trial."""

import errno
import os
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from raydg.errors import InputError, RaydgError
from raydg.methods.erm import ERM
from raydg.search import worker
from raydg.search.jobs.decoder import DecoderJob
from raydg.search.jobs.run import RunJob
from raydg.search.schedule import Schedule
from tests.methods.runs import configured
from tests.search.searches import KEY, search_here, write_images

SAME = [*KEY, "params", "status", "val_loss", "test_acc"]
TUNED = ["methods=[erm]", "space={lr: {low: 0.001, high: 0.1}}", "search={trials: 8, seeds: 1}"]
SHIPPED = ["search={trials: 2, seeds: 1, confirm_seeds: 2, combine: ensemble, save_models: true}"]


def system_error(code):
    return OSError(code, os.strerror(code))


def failing(function, error, from_call=0):
    calls = count()

    def failed(*arguments, **options):
        if next(calls) >= from_call:
            raise error
        return function(*arguments, **options)

    return failed


def failed_rows(out):
    runs = pd.read_parquet(out / "runs")
    return list(runs.error[runs.status != "ok"])


def assert_as_undisturbed(out, *words):
    runs, whole = search_here(out, *words), search_here(other := out.with_name("whole"), *words)
    assert set(runs.status) == {"ok"} and pd.read_parquet(out / "attempts").empty
    pd.testing.assert_frame_equal(runs[SAME], whole[SAME])
    models = [sorted(map(Path.read_bytes, o.glob("models/**/*.safetensors"))) for o in (out, other)]
    assert models[0] == models[1]


def test_a_full_disk_under_the_features_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    words, out = [*TUNED, "train.frozen=true"], tmp_path / "out"
    with monkeypatch.context() as patch:
        full = failing(None, system_error(errno.ENOSPC))
        patch.setattr("raydg.training.frozen.extractor.cached", full)
        with pytest.raises(RaydgError, match=r"(?s)No space left on device.*same command"):
            search_here(out, *words)
    assert not failed_rows(out) and len(pd.read_parquet(out / "trials")) == 1
    assert_as_undisturbed(out, *words)


@pytest.mark.parametrize("from_call", range(4), ids=["member", "2nd member", "model", "ensemble"])
def test_a_full_disk_under_a_model_loses_nothing(tmp_path, monkeypatch, from_call):
    from raydg.training.saved import saving

    with monkeypatch.context() as patch:
        full = failing(saving.add_entry, system_error(errno.EDQUOT), from_call)
        patch.setattr(saving, "add_entry", full)
        with pytest.raises(RaydgError, match="quota exceeded"):
            search_here(tmp_path / "out", *TUNED, *SHIPPED)
    assert_as_undisturbed(tmp_path / "out", *TUNED, *SHIPPED)


def wrapped(error):
    outer = InputError("The weights cannot be read.")
    outer.__context__, outer.__suppress_context__ = error, True
    return outer


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (system_error(errno.EIO), "Input/output error"),
        (wrapped(system_error(errno.EMFILE)), "cannot be read. .Too many open files"),
        (RuntimeError("Error while serializing: No space left on device (os error 28)"), "space"),
        (system_error(errno.EACCES), "Permission denied"),
    ],
    ids=["plain", "wrapped", "as text", "raydg's own"],
)
def test_a_fault_within_a_run_stops_the_search(tmp_path, monkeypatch, error, said):
    with monkeypatch.context() as patch:
        patch.setattr(ERM, "attach", failing(ERM.attach, error, from_call=5))
        with pytest.raises(RaydgError, match=said):
            search_here(tmp_path / "out", *TUNED)
    assert len(pd.read_parquet(tmp_path / "out/runs")) == 5
    assert_as_undisturbed(tmp_path / "out", *TUNED)


def test_in_a_users_method_only_the_systems_faults_are_the_machines(tmp_path):
    def search(name, line):
        (method := tmp_path / f"{name}.py").write_text(
            "from raydg.methods.erm import ERM\nclass Mine(ERM):\n    declares = ERM.declares\n"
            f"    def attach(self, train, arrays):\n        {line}\n"
        )
        return search_here(tmp_path / name, f"methods={method}", "space={}", "search.seeds=1")

    assert search("slip", f"open({str(tmp_path / 'none')!r})").error[0].startswith("FileNotFound")
    with pytest.raises(RaydgError, match=r"No space left.*full\.py, line 5"):
        search("full", "raise OSError(28, 'No space left on device')")


def test_features_that_fail_for_any_reason_stop_the_search(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("raydg.training.frozen.extractor.compute_part", lambda *_: 1 / 0)
    with pytest.raises(RaydgError, match=r"(?s)features could not be computed.*ZeroDivisionError"):
        search_here(tmp_path / "out", *TUNED, "train.frozen=true")
    assert not failed_rows(tmp_path / "out")


def test_a_decoder_that_keeps_losing_its_worker_fails_no_run(tmp_path, monkeypatch):
    finish, words = Schedule.finish, ["methods=[fast]", "search.seeds=1", "resources.retries=1"]

    def losing(schedule, job, report):
        if isinstance(job, DecoderJob) and report.product:
            return schedule.lose(job, "the node was preempted")
        return finish(schedule, job, report)

    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "finish", losing)
        with pytest.raises(RaydgError, match="each of 2 attempts: the node was preempted"):
            search_here(tmp_path / "out", *words)
    assert_as_undisturbed(tmp_path / "out", *words)


def test_an_image_that_the_machine_failed_to_read_is_never_skipped(tmp_path, monkeypatch):
    words = [*TUNED[:2], f"data.root={write_images(tmp_path / 'digits')}", "data.unreadable=skip"]
    opened = open

    def open_most(file, *arguments, **options):
        if str(file).endswith("/7.png"):
            raise system_error(errno.EMFILE)
        return opened(file, *arguments, **options)

    with monkeypatch.context() as patch:
        for name in ("builtins.open", "io.open"):
            patch.setattr(name, open_most)
        with pytest.raises(RaydgError, match=r"7\.png: Too many open files"):
            search_here(tmp_path / "out", *words)
    search_here(tmp_path / "out", *words)
    assert '"skipped": []' in (tmp_path / "out/search.json").read_text()


def served(transfer):
    one = object.__new__(worker.Worker)
    one._gpu = None
    steps = one._serve(RunJob(configured("erm"), is_member=True), transfer, 0)
    return next(step["report"] for step in steps if "report" in step)


@pytest.mark.parametrize("step", ["fetch", "send"])
def test_a_transfer_that_fails_is_the_machines_fault_unless_its_node_is_going(step):
    def transfer(error):
        return SimpleNamespace(**{"fetch": list, "send": list, step: failing(None, error)})

    for error in (system_error(errno.ENOSPC), RaydgError("The cache has no entry")):
        report = served(transfer(error))
        assert report.fault == "machine" and str(error) in report.measured["error"]
    with pytest.raises(OSError, match="raylet"):
        served(transfer(OSError("The raylet has died")))
