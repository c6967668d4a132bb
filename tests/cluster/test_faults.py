"""What each fault costs, on a real embedded Ray."""

import json
import os
import shutil
import subprocess
import weakref
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pandas as pd
import pytest
from ray.util import placement_group, remove_placement_group

from raydg import run_search
from raydg.cluster import capacity
from raydg.cluster.capacity import plan_resources
from raydg.errors import RaydgError
from raydg.search import tuner
from raydg.search.dispatch import Dispatch
from tests.cluster.searches import is_alive, raydg

pytestmark = [pytest.mark.ray, pytest.mark.cluster]


def seeds_started(search):
    return [start["run"][2] for start in search.starts()]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("making a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_ctrl_c_and_sigterm_stop_cleanly_and_a_second_driver_is_refused(search):
    for stored, stop in enumerate([search.press_ctrl_c, lambda: search.driver.terminate()], 1):
        search.hold(from_seed=stored)
        search.start()
        search.wait_for(lambda seed=stored: seed in seeds_started(search))
        if stored == 1:
            second = raydg("search", search.spec, "--out", search.out)
            assert second.returncode == 2 and "Another search is writing" in second.stderr
            search.wait_for(lambda: "1 run under way" in raydg("status", search.out).stdout)
        started = search.processes()
        stop()
        assert "the same command resumes" in search.ends_with(1)
        assert not list(filter(is_alive, started))
        assert not list(Path(os.environ["TMPDIR"]).glob("raydg-*"))
        assert list(search.runs().status) == ["ok"] * stored
    assert seeds_started(search) == [0, 1, 1, 2]


def test_a_full_disk_stops_the_search_and_keeps_its_runs(small_disk, search):
    search.out = small_disk / "out"
    search.hold(from_seed=2)
    search.start()
    search.wait_for(lambda: 2 in seeds_started(search))
    before = search.runs()
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(2**21))
    search.release()
    assert "The disk is full" in search.ends_with(1)
    assert len(before) == 2
    pd.testing.assert_frame_equal(search.runs(), before)
    assert "2 of 4 runs done" in raydg("status", search.out).stdout


def test_each_fault_of_a_worker_is_a_row_and_harms_no_other_run(search):
    search.set_faults({0: "out of memory", 1: "bug", 3: "broken cuda", 5: "hang", 7: "crash"})
    search.start("search.seeds=8", "resources.retries=1", "resources.max_run_minutes=0.25")
    said = search.ends_with(1)
    assert "5 of 8 runs failed" in said and "--retry-failed" in said
    runs = search.runs().droplevel(["target", "trial"])
    assert list(runs.index[runs.status == "ok"]) == [2, 4, 6]
    out_of_memory, bug, broken, hung, lost = runs.error[runs.status == "failed"]
    assert out_of_memory.startswith("Out of GPU memory: raise resources.gpus_per_run")
    assert "ValueError: shapes differ at seed 1" in bug
    assert "illegal memory access" in broken
    assert hung == "Ended after resources.max_run_minutes (0.25)."
    assert lost.startswith("Lost its worker on each of 2 attempts") and "has died" in lost

    assert seeds_started(search) == [0, 1, 2, 3, 4, 5, 6, 7, 7]
    pids = [start["pid"] for start in search.starts()]
    runs_per_process = [len(list(same)) for _, same in groupby(pids)]
    assert runs_per_process == [6, 2, 1], "without a GPU, only a hang or a crash ends a process"
    assert {start["gpus"] for start in search.starts()} == {""}, "a CPU run must see no GPU"


def test_a_worker_that_ray_kills_for_memory_does_not_end_the_search(search, monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0.0001")
    search.start("search.seeds=2", "resources.retries=0")
    search.ends_with(1)
    assert [("low on memory" in error) for error in search.runs().error] == [True, True]


def test_runs_that_all_fail_alike_stop_the_search_and_can_be_retried(search, monkeypatch):
    """Both searches run in this process, as in a user's script."""
    more = ["search.seeds=3", "space.smoothing=[0.1, 0.2, 0.3, 0.4]"]
    search.set_faults(dict.fromkeys(range(3), "bug"))
    with pytest.raises(RaydgError, match=r"all 8 runs so far failed alike:\s+ValueError: shapes"):
        run_search(search.spec, search.out, more)
    assert list(search.runs().status) == ["failed"] * 8

    search.set_faults({})
    reports, kept, finish = [], [], Dispatch.finish

    def watched(dispatch, ticket, report):
        kept.append(sum(earlier() is not None for earlier in reports))
        reports.append(weakref.ref(report))
        finish(dispatch, ticket, report)

    monkeypatch.setattr(Dispatch, "finish", watched)
    runs = run_search(search.spec, search.out, more, retry_failed=True)
    assert list(runs.status) == ["ok"] * 12
    assert len(kept) == 12 and max(kept) <= 1, "Tune keeps the predictions of finished runs"
    assert list(pd.read_parquet(search.out / "attempts").status) == ["failed"] * 8


def test_a_request_that_no_node_can_meet_is_refused(search):
    search.start("resources.cpus_per_run=3")
    assert "No node has the 3 CPUs and 0 GPUs of a run (nodes: 1 with 2 CPUs" in search.ends_with(2)


def test_an_idle_worker_of_one_arm_gives_way_to_a_run_of_another(search):
    """The second arm's runs need both cores, which the first arm's workers hold."""
    file = str(Path(__file__).with_name("steered.py"))
    wide = {"file": file, "label": "wide", "train": {"width": 8}, "resources": {"cpus_per_run": 2}}
    changes = {"methods": [file, wide], "search.seeds": 2, "resources.max_concurrent": 2}
    runs = run_search(search.spec, search.out, changes)
    threads = [json.loads(config)["threads"] for config in runs.config]
    assert sorted(zip(runs.method, threads, runs.status, strict=True)) == (
        [("steered", 1, "ok")] * 2 + [("wide", 2, "ok")] * 2
    )
    *narrow, first, second = (start["pid"] for start in search.starts())
    assert first == second and first not in narrow


def test_a_busy_cluster_is_reported_and_waiting_runs_keep_their_turn(search, monkeypatch):
    """Another job holds both CPUs, and then one of them, so that one run always waits."""
    others = []

    def crowded(*arguments):
        others.extend(placement_group([{"CPU": 1}]) for _ in range(2))
        assert all(other.wait(120) for other in others)
        return plan_resources(*arguments)

    def free_one_cpu(message):
        assert "Waiting for other jobs" in message
        if len(others) == 2:
            remove_placement_group(others.pop())

    monkeypatch.setattr(capacity, "plan_resources", crowded)
    monkeypatch.setattr(tuner, "REMIND_SECONDS", 0.5)
    monkeypatch.setattr(tuner.log, "info", free_one_cpu)
    runs = run_search(search.spec, search.out, ["resources.max_concurrent=2"])
    assert list(runs.status) == ["ok"] * 4
    assert seeds_started(search) == [0, 1, 2, 3]
