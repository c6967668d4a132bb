"""A program that tries a tiny real run on one device, and prints what it found as JSON."""

import json
import sys
from typing import Any

import torch

from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.run import run
from raydg.training.runtime.device import (
    CPU,
    device_name,
    half_type,
    has_fast_bfloat16,
)
from raydg.training.runtime.faults import describe
from raydg.training.runtime.gpu_check import checked_gpu

# FAGT-CCM uses every kind of kernel that raydg needs.
_SPEC = {
    "data": {"root": "demo://digits", "image_size": 16, "max_per_class": 2},
    "recipe": "general-convnet",
    "methods": "fagt-ccm",
    "train": {"width": 8, "steps": 2, "batch_size": 8, "augment": "standard"},
    "style": {"encoder": "tiny", "steps": 2},
    "space": {},
}


def try_device(gpus: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        device = checked_gpu() if gpus else CPU
        found = _facts(device)
        plan = make_plan(load_spec(_SPEC | {"resources": {"gpus_per_run": gpus}}))
        outcome = run(first_run(plan, plan.studies[0], seed=0), device)
        loss = outcome.curve and outcome.curve["train_loss"][-1]
        return found | {"loss": loss, "error": outcome.measured.get("error")}
    except Exception as error:
        return found | {"error": describe(error)}


def _facts(device: torch.device) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "name": device_name(device).removeprefix("cpu: "),
        "mixed": str(half_type(device, "mixed") or torch.float32).removeprefix("torch."),
        "fast_bfloat16": has_fast_bfloat16(device),
    }
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        facts["capability"] = ".".join(map(str, torch.cuda.get_device_capability(device)))
        facts |= {"free_gb": round(free / 1e9, 1), "memory_gb": round(total / 1e9, 1)}
    return facts


if __name__ == "__main__":
    print(json.dumps(try_device(int(sys.argv[1]))))
