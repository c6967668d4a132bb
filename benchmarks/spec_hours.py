"""The GPU-hours that a ready spec's header expects. They are counted from arithmetic, not timed.

python -m benchmarks.spec_hours [SPEC ...]
"""

import json
import sys
from functools import cache
from pathlib import Path

import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from raydg.models.backbones import convnet
from raydg.spec.benchmarks import BENCHMARKS, Benchmark
from raydg.spec.load import load_spec, ready_specs
from raydg.spec.names import name_key
from raydg.spec.schema import Spec
from raydg.spec.size import trained_and_validated
from raydg.spec.studies import StudyPlan, plan_studies

OPERATIONS_PER_HOUR = 20e12 * 3600
COSTS = json.loads(Path(__file__).with_name("method_costs.json").read_text())
ADAIN_COST = COSTS["fast"] - COSTS["faft"]
"""Like the other costs it is in ERM's steps on a ResNet-18, but no backbone changes it."""


@cache
def erm_operations(backbone: str, size: int) -> int:
    """Per image. A backward pass is twice a forward one."""
    with torch.device("meta"):
        model = convnet(64) if backbone == "convnet" else timm.create_model(backbone)
        with FlopCounterMode(display=False) as counter:
            model.eval()(torch.empty(1, 3, size, size))
    return 3 * counter.get_total_flops()


def run_operations(spec: Spec, study: StudyPlan, benchmark: Benchmark) -> float:
    size, domains = spec.data.image_size, len(benchmark.domains)
    training_set = benchmark.totals[0] * (1 - 1 / domains) * (1 - spec.data.val_fraction)
    images, _ = trained_and_validated(study.train, round(training_set), domains - 1)
    cost, backbone = COSTS[study.algorithm], erm_operations(study.train.backbone, size)
    if not study.style:
        return images * cost * backbone
    adain = ADAIN_COST * erm_operations("resnet18", study.style.size or size)
    return images * ((cost - ADAIN_COST) * backbone + adain)


def gpu_hours(name: str) -> int:
    """To one digit. A spec that names no benchmark is taken to run on PACS."""
    spec = load_spec(name)
    named = (b for b in BENCHMARKS if name_key(b.name) == name_key(spec.data.name or "PACS"))
    benchmark = next(named)
    operations = sum(
        study.run_count(spec.search) * run_operations(spec, study, benchmark)
        for study in plan_studies(spec, list(benchmark.domains))
    )
    return int(float(f"{operations / OPERATIONS_PER_HOUR:.0e}"))


def needing_gpus() -> list[str]:
    return [name for name, path in ready_specs().items() if "GPU-hours" in path.read_text("utf-8")]


if __name__ == "__main__":
    for name in sys.argv[1:] or needing_gpus():
        print(f"{name:30} {gpu_hours(name):6,}")
