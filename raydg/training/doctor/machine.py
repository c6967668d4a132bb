"""What `raydg doctor` finds out about one machine.

This module imports no torch, since each device is tried in a process of its own.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import raydg
from raydg.cache import cache_root
from raydg.training.runtime.compiler import compiler_fault

STEP_SECONDS = 180
_LEAST_DISK_GB = 5
_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "ray")


def check_machine(gpus: int | None = None) -> dict[str, Any]:
    """`gpus` is the number of GPUs that Ray counts here. With None, count them as Ray would."""
    drivers = _nvidia_drivers()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        on_apple = sys.platform == "darwin" and platform.machine() == "arm64"
        present = len(drivers) or int(on_apple)
        ids = [str(number) for number in range(present if gpus is None else gpus)]
    else:
        ids = [one for one in visible.split(",") if one not in ("", "-1")][:gpus]
    with ThreadPoolExecutor() as pool:
        devices = list(pool.map(_check_device, ["", *ids]))
    disk = _check_disk()
    problems = [f"{device['device']}: {device['error']}" for device in devices if device["error"]]
    versions = {"raydg": raydg.__version__, "python": platform.python_version()}
    return {
        "node": platform.node(),
        "system": platform.platform(),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "driver": next(iter(drivers), None),
        "devices": devices,
        "disk": disk,
        "compile_error": compiler_fault(),
        "problems": problems + ([disk["error"]] if disk["error"] else []),
    }


def _nvidia_drivers() -> list[str]:
    """The driver version of each card, whether or not torch can use the card."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=30).split()
    except (OSError, subprocess.SubprocessError):
        return []


def _check_device(gpu_id: str) -> dict[str, Any]:
    """An empty id means the CPU. A broken device may crash or hang the process that tries it."""
    found = {"device": f"GPU {gpu_id}" if gpu_id else "CPU", "error": None}
    command = [
        sys.executable,
        "-m",
        "raydg.training.doctor.device",
        "1" if gpu_id else "0",
    ]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu_id, "RAYDG_CACHE": cache}
        try:
            ended = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=STEP_SECONDS
            )
        except subprocess.TimeoutExpired:
            return found | {"error": f"A training step did not end within {STEP_SECONDS} s."}
    if ended.returncode:
        last_line = ended.stderr.strip().rpartition("\n")[2]
        return found | {"error": f"The check ended with status {ended.returncode}. {last_line}"}
    return found | json.loads(ended.stdout.splitlines()[-1])


def _check_disk() -> dict[str, Any]:
    root = cache_root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        free_gb = shutil.disk_usage(root).free / 1e9
    except OSError as error:
        cause = f"Cannot write to the cache {root}: {error.strerror}. RAYDG_CACHE moves it."
        return {"cache": str(root), "free_gb": None, "error": cause}
    low = f"The cache {root} has only {free_gb:.1f} GB free. RAYDG_CACHE moves it."
    return {
        "cache": str(root),
        "free_gb": round(free_gb, 1),
        "error": low if free_gb < _LEAST_DISK_GB else None,
    }
