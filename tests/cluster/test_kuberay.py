"""cluster/kuberay.yaml, and what a search learns from Kubernetes, whose API is a local stand-in."""

import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr as derive_config,
)
from ray.core.generated.autoscaler_pb2 import ClusterConfig, NodeGroupConfig

from raydg.cluster import ray_private
from raydg.cluster.nodes import MOST_WORKERS, Shape, autoscaler_config, count_nodes

FILES = Path(__file__).parents[2] / "cluster"
HEAD = {"node:__internal_head__": 1}


def ray_cluster():
    job = yaml.safe_load((FILES / "kuberay.yaml").read_text())
    return {"metadata": {"name": "job", "namespace": "lab"}, "spec": job["spec"]["rayClusterSpec"]}


@pytest.fixture
def kubernetes(tmp_path, monkeypatch):
    """Serves the shipped RayCluster to the processes that a test starts."""

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.endswith("/lab/rayclusters/job") else 403)
            self.end_headers()
            self.wfile.write(json.dumps(ray_cluster()).encode())

    key, certificate = tmp_path / "key", tmp_path / "certificate"
    signing = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api -addext"
    command = [*signing.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {
            "RAY_CLUSTER_NAME": "job",
            "RAY_CLUSTER_NAMESPACE": "lab",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT_HTTPS": str(server.server_port),
            "RAY_KUBERAY_CA_CERT_PATH": certificate,
            "RAY_KUBERAY_CLIENT_CERT_PATH": certificate,
            "RAY_KUBERAY_CLIENT_KEY_PATH": key,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, os.fspath(value))
        yield
        server.shutdown()


@pytest.mark.ray
@pytest.mark.cluster
def test_a_search_waits_for_a_gpu_worker_that_arrives_later(search, cluster, add_node, kubernetes):
    search.start(f"--address={cluster.address}", "resources.gpus_per_run=auto", "search.seeds=2")
    search.wait_for(lambda: "Waiting for the autoscaler to start a worker" in search.said())
    assert not search.starts(), "it trained on the head's CPUs"
    worker = add_node("worker", cpus=4)
    search.ends_with(0)
    assert [(s["node"], s["gpus"]) for s in search.starts()] == [(worker.node_id, "0")] * 2


def test_the_job_is_private_ends_its_cluster_and_scales_from_zero():
    job = yaml.safe_load((FILES / "kuberay.yaml").read_text())["spec"]
    spec = job["rayClusterSpec"]
    assert job["shutdownAfterJobFinishes"] and spec["authOptions"] == {"mode": "token"}
    assert spec["rayVersion"].rpartition(".")[0] == ray.__version__.rpartition(".")[0]
    assert f"ray=={spec['rayVersion']}" in (FILES / "Dockerfile").read_text()
    assert count_nodes([HEAD], derive_config(ray_cluster())).startable == [Shape(4, 1)] * 8


def test_a_group_with_no_limit_counts_as_many_workers():
    unlimited = ray_cluster()
    unlimited["spec"]["workerGroupSpecs"][0]["maxReplicas"] = 2**31 - 1
    assert len(count_nodes([HEAD], derive_config(unlimited)).startable) == MOST_WORKERS


@pytest.mark.parametrize(("most", "startable"), [(3, 2), (-1, MOST_WORKERS - 1)])
def test_rays_own_record_comes_first(monkeypatch, most, startable):
    group = NodeGroupConfig(resources={"CPU": 8, "GPU": 2}, max_count=most)
    record = ClusterConfig(node_group_configs=[group])
    monkeypatch.setattr(ray_private.state.state, "get_cluster_config", lambda: record)
    nodes = count_nodes([HEAD, {"CPU": 8, "GPU": 2}], autoscaler_config())
    assert nodes.startable == [Shape(8, 2)] * startable
