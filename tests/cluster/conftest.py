import os
import tempfile
from contextlib import closing

import pytest
from ray.cluster_utils import Cluster

from raydg.cluster.embedded import private_settings
from tests.cluster.searches import Search

NOTICE_LOSSES_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Its embedded Ray has two CPUs on any machine, and temporary files that end with the test."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,
        closing(Search(tmp_path)) as search,
    ):
        monkeypatch.setenv("TMPDIR", short)
        monkeypatch.setenv("RAY_TMPDIR", short)
        monkeypatch.setenv("RAYDG_STEERED", os.fspath(tmp_path))
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')
        yield search


@pytest.fixture
def cluster(search, monkeypatch):
    """A CPU head. `add_node` adds a node with a logical GPU and a cache of its own."""
    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("RAYDG_LOGICAL_GPUS", "1")
    with private_settings():
        settings = NOTICE_LOSSES_SOON | {"enable_worker_prestart": False}
        head = {"num_cpus": 4, "include_dashboard": False, "_system_config": settings}
        cluster = Cluster(initialize_head=True, head_node_args=head | {"resources": {"TPU": 0}})
        yield cluster
        cluster.shutdown()


@pytest.fixture
def add_node(search, cluster, monkeypatch):
    def add(name, cpus, **environment):
        with monkeypatch.context() as patch:
            for key, value in {"RAYDG_CACHE": search.folder / name, **environment}.items():
                patch.setenv(key, os.fspath(value))
            return cluster.add_node(num_cpus=cpus, num_gpus=1, resources={"TPU": 0})

    return add
