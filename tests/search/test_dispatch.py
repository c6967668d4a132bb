"""What becomes of a job and of its worker when a GPU fails."""

from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import pytest

from raydg.cluster.capacity import Allocation
from raydg.cluster.nodes import Nodes, Shape
from raydg.errors import RaydgError
from raydg.search import dispatch, worker
from raydg.search.jobs.base import Gpu, Report
from raydg.search.schedule import Schedule
from raydg.spec.schema import ResourceSpec
from raydg.training.runtime.device import CPU
from raydg.training.runtime.faults import UnusableDevice


@dataclass
class Job:
    key: int
    losses: int = 0
    arm: str = "erm"
    run = None


class Cluster:
    """Ray's part, on a fake clock. A job goes to the first share of a GPU that no worker holds.

    Each letter of `gpus` is a GPU of the node of that name.
    """

    def __init__(self, monkeypatch, gpus, *, shares=1, startable=0, jobs=1):
        self.now, self.tickets, self.tried, self.stored = 0.0, count(), [], []
        monkeypatch.setattr(dispatch, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.shares = [
            Gpu(name, name, str(gpus[:i].count(name)))
            for i, name in enumerate(gpus)
            for _ in range(shares)
        ]
        self.held = {}
        spec = SimpleNamespace(resources=ResourceSpec())
        self.schedule = schedule = Schedule(
            SimpleNamespace(spec=spec, turns=[], close_studies=bool)
        )
        schedule.finish = lambda job, report: self.stored.append(report.fault)
        for key in range(jobs):
            schedule.hand_back(Job(key))
        nodes = Nodes([Shape(shares, 1)] * len(gpus), [Shape(shares, 1)] * startable)
        allocation = Allocation(1, 1 / shares, None, lambda: nodes)
        self.dispatch = dispatch.Dispatch(schedule, {"erm": allocation}, None)

    def out_of_service(self, after=0):
        self.now += after
        self.dispatch.end_workers(self.held.pop)
        return "".join(self.shares[share].node for share in self.held.values())

    def avoided(self):
        self.schedule.hand_back(Job(-1))
        assert self.dispatch.next_job("another")
        return self.dispatch.gpus_to_avoid("another")

    def run(self, **faults):
        """Until no job or no share is left. `faults` are what every job meets on each GPU."""
        while len(self.out_of_service()) < len(self.shares):
            ticket = str(next(self.tickets))
            if not self.dispatch.next_job(ticket):
                break
            share = min(set(range(len(self.shares))) - set(self.held.values()))
            gpu, report = self.shares[share], Report()
            self.tried.append(gpu.node)
            self.dispatch.place(ticket, gpu)
            is_avoided = gpu in self.dispatch.gpus_to_avoid(ticket)
            fault = "unusable" if is_avoided else faults.get(gpu.node)
            if fault == "death":
                self.dispatch.lose(ticket, "killed")
                continue
            if fault:
                self.held[ticket] = share
                report = Report({"error": "boom"}, fault=fault, failed_gpu=gpu)
            self.dispatch.finish(ticket, report)
        return "".join(self.tried)


@pytest.mark.parametrize("fault", ["unusable", "memory", "error"])
def test_a_failing_gpu_spoils_no_job_and_is_tried_again_later(monkeypatch, fault):
    cluster = Cluster(monkeypatch, "ab", jobs=3)
    assert cluster.run(a=fault) == "abbb" and cluster.stored == [None] * 3
    assert cluster.out_of_service(after=dispatch.RETIRED_SECONDS - 1) == "a"
    assert cluster.out_of_service(after=1) == ""


def test_a_gpu_stays_out_for_as_long_as_its_job_has_not_ended(monkeypatch):
    cluster = Cluster(monkeypatch, "ab")
    cluster.dispatch.next_job("1")
    cluster.held["1"] = 0
    report = Report({"error": "boom"}, fault="error", failed_gpu=cluster.shares[0])
    cluster.dispatch.finish("1", report)
    assert cluster.out_of_service(after=100 * dispatch.RETIRED_SECONDS) == "a"


def test_failed_checks_never_count_against_a_job(monkeypatch):
    cluster = Cluster(monkeypatch, "abcde")
    assert cluster.run(**dict.fromkeys("abcd", "unusable")) == "abcde" and cluster.stored == [None]


def test_the_shares_of_one_gpu_count_once(monkeypatch, caplog):
    cluster = Cluster(monkeypatch, "ab", shares=4)
    assert cluster.run(a="error") == "aaaab" and cluster.stored == [None]
    assert caplog.messages == ["GPU 0 of a is out of service for now. boom"]


@pytest.mark.parametrize("fault", ["memory", "error"])
@pytest.mark.parametrize(("gpus", "tried"), [("a", "aaa"), ("ab", "aba"), ("abcd", "abc")])
def test_a_job_that_fails_everywhere_is_a_failure_and_frees_the_gpus(
    monkeypatch, fault, gpus, tried
):
    cluster = Cluster(monkeypatch, gpus)
    assert cluster.run(**dict.fromkeys(gpus, fault)) == tried
    assert cluster.stored == [fault] and cluster.out_of_service() == ""


@pytest.mark.parametrize(
    ("gpus", "shares", "tried"),
    [("ab", 1, "aaab"), ("ab", 4, "aaaaaab"), ("aaaab", 1, "aaa" * 4 + "b")],
)
def test_gpus_whose_workers_keep_dying_spoil_no_job(monkeypatch, gpus, shares, tried):
    cluster = Cluster(monkeypatch, gpus, shares=shares)
    assert cluster.run(a="death") == tried and cluster.stored == [None]
    assert cluster.out_of_service(after=dispatch.RETIRED_SECONDS) == "" and not cluster.avoided()


@pytest.mark.parametrize(
    ("gpus", "tried"), [("a", "aaaa"), ("ab", "aaabbbb"), ("abcde", "aaabbbcc")]
)
def test_a_job_that_kills_every_worker_is_a_failure_and_frees_the_gpus(monkeypatch, gpus, tried):
    cluster = Cluster(monkeypatch, gpus)
    assert cluster.run(**dict.fromkeys(gpus, "death")) == tried and cluster.stored == ["crash"]
    assert cluster.out_of_service() == "" and not cluster.avoided()


def test_deaths_with_a_success_between_them_take_no_gpu_out(monkeypatch):
    cluster = Cluster(monkeypatch, "ab", jobs=3)
    for ticket in "123":
        cluster.dispatch.next_job(ticket)
        cluster.dispatch.place(ticket, cluster.shares[0])
        if ticket == "2":
            cluster.dispatch.finish(ticket, Report())
        else:
            cluster.dispatch.lose(ticket, "killed")
    assert not cluster.avoided()


def test_a_worker_that_avoids_a_gpu_which_is_trusted_again_does_not_hold_it(monkeypatch):
    cluster = Cluster(monkeypatch, "ab", shares=2, jobs=3)
    gpu = cluster.shares[0]
    for ticket in "123":
        cluster.dispatch.next_job(ticket)
        cluster.dispatch.place(ticket, gpu)
    for ticket in "12":
        cluster.dispatch.lose(ticket, "killed")
    assert cluster.avoided() == {gpu}
    cluster.dispatch.finish("3", Report())
    cluster.held["another"] = 0
    cluster.dispatch.finish("another", Report({"error": "no"}, fault="unusable", failed_gpu=gpu))
    assert cluster.out_of_service() == ""


def test_a_job_waits_for_the_autoscaler_but_not_for_ever(monkeypatch):
    cluster = Cluster(monkeypatch, "a", startable=7)
    assert cluster.run(a="memory") == "a" and cluster.out_of_service() == "a"
    assert cluster.out_of_service(after=dispatch.RETIRED_SECONDS) == ""


def test_when_every_gpu_fails_its_check_the_search_stops_with_no_row(monkeypatch):
    monkeypatch.setattr("raydg.cluster.capacity.GRACE_SECONDS", 0)
    cluster = Cluster(monkeypatch, "ab")
    cluster.run(a="unusable", b="unusable")
    with pytest.raises(RaydgError, match="GPU 0 of a: boom GPU 0 of b: boom"):
        cluster.dispatch.next_job("last")
    assert not cluster.stored


def test_a_late_cpu_node_that_cannot_compile_stops_the_search_with_no_row(monkeypatch):
    cluster = Cluster(monkeypatch, "a")
    cluster.dispatch.next_job("1")
    report = Report({"error": "no compiler", "node": "late"}, fault="unusable")
    with pytest.raises(RaydgError, match="On late, no compiler"):
        cluster.dispatch.finish("1", report)
    assert not cluster.stored


@pytest.mark.parametrize(
    ("error", "retires"),
    [
        (UnusableDevice("The GPU is full."), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), True),
        (RuntimeError("CUDA out of memory."), True),
        (ValueError("shapes differ"), False),
        (OSError(28, "No space left on device"), False),
    ],
)
def test_a_worker_retires_only_if_its_gpu_failed(monkeypatch, error, retires):
    def perform(device):
        raise error

    monkeypatch.setattr("raydg.training.runtime.gpu_check.checked_gpu", lambda shared: CPU)
    one = object.__new__(worker.Worker)
    one._gpu = Gpu("a", "a", "0")
    job = SimpleNamespace(run=None, cache_entries=list, perform=perform)
    last = next(s for s in one._serve(job, SimpleNamespace(fetch=list), 1) if "report" in s)
    assert last["done"] != retires and last["report"].failed_gpu == (one._gpu if retires else None)
