"""What a run of each arm gets, and how many runs the cluster can take.

`auto` is decided for each arm. Nodes without a GPU train nothing while GPU nodes exist or the
autoscaler can start one, and on a head without a GPU a search waits up to 15 minutes for the first
worker. An arm with no GPU gets the cores that the others leave. Nodes that join later are used, and
a request that no node can meet is refused at once.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from raydg.cluster.nodes import Nodes, Shape, autoscaler_config, read_nodes
from raydg.errors import InputError, RaydgError
from raydg.spec.schema import ResourceSpec

log = logging.getLogger(__name__)

LIGHT_RUNS_PER_GPU = 4
MOST_CPUS_PER_GPU_RUN = 8
REFRESH_SECONDS = 1
REMIND_SECONDS = 30
GRACE_SECONDS = 40
FIRST_WORKER_SECONDS = 15 * 60
_GPU_PARTS = 10_000  # Ray counts resources in ten-thousandths.


class Need(NamedTuple):
    """What an arm asks for. Under `auto` a `heavy` run gets a GPU to itself, and a `small` one with
    no GPU gets one core."""

    resources: ResourceSpec
    heavy: bool
    small: bool = False


def plan_resources(needs: Mapping[str, Need]) -> dict[str, "Allocation"]:
    """Choose the CPUs and GPUs of each arm's runs on the connected cluster."""
    return allocate(needs, partial(read_nodes, autoscaler_config()))


def allocate(needs: Mapping[str, Need], read: Callable[[], Nodes]) -> dict[str, "Allocation"]:
    """Arms whose runs get the same have one allocation between them."""
    on_cpus = all(need.resources.gpus_per_run == 0 for need in needs.values())
    nodes = read() if on_cpus else _once_hardware_is_known(read)
    shapes = nodes.alive + nodes.startable
    shares = {arm: _share(need, shapes) for arm, need in needs.items()}
    most = next(iter(needs.values())).resources.max_concurrent
    distinct = {share: Allocation(*share, most, read) for share in set(shares.values())}
    for arm, share in shares.items():
        if not distinct[share].runs_on(shapes) and not nodes.joining:
            whose = f" for {arm}" if len(distinct) > 1 else ""
            raise InputError(
                f"{distinct[share].shortage(shapes)} Change resources.cpus_per_run or "
                f"resources.gpus_per_run{whose}, or leave them at auto."
            )
    return {arm: distinct[share] for arm, share in shares.items()}


def _share(need: Need, shapes: list[Shape]) -> tuple[int, float]:
    """The CPUs and GPUs of a run."""
    resources = need.resources
    with_gpus = [shape for shape in shapes if shape.gpus and shape.cpus]
    if with_gpus and resources.gpus_per_run != 0:
        gpus = resources.gpus_per_run or _gpu_share(resources, need.heavy, with_gpus)
        spare = min(shape.cpus // (shape.gpus * _runs_per_gpu(gpus)) for shape in with_gpus)
        return resources.cpus_per_run or max(1, min(spare, MOST_CPUS_PER_GPU_RUN)), gpus
    cpus = 1 if need.small else _cpu_share(resources.max_concurrent, shapes)
    return resources.cpus_per_run or cpus, resources.gpus_per_run or 0.0


def _once_hardware_is_known(read: Callable[[], Nodes]) -> Nodes:
    """Wait for a first worker. `ray up` returns before any has joined, and they may have GPUs."""
    for waited in range(0, FIRST_WORKER_SECONDS, REFRESH_SECONDS):
        nodes = read()
        has_gpus = any(shape.gpus for shape in nodes.alive + nodes.startable)
        if has_gpus or len(nodes.alive) > 1 or not nodes.joining:
            return nodes
        if waited % REMIND_SECONDS == 0:
            log.info(
                "Waiting for a worker to join, to see whether it has GPUs. `ray monitor` shows "
                "its progress; resources.gpus_per_run=0 trains on CPUs without waiting."
            )
        time.sleep(REFRESH_SECONDS)
    log.warning("No worker joined in %d minutes.", FIRST_WORKER_SECONDS // 60)
    return read()


def _gpu_share(resources: ResourceSpec, heavy: bool, shapes: list[Shape]) -> float:
    """Ray fills one GPU before the next, so share only as far as every GPU stays in use."""
    runs = 1 if heavy else LIGHT_RUNS_PER_GPU
    runs = min(runs, *(s.cpus // (s.gpus * (resources.cpus_per_run or 1)) for s in shapes))
    if resources.max_concurrent:
        runs = min(runs, math.ceil(resources.max_concurrent / sum(s.gpus for s in shapes)))
    return _GPU_PARTS // max(1, runs) / _GPU_PARTS


def _cpu_share(max_concurrent: int | None, shapes: list[Shape]) -> int:
    """The most cores per run that still leave room for `max_concurrent` runs."""
    if max_concurrent is None:
        return 1
    sizes = range(max(shape.cpus for shape in shapes), 1, -1)
    return next((n for n in sizes if sum(s.cpus // n for s in shapes) >= max_concurrent), 1)


def _runs_per_gpu(gpus: float) -> int:
    return _GPU_PARTS // _parts(gpus)


def _parts(gpus: float) -> int:
    """A share of a GPU in Ray's units, rounded down so that six sixths fit on one GPU."""
    return max(1, math.floor(round(gpus * _GPU_PARTS, 6)))


class Allocation:
    """The CPUs and GPUs of one run, and the room for such runs as nodes come and go."""

    def __init__(
        self, cpus: int, gpus: float, max_concurrent: int | None, read: Callable[[], Nodes]
    ) -> None:
        self.cpus = cpus
        self.gpus = _parts(gpus) / _GPU_PARTS if gpus else 0.0
        self._max_concurrent, self._read = max_concurrent, read
        self._nodes, self._read_at = read(), time.monotonic()
        self._node_expected_at, self._reminded_at = self._read_at, -math.inf
        self._withheld, self._why_withheld = 0, ""

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

    def withhold(self, held: Iterable[float], why: str) -> None:
        """Lower the capacity. `held` has, for each GPU, the share of it that is out of service."""
        if self.gpus:
            left = [max(0, _GPU_PARTS - _parts(share)) // _parts(self.gpus) for share in held]
            self._withheld = len(left) * _runs_per_gpu(self.gpus) - sum(left)
            self._why_withheld = why

    def has_room(self, sent: Counter["Allocation"]) -> bool:
        """Whether to submit another run beside these, which are counted by their allocation.

        It may have to wait for some of them to end. Were it submitted only once it fits, smaller
        runs would take every share that came free.
        """
        taken = sum(count * self._taken_by(other) for other, count in sent.items())
        return taken < 1 and sent.total() < (self._max_concurrent or math.inf)

    def _taken_by(self, other: "Allocation") -> Fraction:
        """The part of the room for these runs that one of `other` takes."""
        if bool(self.gpus) == bool(other.gpus):
            return Fraction(1, max(1, other._room()))
        # Runs with no GPU get the cores that the GPUs' runs leave, so that no GPU idles for them.
        return Fraction(0 if self.gpus else other.cpus, self.cpus * max(1, self._room()))

    def _room(self) -> int:
        nodes = self._current()
        return self.runs_on(nodes.alive + nodes.startable) - self._withheld

    def slots(self) -> int:
        """The number of runs that fit on the nodes that are alive now."""
        return self._capped(self.runs_on(self._current().alive))

    def wanted(self) -> int:
        """How many runs to keep submitted. Those beyond `slots` make the autoscaler add workers."""
        nodes = self._current()
        return self._capped(self.runs_on(nodes.alive + nodes.startable))

    def can_spare_a_gpu(self) -> bool:
        """Whether more than one GPU is in service, or could be started."""
        return self._room() > _runs_per_gpu(self.gpus)

    def check(self, is_needed: bool = True) -> None:
        """If no node can take a run, log what the search waits for, or raise if none will come."""
        nodes, now = self._current(), time.monotonic()
        if not is_needed or self.runs_on(nodes.alive) > self._withheld:
            self._node_expected_at = now
            return
        if self.runs_on(nodes.startable):
            self._node_expected_at = now
            awaited = "the autoscaler to start a worker (see `ray status`)"
        elif nodes.joining:
            self._node_expected_at = now
            awaited = "a worker to join (see `ray monitor`)"
        elif now - self._node_expected_at < GRACE_SECONDS:
            awaited = f"up to {GRACE_SECONDS} s for a node to join"
        else:
            raise RaydgError(f"{self.shortage(nodes.alive)} No other node is expected.")
        if now - self._reminded_at >= REMIND_SECONDS:
            self._reminded_at = now
            log.info("%s Waiting for %s.", self.shortage(nodes.alive), awaited)

    def runs_on(self, shapes: list[Shape]) -> int:
        """The number of runs that fit on nodes with this hardware."""
        if not self.gpus:
            return sum(shape.cpus // self.cpus for shape in shapes)
        return sum(min(s.cpus // self.cpus, s.gpus * _runs_per_gpu(self.gpus)) for s in shapes)

    def shortage(self, shapes: list[Shape]) -> str:
        """A sentence that says why no run fits on these nodes."""
        if self._withheld:
            return (
                f"Every GPU is out of service. {self._why_withheld} `raydg doctor` checks each "
                "one, and resources.gpus_per_run=0 trains on CPUs."
            )
        nodes = "; ".join(f"{count} with {shape}" for shape, count in Counter(shapes).items())
        return f"No node has the {self.cpus} CPUs and {self.gpus:g} GPUs of a run (nodes: {nodes})."

    def _capped(self, runs: int) -> int:
        runs = max(0, runs - self._withheld)
        return min(runs, self._max_concurrent or runs)

    def _current(self) -> Nodes:
        if time.monotonic() - self._read_at >= REFRESH_SECONDS:
            self._nodes, self._read_at = self._read(), time.monotonic()
        return self._nodes
