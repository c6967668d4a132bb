"""A CPU head and three nodes with a logical GPU each. Every node has a cache of its own."""

import os
import time
from collections import Counter

import pytest
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import DrainNodeReason

from raydg.cluster.embedded import private_settings

NOTICE_LOSSES_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


@pytest.fixture
def cluster(search, monkeypatch):
    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with private_settings():
        settings = NOTICE_LOSSES_SOON | {"enable_worker_prestart": False}
        head = {"num_cpus": 4, "include_dashboard": False, "_system_config": settings}
        cluster = Cluster(initialize_head=True, head_node_args=head | {"resources": {"TPU": 0}})
        yield cluster
        cluster.shutdown()


def preempt(cluster, node):
    """As Ray does when a cloud takes a machine back. Tune tells this apart from other losses."""
    reason, deadline_ms = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, int(1000 * time.time())
    assert cluster.head_node.get_gcs_client().drain_node(node.node_id, reason, "", deadline_ms)[0]
    cluster.remove_node(node, allow_graceful=False)


@pytest.mark.ray
def test_runs_fill_late_nodes_share_gpus_and_outlive_nodes(search, cluster, monkeypatch):
    def add_node(name, cpus):
        with monkeypatch.context() as patch:
            patch.setenv("RAYDG_CACHE", os.fspath(search.folder / name))
            return cluster.add_node(num_cpus=cpus, num_gpus=1, resources={"TPU": 0})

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
