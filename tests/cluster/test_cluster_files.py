"""The shipped `ray up` files, after Ray has merged its defaults into them."""

import re
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from raydg.cluster.capacity import Need, allocate
from raydg.cluster.nodes import Nodes, Shape, count_nodes
from raydg.spec.schema import ResourceSpec

CHECKOUT = Path(__file__).parents[2]
HEAD = {"node:__internal_head__": 1}


def merged(name):
    return prepare_config(yaml.safe_load((CHECKOUT / f"cluster/{name}.yaml").read_text()))


@pytest.mark.parametrize("name", ["ssh", "aws", "gcp"])
def test_a_file_is_valid_private_and_installs_this_checkout(name):
    config = merged(name)
    validate_config(config)
    assert config["auth_mode"] == "token"
    commands = {key: "\n".join(config[key]) for key in config if key.endswith("_commands")}
    everything = "\n".join(commands.values())
    assert re.findall(r"--dashboard-host=(\S+)", everything) == ["127.0.0.1"]
    assert "RAY_AUTH_MODE" not in everything and "ray-wheels" not in everything
    assert "--disable-usage-stats" in commands["head_start_ray_commands"]
    for setup in (commands["head_setup_commands"], commands["worker_setup_commands"]):
        assert f"'ray[default,tune]=={ray.__version__.rpartition('.')[0]}." in setup
        assert re.search(r"pip install .* ~/.raydg/checkout$", setup, re.MULTILINE)
    for remote, local in config["file_mounts"].items():
        assert remote == f"~/.raydg/checkout/{local}" and (CHECKOUT / local).exists()


@pytest.mark.parametrize("name", ["aws", "gcp"])
def test_cloud_files_set_nodes_up_as_the_file_that_runs_for_real_does(name):
    cloud, ssh = merged(name), merged("ssh")
    assert cloud["file_mounts"] == ssh["file_mounts"]
    assert cloud["setup_commands"][-len(ssh["setup_commands"]) :] == ssh["setup_commands"]
    for key in ("head_start_ray_commands", "worker_start_ray_commands"):
        assert cloud[key] == [command.split(" --node-ip-address")[0] for command in ssh[key]]


@pytest.mark.parametrize("name", ["aws", "gcp"])
def test_cloud_gpus_scale_from_zero(name):
    config = merged(name)
    assert not any(kind.get("min_workers") for kind in config["available_node_types"].values())
    for running in (0, 3, 8):
        nodes = count_nodes([HEAD, *[{"CPU": 4, "GPU": 1}] * running], config)
        allocation = allocate({"erm": Need(ResourceSpec(), True)}, lambda nodes=nodes: nodes)["erm"]
        assert (allocation.gpus, allocation.slots(), allocation.wanted()) == (1, running, 8)


def test_the_clusters_own_limit_caps_what_can_start():
    assert len(count_nodes([HEAD], merged("aws") | {"max_workers": 2}).startable) == 2


def test_aws_does_not_let_ray_open_ssh_to_the_world():
    kinds = merged("aws")["available_node_types"].values()
    assert all(kind["node_config"]["SecurityGroupIds"] for kind in kinds)


def test_ssh_workers_are_expected_until_they_join():
    alive = [HEAD | {"CPU": 4}, {"CPU": 8, "GPU": 2}]
    assert count_nodes(alive, merged("ssh")) == Nodes([Shape(4, 0), Shape(8, 2)], [], joining=1)
    assert count_nodes(alive, {}).joining == 0


def test_google_cloud_gets_a_disk_that_g2_takes_and_deletes_spot_workers():
    text = (CHECKOUT / "cluster/gcp.yaml").read_text()
    config = yaml.safe_load(re.sub(r"# (\w+: \w+)$", r"\1", text, flags=re.MULTILINE))
    worker = config["available_node_types"]["gpu"]["node_config"]
    zone = config["provider"]["availability_zone"]
    assert (
        worker["disks"][0]["initializeParams"]["diskType"] == f"zones/{zone}/diskTypes/pd-balanced"
    )
    spot = {"provisioningModel": "SPOT", "instanceTerminationAction": "DELETE"}
    assert worker["scheduling"].items() >= spot.items()
