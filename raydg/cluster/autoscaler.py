"""What a cluster's autoscaler may start, in the terms of a `ray up` file."""

import logging
import os
from typing import Any

import requests
import yaml

from raydg.cluster import ray_private

log = logging.getLogger(__name__)

MOST_WORKERS = 1000
"""This stands for no limit, which KubeRay writes as 2³¹ - 1 and Ray's record as -1."""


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
