"""The part of this machine that is ours: a Slurm job's or a container's, or else all of it."""

import os
import resource
import sys


def usable_cores() -> int:
    from joblib import cpu_count  # joblib heeds CPU affinity and a container's quota.

    cores = int(cpu_count())
    return min(cores, _number("SLURM_CPUS_ON_NODE") or _number("SLURM_CPUS_PER_TASK") or cores)


def allotted_gpus() -> int | None:
    """The Slurm job's GPUs, or None outside Slurm. A node may show other jobs' GPUs too."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _number("SLURM_GPUS_ON_NODE")
    return len(set(visible.split(",")) - {"", "-1", "NoDevFiles"})


def allotted_memory() -> int | None:
    """The Slurm job's memory in bytes, or None where Slurm sets no limit."""
    megabytes = (
        _number("SLURM_MEM_PER_NODE")
        or _number("SLURM_MEM_PER_CPU") * (_number("SLURM_CPUS_ON_NODE") or usable_cores())
        or _number("SLURM_MEM_PER_GPU") * (allotted_gpus() or 0)
    )
    return megabytes * 2**20 or None


def peak_resident_bytes(usage: resource.struct_rusage | None = None) -> int:
    """The peak memory of the process that `usage` describes, or else of this one."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _number(variable: str) -> int:
    return int(os.environ.get(variable) or 0)
