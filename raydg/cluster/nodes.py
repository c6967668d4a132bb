"""Find and check the nodes that a cluster has, and count those that its autoscaler could add."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import ray
import requests
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raydg.cluster import ray_private
from raydg.cluster.connect import ray_session

log = logging.getLogger(__name__)
MOST_WORKERS = 1000
"""This stands for no limit, which KubeRay writes as 2³¹ - 1 and Ray's record as -1."""
_MUST_AGREE = ("raydg", "torch", "timm", "transformers")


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


def autoscaler_config() -> dict[str, Any]:
    """What the cluster's autoscaler may start, in the form of a `ray up` file.

    The result is empty if there is no autoscaler, or if this process is not on the head node.
    Ray keeps a record for this, but in 2.61 neither KubeRay's autoscaler nor `ray up`'s fills it.
    """
    return _from_rays_record() or _from_kuberay() or _from_ray_up()


def _from_rays_record() -> dict[str, Any]:
    kinds = {
        number: {"resources": resources, "max_workers": MOST_WORKERS if most < 0 else most}
        for number, (resources, most) in enumerate(ray_private.recorded_node_groups())
    }
    return {"available_node_types": kinds, "max_workers": MOST_WORKERS} if kinds else {}


def _from_kuberay() -> dict[str, Any]:
    """The head's pod may read its RayCluster, as the autoscaler in that pod does."""
    name, namespace = os.environ.get("RAY_CLUSTER_NAME"), os.environ.get("RAY_CLUSTER_NAMESPACE")
    if not (name and namespace):
        return {}
    try:
        return ray_private.kuberay_config(name, namespace)
    except (requests.RequestException, FileNotFoundError) as error:
        log.warning(
            "Cannot read the RayCluster %s (%s), so only nodes that are running count. Workers "
            "scale from zero only with enableInTreeAutoscaling.",
            *(name, error),
        )
        return {}


def _from_ray_up() -> dict[str, Any]:
    file = ray_private.autoscaler_file()
    return dict(yaml.safe_load(file.read_bytes())) if file else {}


def check_cluster(address: str) -> list[dict[str, Any]]:
    """Run the checks of `raydg doctor` on each node, and compare the nodes' library versions."""
    from raydg.training.doctor.machine import check_machine  # Only this function needs torch.

    with ray_session(address, Path(os.devnull)):
        answers = on_each_node(lambda shape: check_machine(shape.gpus))
    nodes = [found | {"node": name} for name, found in answers]
    for node in nodes[1:]:
        for library in _MUST_AGREE:
            # A node without a GPU may well have the CPU build of the same release.
            own, first = (n["versions"][library].partition("+")[0] for n in (node, nodes[0]))
            if own != first:
                node["problems"].append(f"{library} is {own}, and {first} on {nodes[0]['node']}.")
    return nodes
