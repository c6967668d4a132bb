"""Check every method's CUDA results against the CPU's, and time them. No Ray, no download.

python -m benchmarks.gpu

Exits 1 if a check fails.
"""

import copy
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch._dynamo.utils import counters

from benchmarks import ccm_head, runs
from benchmarks.workloads import configure, median_seconds, scratch_folder
from raydg.spec.methods import BUILT_IN
from raydg.spec.run import RunConfig
from raydg.training.build import build_method, build_splits
from raydg.training.runtime.device import autocast, claim_device, device_name, half_type, seconds
from raydg.training.trainer import Trainer

CPU = torch.device("cpu")
TOLERANCE = {"float32": 2e-3, "mixed": 5e-2, "float16": 5e-2}
SMALL = ("data.image_size=64", "train.batch_size=16", "train.steps=3", "train.lr=1e-4")
LIMIT_SECONDS = 8 * 60
_COMPILE_SECONDS = 4 * 60


def trainer_of(config: RunConfig, device: torch.device, **train: object) -> Trainer:
    config = config.model_copy(update={"train": config.train.model_copy(update=train)})
    splits = build_splits(config, device)
    return Trainer(build_method(config, splits).train(), splits.train())


@torch.no_grad()
def _predictions(trainer: Trainer) -> Tensor:
    val = build_splits(trainer.method.config, trainer.device).val()
    with autocast(trainer.device, trainer.settings.precision):
        return trainer.method.eval().predict(next(val.chunks())).exp().cpu()


def outputs(config: RunConfig, device: torch.device, precision: str) -> dict[str, Tensor]:
    """Of three steps. Runs draw their random numbers on the CPU, so devices can be compared."""
    trainer = trainer_of(config, device, precision=precision)
    scaling = half_type(device, precision) == torch.float16
    # At its usual start the scaler would skip these few steps.
    trainer.optimizers._scaler = torch.GradScaler(device.type, 256, enabled=scaling)
    start = copy.deepcopy(trainer.method.network.classifier.weight.data)
    losses = torch.stack([trainer.step() for _ in range(3)]).cpu()
    update = (trainer.method.network.classifier.weight.data - start).cpu()
    return {"losses": losses, "update": update, "predictions": _predictions(trainer)}


def gap(ours: dict[str, Tensor], reference: dict[str, Tensor]) -> float:
    gaps = [(ours[name] - value).norm() / value.norm() for name, value in reference.items()]
    return torch.stack(gaps).nan_to_num(torch.inf).max().item()


@contextmanager
def _raising_on_synchronisation() -> Iterator[None]:
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def faults_of(config: RunConfig, device: torch.device) -> list[str]:
    reference, faults = outputs(config, CPU, "float32"), []
    for precision, tolerance in TOLERANCE.items():
        if (found := gap(outputs(config, device, precision), reference)) > tolerance:
            faults.append(f"{precision} is {found:.2g} from the CPU")
    recomputing = config.model_copy(update={"recompute": True})
    if (found := gap(outputs(recomputing, device, "float32"), reference)) > TOLERANCE["float32"]:
        faults.append(f"recomputing is {found:.2g} from the CPU")
    if device.type == "cuda":
        trainer = trainer_of(config, device)
        trainer.step()
        try:
            with _raising_on_synchronisation():
                trainer.step()
        except RuntimeError as error:
            faults.append(f"a step waits for the GPU: {error}")
    return faults


def _compiled_twice(scratch: Path, device: torch.device) -> bool:
    config = configure(scratch, "faft", "fast-pacs", 280)
    graphs = []
    for compiled in (False, True, True):
        trainer = trainer_of(config, device, compile=compiled)
        first, usual = seconds(trainer.step), median_seconds({"": trainer.step}, 20)[""]
        print(f"faft, compile={compiled}: first step {first:.1f} s, then {1000 * usual:.1f} ms")
        graphs.append(counters["stats"]["unique_graphs"])
    return graphs[2] != graphs[1]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device here.")
    started, threads, failed = time.monotonic(), torch.get_num_threads(), False
    device = claim_device(threads)
    print(f"{device_name(device)}; a step is ResNet-18 at 224 px, batch 32, with VGG-19 views")
    with scratch_folder() as scratch:
        for method in BUILT_IN:
            faults = faults_of(configure(scratch, method, "fast-pacs", 56, *SMALL), device)
            trainer = trainer_of(configure(scratch, method, "fast-pacs", 280), device)
            step = median_seconds({"": trainer.step}, 25)[""]
            print(f"{method:9} {1000 * step:7.1f} ms a step  {'; '.join(faults) or 'ok'}")
            failed |= bool(faults)
    runs.report(list(runs.CASES), reuse=2, threads=threads)
    ccm_head.report()
    if time.monotonic() - started > LIMIT_SECONDS - _COMPILE_SECONDS:
        print("No time is left to check train.compile.")
    else:
        with scratch_folder() as scratch:
            if _compiled_twice(scratch, device):
                failed = True
                print("A second run in the same process compiled again.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
