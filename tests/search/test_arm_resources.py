"""Arms whose runs get different resources, on a cluster that is only numbers."""

from itertools import count
from types import SimpleNamespace

import pytest

from raydg.cluster import capacity
from raydg.cluster.nodes import Nodes, Shape
from raydg.errors import RaydgError
from raydg.search import dispatch, driver
from raydg.search.jobs.base import Gpu, Report
from raydg.search.schedule import Schedule
from raydg.search.worker import Worker
from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from tests.search.searches import SPEC
from tests.search.test_across import ACROSS, WIDE
from tests.search.test_dispatch import Job

SHARES = {"H": (8, 1), "l": (2, 0.25), "c": (2, 0)}
ONE_GPU = Shape(16, 1)


class Cluster:
    """Each letter of `jobs` is a job: Heavy, light or on CPUs. Its ticket is its place there."""

    def __init__(self, monkeypatch, jobs, alive, startable=(), most=None):
        self.now, self.nodes = 0.0, Nodes(alive, list(startable))
        for module in (dispatch, capacity):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        schedule = Schedule(SimpleNamespace(turns=[], close_studies=bool))
        schedule.finish = lambda job, report: None
        for key, arm in enumerate(jobs):
            schedule.hand_back(Job(key, arm=arm))
        by_arm = {arm: capacity.Allocation(*SHARES[arm], most, lambda: self.nodes) for arm in jobs}
        self.dispatch, self.tickets = dispatch.Dispatch(schedule, by_arm, None), 0

    def send(self, after=0):
        self.now += after
        sent = ""
        while job := self.dispatch.next_job(str(self.tickets)):
            self.dispatch.start(str(self.tickets), "node")
            sent, self.tickets = sent + job.arm, self.tickets + 1
        return sent

    def finish(self, *tickets):
        for ticket in tickets:
            self.dispatch.finish(str(ticket), Report())


@pytest.mark.parametrize(
    ("jobs", "nodes", "most", "sent"),
    [
        ("Hllllll", [[ONE_GPU] * 2], None, "Hllll"),
        ("Hllllll", [[ONE_GPU] * 2], 3, "Hll"),
        ("HHllllll", [[], [ONE_GPU] * 3], None, "HHllll"),
        ("HHlcccccc", [[ONE_GPU]], None, "Hcccc"),
        ("c" * 9 + "HH", [[ONE_GPU]], None, "c" * 8 + "H"),
    ],
)
def test_as_much_is_sent_as_fills_the_cluster(monkeypatch, jobs, nodes, most, sent):
    assert Cluster(monkeypatch, jobs, *nodes, most=most).send() == sent


def test_light_jobs_and_heavy_ones_take_a_gpu_in_their_order(monkeypatch):
    cluster = Cluster(monkeypatch, "llHllllH", [ONE_GPU])
    assert cluster.send() == "llH"
    cluster.finish(0, 1)
    assert cluster.send() == ""
    cluster.finish(2)
    assert cluster.send() == "llll"


@pytest.mark.parametrize(("alive", "meanwhile"), [([ONE_GPU] * 2, ""), ([Shape(4, 1)], "l")])
def test_light_jobs_make_room_for_a_heavy_one_unless_it_awaits_a_node(
    monkeypatch, alive, meanwhile
):
    cluster = Cluster(monkeypatch, "H" + "l" * 9, alive, [ONE_GPU] * 2 * (len(alive) == 1))
    assert cluster.dispatch.next_job("waits").arm == "H"
    assert cluster.send().startswith("llll")
    cluster.finish(0)
    assert cluster.send() == "l"
    cluster.finish(1)
    assert cluster.send(after=dispatch.PATIENCE_SECONDS) == meanwhile
    cluster.dispatch.place("waits", Gpu("a", "a", "0"))
    assert meanwhile + cluster.send() == "l"


@pytest.mark.parametrize(("failing", "slots"), [("H", (1, 4)), ("l", (1, 7))])
def test_a_retired_worker_takes_from_each_arm_the_runs_that_it_blocks(monkeypatch, failing, slots):
    cluster = Cluster(monkeypatch, failing + "Hlc", [ONE_GPU] * 2)
    cluster.send()
    report = Report({"error": "boom"}, fault="error", failed_gpu=Gpu("a", "a", "0"))
    cluster.dispatch.finish("0", report)
    cluster.dispatch.end_workers(pytest.fail)
    assert [cluster.dispatch.by_arm[arm].slots() for arm in "Hlc"] == [*slots, 16]


def test_losing_the_last_gpu_stops_only_a_search_that_still_needs_it(monkeypatch):
    needing, done = (Cluster(monkeypatch, "Hc", [ONE_GPU, Shape(4, 0)]) for _ in range(2))
    assert needing.send() == done.send() == "Hc"
    done.finish(0)
    needing.nodes = done.nodes = Nodes([Shape(4, 0)])
    done.send(after=2 * capacity.GRACE_SECONDS)
    with pytest.raises(RaydgError, match="No node has the 8 CPUs and 1 GPUs"):
        needing.send()


def test_auto_is_decided_for_each_arm_and_a_method_overrides_its_backbone_and_the_spec():
    on_cpus = {"backbone": "convnet", "resources": {"gpus_per_run": 0, "cpus_per_run": 3}}
    keys = {"backbones": [WIDE, "resnet18", on_cpus], "resources": {"cpus_per_run": 2}, "space": {}}
    plan = make_plan(load_spec(SPEC | keys, ["methods.1.resources.cpus_per_run=auto"]))
    by_arm = capacity.allocate(driver._needs(plan), lambda: Nodes([ONE_GPU]))
    shares = [(one.cpus, one.gpus) for one in by_arm.values()]
    assert shares == [(2, 0.25), (2, 1), (3, 0), (4, 0.25), (8, 1), (1, 0)]


def test_jobs_get_the_cores_of_their_arm_which_may_change_on_resume(tmp_path, monkeypatch):
    given, one_node = [], SimpleNamespace(send=lambda entry: None)

    def run_jobs(dispatch, search, tick):
        for ticket in map(str, count()):
            tick()
            if not (job := dispatch.next_job(ticket)):
                return
            threads = job.run.threads if job.run else job.part.extraction.threads
            given.append((job.arm, dispatch.by_arm[job.arm].cpus, threads))
            dispatch.finish(ticket, Worker.work(job, one_node))

    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("raydg.cluster.connect.ray_session", lambda *_: monkeypatch.context())
    monkeypatch.setattr("raydg.search.tuner.run_jobs", run_jobs)
    monkeypatch.setattr(capacity, "autoscaler_config", dict)
    monkeypatch.setattr(capacity, "read_nodes", lambda _: Nodes([Shape(2, 0)]))
    probe = ACROSS["methods"][0]
    methods = [probe | {"resources": {"cpus_per_run": 2}}, probe | {"label": "other"}]
    methods[1]["train"] = probe["train"] | {"dropout": 0.1}
    spec = ACROSS | {
        "methods": methods,
        "search": {"seeds": 1, "max_hours": 1},
    }
    spec |= {"data": SPEC["data"], "backbones": [WIDE | {"width": 4, "image_size": 16}]}
    driver.run_search(spec, tmp_path / "out")
    assert set(given[:-1]) == {("probe@wide", 2, 2)} and len(given) > 2
    assert given[-1] == ("other@wide", 1, 1)
    given.clear()
    driver.run_search(
        spec, tmp_path / "out", ["search.seeds=2", "methods.0.resources.cpus_per_run=1"]
    )
    assert set(given) == {("probe@wide", 1, 1), ("other@wide", 1, 1)}
