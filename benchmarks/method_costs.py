"""Count each method's arithmetic against ERM's, for the method reference. It times nothing.

python -m benchmarks.method_costs [METHOD ...]; python -m docs.generate
"""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.gpu import CPU, trainer_of
from benchmarks.workloads import configure, scratch_folder
from raydg.data.feed.arrays import cached_arrays
from raydg.spec.methods import BUILT_IN

COSTS = Path(__file__).with_suffix(".json")
STEPS = 10
SETTINGS = (f"train.steps={STEPS}", "train.batch_size=24")


def operations(scratch: Path, method: str) -> int:
    """In the convolutions and matrix products of a whole short run, so that every phase counts."""
    config = configure(scratch, method, "fast-pacs", 56, *SETTINGS)
    trainer_of(config, CPU)  # Prepares what the cache keeps.
    # The meta device has shapes and no values, so this takes seconds. It has no autocast either.
    with (
        patch("raydg.training.build.cached_arrays", lambda _, cap: cached_arrays(CPU, cap)),
        patch("torch.autocast", lambda *_, **__: nullcontext()),
        # The counter's hooks, which only name layers, fail on a gradient by the images.
        patch("torch.utils.module_tracker.register_multi_grad_hook"),
    ):
        trainer = trainer_of(config, torch.device("meta"))
        with FlopCounterMode(display=False) as counter:
            for _ in range(STEPS):
                trainer.step()
    return counter.get_total_flops()


def main() -> None:
    costs = json.loads(COSTS.read_text())
    with scratch_folder() as scratch:
        erm = operations(scratch, "erm")
        for method in sys.argv[1:] or BUILT_IN:
            costs[method] = round(operations(scratch, method) / erm, 1)
            print(f"{method:10} {costs[method]:5}", flush=True)
            COSTS.write_text(json.dumps(costs, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
