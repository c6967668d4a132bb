"""What a run's threads gain on an idle machine, and cost while another program has a core.

python -m benchmarks.threads
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

from benchmarks.workloads import median_seconds, scratch_folder
from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.run import run
from raydg.training.runtime.device import CPU

CASES = {
    "ConvNet": ["train.steps=30"],
    "ResNet-18": ["train={backbone: resnet18, weights: none, steps: 2}", "data.image_size=48"],
}
SIDES = {"torch's defaults": {"GOMP_SPINCOUNT": "300000"}, "raydg's auto": {}}


def ratios(every_core: bool) -> dict[str, tuple[float, float]]:
    """For each case, the time over that on one thread: idle, and beside a busy program."""
    found = {}
    for case, overrides in CASES.items():
        given = [
            "methods=erm",
            "space={}",
            "data.max_per_class=5",
            *overrides,
            "train.eval_every=99",
        ]
        plan = make_plan(load_spec("quickstart", given))
        auto = first_run(plan, plan.studies[0], seed=0)
        runs = {"auto": auto, "one": auto.model_copy(update={"threads": 1})}
        if every_core:
            runs["auto"] = auto.model_copy(update={"threads": os.cpu_count()})
        actions = {name: partial(run, config, CPU) for name, config in runs.items()}
        median_seconds(actions, rounds=1)
        idle = median_seconds(actions, rounds=3)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                busy = median_seconds(actions, rounds=1)
            finally:
                other.kill()
        found[case] = (idle["auto"] / idle["one"], busy["auto"] / busy["one"])
    return found


def main() -> None:
    with scratch_folder():
        for side, variables in SIDES.items():
            # OpenMP reads its settings once, as a process loads torch.
            with (
                patch.dict(os.environ, variables),
                ProcessPoolExecutor(1, get_context("spawn")) as pool,
            ):
                for case, (idle, busy) in pool.submit(ratios, bool(variables)).result().items():
                    print(f"{case}, {side}: {idle:.2f} × one thread's time idle, {busy:.2f} × busy")


if __name__ == "__main__":
    main()
