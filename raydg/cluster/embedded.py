"""A private Ray on this machine or in this Slurm job, which ends when the search does."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

import psutil
import ray

from raydg.cache import cache_root
from raydg.cluster import ray_private, slurm
from raydg.machine import allotted_gpus, allotted_memory, usable_cores

OBJECT_STORE_BYTES = 200 * 2**20
_LONGEST_TEMP_FOLDER = 20  # Ray's sockets lie below it, and a socket's path has 107 bytes.
_KILL_AT_END_OF_INPUT = """
import contextlib, os, signal, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGKILL)
"""


@contextmanager
def embedded_ray(init: Callable[..., None]) -> Iterator[None]:
    """Start Ray through `init`, which takes the arguments of `ray.init`, and stop it afterwards.

    Ray listens on loopback only, unless the Slurm job has other nodes.
    """
    address = slurm.own_address() if slurm.other_nodes() else None
    size = node_size() | ({"num_cpus": 0, "num_gpus": 0} if slurm.on_login_node() else {})
    with (
        short_temp_folder() as temp,
        ray_private.environment({"RAY_TMPDIR": temp}),
        private_settings(alone=not address),
    ):
        earlier, started = set(psutil.Process().children()), set()
        try:
            try:
                init(
                    address="local",
                    include_dashboard=False,
                    resources={"TPU": 0},  # Ray asks Google's metadata server about any TPU.
                    **ray_private.node_options(address, **size),
                    **ray_private.LEAN_INIT_OPTIONS,
                )
            finally:
                started = set(psutil.Process().children()) - earlier
            with (
                _dying_with_this_process(descendants(started)),
                slurm.other_nodes_joined() if address else nullcontext(),
            ):
                yield
        finally:
            _shut_down(started)


def node_size() -> dict[str, int | None]:
    """This node's resources, named as `ray start`'s options. With None, Ray takes all it finds."""
    memory = allotted_memory()
    return {
        "num_cpus": usable_cores(),
        "num_gpus": allotted_gpus(),
        "memory": max(memory - OBJECT_STORE_BYTES, memory // 2) if memory else None,
        "object_store_memory": OBJECT_STORE_BYTES,
    }


def short_temp_folder() -> tempfile.TemporaryDirectory[str]:
    usual = tempfile.gettempdir()
    parent = usual if len(os.fsencode(usual)) <= _LONGEST_TEMP_FOLDER else "/tmp"
    return tempfile.TemporaryDirectory(prefix="raydg-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def private_settings(alone: bool = True) -> Iterator[None]:
    """While these hold, a Ray that this process starts admits no one else and reports to no one.

    If `alone` is set, that Ray listens on loopback only.
    """
    variables = {
        "RAYDG_CACHE": str(cache_root()),  # Workers run in folders of their own.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ADDRESS": None,
        "RAY_API_SERVER_ADDRESS": None,
        "RAY_REDIS_ADDRESS": None,
    }
    with (
        ray_private.environment(variables),
        ray_private.using_token(secrets.token_hex(32)),  # Ray would save one in the user's home.
        ray_private.on_loopback(alone),
        ray_private.without_api_server(),
        ray_private.without_autoscaler(),
    ):
        yield


@contextmanager
def _dying_with_this_process(others: set[psutil.Process]) -> Iterator[None]:
    """Have a watcher process kill `others` if this process dies.

    A killed driver takes its raylet and GCS along. The raylet's two agents would then try to reach
    the GCS for a minute, which no setting of Ray shortens. The watcher waits for its input to end,
    which happens however this process dies.
    """
    pids = [str(process.pid) for process in others]
    command = [sys.executable, "-I", "-S", "-c", _KILL_AT_END_OF_INPUT, *pids]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return found


def _shut_down(started: set[psutil.Process]) -> None:
    """`ray.shutdown` alone leaves busy workers and agents to notice in their own time."""
    everything = started | descendants(started)
    try:
        ray.shutdown()
    finally:
        kill_all(everything)


def kill_all(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=1)
