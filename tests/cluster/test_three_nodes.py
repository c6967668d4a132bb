"""A CPU head and three nodes with a logical GPU each. Every node has a cache of its own."""

import json
import time
from collections import Counter

import pytest
from ray.core.generated.autoscaler_pb2 import DrainNodeReason

from raydg import load_model, run_search
from raydg.cache import cache_root
from raydg.errors import InputError, RaydgError
from tests.cluster.searches import raydg


def preempt(cluster, node):
    """As Ray does when a cloud takes a machine back. Tune tells this apart from other losses."""
    reason, deadline_ms = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, int(1000 * time.time())
    assert cluster.head_node.get_gcs_client().drain_node(node.node_id, reason, "", deadline_ms)[0]
    cluster.remove_node(node, allow_graceful=False)


@pytest.mark.ray
@pytest.mark.cluster
def test_runs_fill_late_nodes_share_gpus_and_outlive_nodes(search, cluster, add_node):
    first = add_node("first", cpus=1)
    search.hold(from_seed=0)
    halves = ["resources.gpus_per_run=0.5", "resources.max_concurrent=auto"]
    search.start(f"--address={cluster.address}", "search.seeds=12", *halves)
    search.wait_for(lambda: "0 of 12 runs done" in search.said())
    roomy, lost = add_node("roomy", cpus=3), add_node("lost", cpus=1)
    search.wait_for(lambda: len(search.starts()) >= 4)
    held = search.starts()
    places = Counter((start["node"], start["gpus"]) for start in held)
    assert places == {(first.node_id, "0"): 1, (roomy.node_id, "0"): 2, (lost.node_id, "0"): 1}

    cluster.remove_node(lost, allow_graceful=False)
    search.wait_for(lambda: "A worker was lost" in search.said())
    preempt(cluster, first)
    search.wait_for(lambda: search.said().count("A worker was lost") == 2)
    assert search.starts() == held, "a run started with no room for it"
    search.release()
    search.ends_with(0)

    runs, starts = search.runs(), search.starts()
    assert list(runs.status) == ["ok"] * 12
    retried = [start["run"] for start in held if start["node"] != roomy.node_id]
    assert [[start["run"] for start in starts].count(run) for run in retried] == [2, 2]
    assert len(starts) == 14
    assert {start["pid"] for start in starts} == {start["pid"] for start in held}
    for name in ("first", "roomy", "lost"):
        assert len(list((search.folder / name).glob("data/[!.]*"))) == 1


@pytest.mark.ray
@pytest.mark.cluster
def test_broken_gpus_are_taken_out_and_spoil_no_run(search, cluster, add_node):
    """torch cannot use the first. The second passes its check, and then fails every run."""
    add_node("unusable", 1, RAYDG_LOGICAL_GPUS="0", CUDA_VISIBLE_DEVICES="63")
    failing, sound = add_node("failing", 1, RAYDG_STEERED_BROKEN="1"), add_node("sound", 1)
    search.hold(from_seed=0)
    whole = ["resources.gpus_per_run=1", "resources.max_concurrent=auto", "resources.retries=0"]
    search.start(f"--address={cluster.address}", "search.seeds=8", *whole)
    search.wait_for(lambda: search.said().count("is out of service") == 2)
    search.release()
    said = search.ends_with(0)
    assert "cannot use the GPU" in said and "CUDNN_STATUS_EXECUTION_FAILED" in said
    assert list(search.runs().status) == ["ok"] * 8
    places = Counter(start["node"] for start in search.starts())
    assert places == {failing.node_id: 1, sound.node_id: 8}

    # Built-in methods do not meet the second node's fault, so two nodes share these features.
    search.out = search.folder / "frozen"
    frozen = ["methods=[faft]", "space={}", "train.frozen=true", "data.split_seed=77"]
    frozen.append("search.save_models=true")
    search.start(f"--address={cluster.address}", *frozen, *whole)
    search.ends_with(0)
    assert list(search.runs().status) == ["ok"] * 4
    held = [
        {p.name for p in search.folder.glob(f"{n}/features/[!.]*")} for n in ("failing", "sound")
    ]
    assert held[0] | held[1] <= {path.name for path in cache_root().glob("features/*")}
    assert max(map(len, held)) == (3 + 2) * 3  # domains and shifted sources, by plain and two views
    (model,) = search.out.glob("models/faft/*/*.safetensors")
    assert load_model(model).members[0].styles, "its frozen parts came from the worker's node"


@pytest.mark.ray
@pytest.mark.cluster
def test_a_gpu_that_kills_its_workers_is_taken_out_and_spoils_no_run(search, cluster, add_node):
    deadly, sound = add_node("deadly", 1, RAYDG_STEERED_BROKEN="fatally"), add_node("sound", 1)
    search.hold(from_seed=0)
    whole = ["resources.gpus_per_run=1", "resources.max_concurrent=auto", "resources.retries=1"]
    search.start(f"--address={cluster.address}", *whole)
    search.wait_for(lambda: "Two workers in a row have died on it" in search.said())
    search.release()
    search.ends_with(0)
    assert list(search.runs().status) == ["ok"] * 4
    places = Counter(start["node"] for start in search.starts())
    assert places == {deadly.node_id: 2, sound.node_id: 4}


@pytest.mark.ray
@pytest.mark.cluster
def test_on_the_only_gpu_a_device_error_is_tried_in_new_processes(search, cluster, add_node):
    add_node("only", 1)
    search.set_faults({0: "broken cuda"})
    search.start(f"--address={cluster.address}", "search.seeds=2", "resources.gpus_per_run=1")
    search.ends_with(1)
    assert list(search.runs().status) == ["failed", "ok"]
    assert [start["run"][2] for start in search.starts()] == [0, 0, 0, 1]
    assert len({start["pid"] for start in search.starts()}) == 4


@pytest.mark.ray
@pytest.mark.cluster
def test_with_no_usable_gpu_the_search_stops_with_no_row_and_the_doctor_says_why(
    search, cluster, add_node, monkeypatch
):
    add_node("unusable", 1, RAYDG_LOGICAL_GPUS="0", CUDA_VISIBLE_DEVICES="63", CXX="no-such-c++")
    monkeypatch.setattr("raydg.cluster.capacity.GRACE_SECONDS", 0)
    whole = ["resources.gpus_per_run=1"]
    with pytest.raises(RaydgError, match=r"Every GPU is out of service.*cannot use the GPU"):
        run_search(search.spec, search.out, whole, address=cluster.address)
    assert search.runs().empty
    with pytest.raises(InputError, match=r"On .*needs a C\+\+ compiler"):
        compiling = [*whole, "train.compile=true"]
        run_search(search.spec, search.folder / "other", compiling, address=cluster.address)

    doctor = raydg("doctor", "--json", "--address", cluster.address)
    devices = [device for node in json.loads(doctor.stdout)["nodes"] for device in node["devices"]]
    assert sorted((d["device"], bool(d["error"])) for d in devices) == [
        *[("CPU", False)] * 2,
        ("GPU 63", True),
    ]
    assert doctor.returncode == 1
