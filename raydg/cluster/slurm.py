"""Bring the other nodes of a Slurm job into the private Ray, as one step of that job.

A search takes exactly its job's cores, memory and GPUs, under `sbatch` or `salloc`, and under
`srun` that task's share. Several nodes need `srun` and `scontrol` on the `PATH`, and a script that
is submitted from an `srun` shell must `unset SLURM_STEP_ID`. Jobs can share a node. Slurm announces
a preemption by ending the job's steps, so runs on further nodes go back to their last regular save.
A site that cancels preempted jobs must give them a grace time, or they cannot requeue. On a shared
file system with no locks at all, keep `RAYDG_CACHE` on the nodes' own disks.
"""

import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import ray

from raydg.errors import RaydgError
from raydg.machine import allotted_gpus
from raydg.wording import counted

log = logging.getLogger(__name__)

JOIN_SECONDS = 600  # Imports from a shared file system can take minutes.
LEAVE_SECONDS = 20
# srun reads these variables as options. Without them, a step gets all its job's cores on a node.
_TASK_SHAPE = (
    *("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPUS_PER_", "SRUN_CPUS_PER_", "SLURM_TRES_"),
    *("SLURM_GPUS", "SLURM_CPU_BIND", "SLURM_DISTRIBUTION", "SLURM_HINT"),
)
_THIS_NODES_SHARE = ("CUDA_VISIBLE_DEVICES", "SLURM_CPUS_ON_NODE")
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # The batch script and salloc's shell have ids from here up.


def other_nodes() -> int:
    """The job's number of nodes besides this one, or 0 in a task that srun has started."""
    if int(os.environ.get("SLURM_STEP_ID") or _FIRST_SPECIAL_STEP) < _FIRST_SPECIAL_STEP:
        return 0
    return max(0, int(os.environ.get("SLURM_JOB_NUM_NODES") or 0) - bool(_this_node()))


def on_login_node() -> bool:
    """Whether this machine is not one of the job's nodes, as can happen in salloc's shell."""
    return bool(other_nodes()) and not _this_node()


def own_address() -> str:
    """Ask another node for this machine's address, since its name may resolve to loopback."""
    command = _srun("printenv", "SLURM_LAUNCH_NODE_IPADDR")
    done = subprocess.run(
        command, env=_step_environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RaydgError(f"Slurm cannot start a step on the job's nodes: {done.stderr.strip()}")
    return done.stdout.split()[0]


@contextmanager
def other_nodes_joined() -> Iterator[None]:
    """Run Ray on the job's other nodes. They stop when this process ends and closes their input."""
    head = ray.get_runtime_context().gcs_address
    command = _srun(sys.executable, "-m", "raydg.cluster.slurm_node", head)
    log.info("Starting Ray on %s of this Slurm job.", counted(other_nodes(), "more node"))
    step = subprocess.Popen(
        command, env=_step_environment(), stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        _await_nodes(step)
        yield
    finally:
        with suppress(subprocess.TimeoutExpired):
            step.communicate(timeout=LEAVE_SECONDS)
        step.terminate()  # srun then kills whatever is left of its step.


def _await_nodes(step: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        missing = 1 + other_nodes() - sum(node["Alive"] for node in ray.nodes())
        if missing <= 0:
            return
        if step.poll() is not None or time.monotonic() > deadline:
            raise RaydgError(
                f"{counted(missing, 'node')} of this Slurm job did not join. Each needs "
                f"{sys.executable}, and open ports to the others."
            )
        time.sleep(0.5)


def _srun(*command: str) -> list[str]:
    """The command for one task on each other node. A node that fails leaves the others running."""
    count, this_node = other_nodes(), _this_node()
    return [
        *("srun", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"),
        *([f"--exclude={this_node}"] if this_node else []),
        *_other_nodes_gpus(),
        # This means all the job's memory. srun refuses the variables that an outer job may leave.
        "--mem=0",
        *("--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--quiet"),
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0", *command),
    ]


def _other_nodes_gpus() -> list[str]:
    """The option of srun that asks for the job's GPUs on the other nodes.

    Without it a step repeats its job's request. That is too many GPUs for these nodes after --gpus,
    and too few after --gpus-per-task or --exclusive.
    """
    command = ["scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"]]
    shown = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    job = dict(re.findall(r"(\w+)=(\S*)", shown))
    here = int(os.environ.get("SLURM_GPUS_ON_NODE") or allotted_gpus() or 0) if _this_node() else 0
    rest = _gpus_in(job.get("JOB_GRES", "")) - here
    # A job with whole nodes may hold more than the total it asked for, which no step may exceed.
    tasks = int(job["NumTasks"]) if job.get("NumTasks", "").isdigit() else 0
    total = _gpus_in(job.get("TresPerJob", "")) or tasks * _gpus_in(job.get("TresPerTask", ""))
    return [f"--gpus={min(rest, total or rest)}"] if rest >= other_nodes() else []


def _gpus_in(resources: str) -> int:
    """Count the GPUs in a list whose items Slurm writes as gpu:2, gres:gpu:a100:2 or gres/gpu=2."""
    return sum(map(int, re.findall(r"\bgpu(?::[^:=,]+)?[:=](\d+)\b", resources)))


def _step_environment() -> dict[str, str]:
    """The step's variables. They carry Ray's token, which a command line would show to anyone."""
    left_out = (*_TASK_SHAPE, *_THIS_NODES_SHARE)
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)}


def _this_node() -> str | None:
    return os.environ.get("SLURMD_NODENAME")
