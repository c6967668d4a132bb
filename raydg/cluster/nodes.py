"""The nodes that a cluster has, and those that its autoscaler could add."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raydg.cluster import ray_private
from raydg.cluster.autoscaler import MOST_WORKERS


class Shape(NamedTuple):
    """The hardware of one node."""

    cpus: int
    gpus: int

    def __str__(self) -> str:
        return f"{self.cpus} CPUs and {self.gpus} GPUs"


@dataclass(frozen=True)
class Nodes:
    """A cluster at one moment: the nodes that it has, could start and still awaits."""

    alive: list[Shape]
    startable: list[Shape] = field(default_factory=list)
    joining: int = 0
    """The number of workers that are expected, and whose hardware is unknown until they join."""


def read_nodes(config: dict[str, Any]) -> Nodes:
    """Read the cluster's present nodes. `config` comes from `autoscaler_config`."""
    return count_nodes([node["Resources"] for node in ray.nodes() if node["Alive"]], config)


def on_each_node(function: Callable[[Shape], Any], having: str = "memory") -> list[tuple[str, Any]]:
    """The name of each live node that has this resource, and what `function` returns there.

    The call reserves nothing, so it does not wait for runs that fill the node.
    """
    task: Any = ray.remote(num_cpus=0, max_calls=1)(lambda shape: function(shape))
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(having)]
    calls = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(_shape(node["Resources"]))
        for node in nodes
    ]
    names = [f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})" for node in nodes]
    return list(zip(names, ray.get(calls), strict=True))


def count_nodes(alive: list[dict[str, float]], config: dict[str, Any]) -> Nodes:
    workers = Counter(_shape(node) for node in alive if not ray_private.is_head(node))
    room = max(0, config.get("max_workers", 0) - workers.total())
    startable: list[Shape] = []
    undescribed = 0
    for kind in config.get("available_node_types", {}).values():
        if not kind.get("resources"):
            undescribed += kind.get("min_workers", 0)
            continue
        shape, most = _shape(kind["resources"]), min(kind.get("max_workers", 0), MOST_WORKERS)
        running = min(most, workers[shape])
        workers[shape] -= running
        startable += [shape] * (most - running)
    return Nodes(
        alive=[_shape(node) for node in alive],
        startable=sorted(startable, key=lambda shape: shape[::-1], reverse=True)[:room],
        joining=max(0, undescribed - workers.total()),
    )


def _shape(resources: dict[str, float]) -> Shape:
    return Shape(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))
