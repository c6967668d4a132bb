import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydg.cluster import capacity
from raydg.cluster.capacity import Need
from raydg.cluster.nodes import Nodes, Shape
from raydg.errors import InputError, RaydgError
from raydg.spec.schema import ResourceSpec

CPU_HEAD, ONE_GPU = Shape(8, 0), Shape(16, 1)


def allocate(resources, heavy, read, small=False):
    return capacity.allocate({"erm": Need(resources, heavy, small)}, read)["erm"]


class Cluster:
    """Nodes that change at set times, and the clock."""

    def __init__(self):
        self.now, self.nodes_from = 0.0, {}

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def read(self):
        return self.nodes_from[max(time for time in self.nodes_from if time <= self.now)]

    def plan(self, nodes_from, heavy=True, **resources):
        self.nodes_from = nodes_from
        return allocate(ResourceSpec(**resources), heavy, self.read)

    def check_until(self, end, allocation):
        while self.now < end:
            self.sleep(1)
            allocation.check()


@pytest.fixture
def cluster(monkeypatch, caplog):
    monkeypatch.setattr(capacity, "time", cluster := Cluster())
    monkeypatch.setattr(capacity.log, "handlers", [caplog.handler])
    monkeypatch.setattr(capacity.log, "propagate", False)
    caplog.set_level(logging.INFO, capacity.log.name)
    return cluster


@pytest.mark.parametrize(
    ("alive", "heavy", "resources", "bundle", "slots"),
    [
        ([CPU_HEAD], True, {}, {"CPU": 1}, 8),
        ([CPU_HEAD], True, {"max_concurrent": 3}, {"CPU": 2}, 3),
        ([CPU_HEAD], True, {"max_concurrent": 99}, {"CPU": 1}, 8),
        ([CPU_HEAD, Shape(2, 0)], True, {"max_concurrent": 1}, {"CPU": 8}, 1),
        ([CPU_HEAD, ONE_GPU], True, {}, {"CPU": 8, "GPU": 1}, 1),
        ([CPU_HEAD, ONE_GPU], False, {}, {"CPU": 4, "GPU": 0.25}, 4),
        ([CPU_HEAD, ONE_GPU], False, {"gpus_per_run": 0}, {"CPU": 1}, 24),
        ([ONE_GPU], True, {"gpus_per_run": 0.4}, {"CPU": 8, "GPU": 0.4}, 2),
        ([ONE_GPU], True, {"gpus_per_run": 0.1}, {"CPU": 1, "GPU": 0.1}, 10),
        ([ONE_GPU], True, {"gpus_per_run": 1 / 3}, {"CPU": 5, "GPU": 0.3333}, 3),
        ([ONE_GPU], True, {"gpus_per_run": 1e-9}, {"CPU": 1, "GPU": 0.0001}, 16),
        ([Shape(3, 1)], False, {}, {"CPU": 1, "GPU": 0.3333}, 3),
        ([Shape(2, 2)], False, {}, {"CPU": 1, "GPU": 1}, 2),
        ([Shape(32, 4)], False, {"max_concurrent": 4}, {"CPU": 8, "GPU": 1}, 4),
        ([ONE_GPU], False, {"cpus_per_run": 8}, {"CPU": 8, "GPU": 0.5}, 2),
    ],
)
def test_what_a_run_gets(cluster, alive, heavy, resources, bundle, slots):
    allocation = cluster.plan({0: Nodes(alive)}, heavy, **resources)
    assert (allocation.bundle, allocation.slots(), allocation.wanted()) == (bundle, slots, slots)


@pytest.mark.parametrize(
    ("alive", "resources", "bundle"),
    [
        ([CPU_HEAD], {}, {"CPU": 1}),
        ([CPU_HEAD], {"cpus_per_run": 3}, {"CPU": 3}),
        ([ONE_GPU], {}, {"CPU": 8, "GPU": 1}),
    ],
)
def test_a_small_run_gets_one_core_however_many_are_free(alive, resources, bundle):
    asked = ResourceSpec(max_concurrent=1, **resources)
    assert allocate(asked, False, lambda: Nodes(alive), small=True).bundle == bundle


@given(
    st.lists(st.builds(Shape, st.integers(1, 64), st.integers(0, 8)), min_size=1, max_size=5),
    st.booleans(),
    st.none() | st.integers(1, 100),
)
def test_auto_uses_every_gpu_node_and_oversubscribes_none(shapes, heavy, most):
    allocation = allocate(ResourceSpec(max_concurrent=most), heavy, lambda: Nodes(shapes))
    assert 1 <= allocation.slots() <= (most or allocation.slots())
    for shape in shapes:
        runs = allocation.runs_on([shape])
        assert runs * allocation.cpus <= shape.cpus
        assert runs * allocation.gpus <= shape.gpus
        if any(other.gpus for other in shapes):
            assert bool(runs) == bool(shape.gpus)


@pytest.mark.parametrize("resources", [{"gpus_per_run": 0.5}, {"cpus_per_run": 9}])
def test_an_impossible_request_fails_at_once(cluster, resources):
    with pytest.raises(InputError, match="nodes: 2 with 8 CPUs and 0 GPUs"):
        cluster.plan({0: Nodes([CPU_HEAD] * 2)}, **resources)
    assert cluster.now == 0


def test_each_arm_gets_what_suits_it(cluster):
    auto, on_cpus = ResourceSpec(), ResourceSpec(gpus_per_run=0)
    needs = {"tuned": Need(auto, True), "frozen": Need(auto, False), "probe": Need(on_cpus, False)}
    found = capacity.allocate(needs | {"tiny": Need(auto, False, True)}, lambda: Nodes([ONE_GPU]))
    assert [(one.cpus, one.gpus) for one in found.values()] == [
        (8, 1),
        (4, 0.25),
        (1, 0),
        (4, 0.25),
    ]
    assert found["tiny"] is found["frozen"]
    with pytest.raises(InputError, match="gpus_per_run for wide,"):
        wide = Need(ResourceSpec(cpus_per_run=17), True)
        capacity.allocate(needs | {"wide": wide}, lambda: Nodes([ONE_GPU]))


def test_workers_scale_from_zero_and_the_wait_is_told(cluster, caplog):
    growing = {0: Nodes([CPU_HEAD], [ONE_GPU] * 3), 300: Nodes([CPU_HEAD, ONE_GPU], [ONE_GPU] * 2)}
    allocation = cluster.plan(growing, max_concurrent=2)
    assert (allocation.gpus, allocation.slots(), allocation.wanted()) == (1, 0, 2)
    cluster.check_until(400, allocation)
    assert (allocation.slots(), allocation.wanted()) == (1, 2)
    assert caplog.text.count("Waiting for the autoscaler") == 10


def test_a_cpu_head_waits_to_see_its_ssh_workers(cluster, caplog):
    allocation = cluster.plan({0: Nodes([CPU_HEAD], joining=1), 70: Nodes([CPU_HEAD, ONE_GPU])})
    assert (allocation.gpus, allocation.slots(), cluster.now) == (1, 1, 70)
    assert caplog.text.count("Waiting for a worker") == 3


def test_a_cpu_head_trains_if_no_worker_ever_joins(cluster, caplog):
    assert cluster.plan({0: Nodes([CPU_HEAD], joining=1)}).slots() == 8
    assert "No worker joined" in caplog.text


def test_losing_the_last_gpu_is_an_error_within_a_minute(cluster):
    allocation = cluster.plan({0: Nodes([CPU_HEAD, ONE_GPU]), 100: Nodes([CPU_HEAD])})
    cluster.check_until(130, allocation)
    with pytest.raises(RaydgError, match="No other node is expected"):
        cluster.check_until(160, allocation)
