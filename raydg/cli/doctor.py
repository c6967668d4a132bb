"""`raydg doctor`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from raydg.cli.arguments import Json
from raydg.errors import RaydgError
from raydg.wording import counted, one_line, printable


def doctor(
    address: Annotated[
        str | None,
        typer.Option(help="Check each node of a cluster: auto, HOST:PORT or its job server's URL."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check versions, devices and disk, and take a real training step on each device.

    It fails if a device does, if the cache has under 5 GB, or if nodes differ in raydg, torch, timm
    or transformers. It starts no node, so on a cloud set `min_workers: 1` for the check.
    """
    if address is None:
        from raydg.training.doctor.machine import check_machine

        nodes = [check_machine()]
    elif address.startswith(("http://", "https://")):
        from raydg.cluster.job_server import JobServer

        nodes = JobServer(address).check_nodes()
    else:
        from raydg.cluster.nodes import check_cluster

        nodes = check_cluster(address)
    problems = [f"{node['node']}: {problem}" for node in nodes for problem in node["problems"]]
    if as_json:
        print(json.dumps({"ok": not problems, "nodes": nodes}))
    else:
        print("\n\n".join("\n".join(map(printable, _lines(node))) for node in nodes))
    if problems:
        listed = "".join(f"\n  {one_line(problem)}" for problem in problems)
        raise RaydgError(f"Found {counted(len(problems), 'problem')}:{listed}")


def _lines(node: dict[str, Any]) -> Iterator[str]:
    yield f"{node['node']}: {node['system']}"
    versions = node["versions"] | ({"NVIDIA driver": node["driver"]} if node["driver"] else {})
    yield "  " + ", ".join(f"{name} {number}" for name, number in versions.items())
    for device in node["devices"]:
        yield f"  {device['device']}: {device['error'] or '; '.join(_remarks(device))}"
    if len(node["devices"]) == 1:
        yield "  No GPU was found."
    disk = node["disk"]
    yield "  Disk: " + (disk["error"] or f"{disk['free_gb']:g} GB free for {disk['cache']}")
    yield "  " + (node["compile_error"] or "train.compile has its compiler and headers.")


def _remarks(device: dict[str, Any]) -> Iterator[str]:
    yield device["name"]
    if "capability" in device:
        yield f"compute capability {device['capability']}"
        yield f"{device['free_gb']:g} of {device['memory_gb']:g} GB free"
    yield f"a training step works, in {device['mixed']}"
    if device["device"] == "CPU":
        speed = "faster" if device["fast_bfloat16"] else "slower"
        yield f"train.precision=bfloat16 would be {speed}"
