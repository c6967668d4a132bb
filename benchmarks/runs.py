"""A run's cost in raydg, in the plain baseline, and at the floor: the bare classifier.

python -m benchmarks.runs [--reuse 2] [CASE...]

Training steps and predictions are timed side by side, and weighted as in a 50-epoch run.
"""

import argparse
import copy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler

from benchmarks import plain
from benchmarks.workloads import configure, median_seconds, scratch_folder
from raydg.data.feed.images import Query
from raydg.methods.parts.front_door import FrontDoor
from raydg.methods.parts.optimizers import make_optimizer
from raydg.spec.run import RunConfig
from raydg.training.build import build_method, build_splits
from raydg.training.runtime.device import autocast, claim_device, device_name, seconds
from raydg.training.trainer import Trainer

EPOCHS = 50
VAL_SHARE = {"fast-digits": 0.25, "fast-pacs": 0.11}  # of the training images
TEST_SHARE = 0.4
STUDY_RUNS, STUDY_ALPHAS = 20 * 10, 17  # 0.2 to 1 in steps of 0.05, every one of them tried


class Case(NamedTuple):
    method: str
    recipe: str
    cpu_batch: int
    """VGG-19 at 224 px takes a CPU seconds per image."""
    rounds: int
    reuse: bool = False


CASES = {
    "faft-convnet": Case("faft", "fast-digits", 64, 30),
    "faft-resnet18": Case("faft", "fast-pacs", 8, 4),
    "fast-exact": Case("fast", "fast-pacs", 2, 3),
    "fagt-exact": Case("fagt", "fast-pacs", 2, 3),
    "fast-reused-resnet18": Case("fast", "fast-pacs", 8, 4, reuse=True),
    "fast-reused-convnet": Case("fast", "fast-digits", 64, 30, reuse=True),
}
Actions = tuple[Callable[[], object], Callable[[], object]]
"""A training step, and the prediction of one batch."""


def plain_actions(method: FrontDoor, batch: int, device: torch.device) -> Actions:
    config, params = method.config, method.params
    network, adain = (
        copy.deepcopy(part).to(memory_format=torch.contiguous_format) if part else None
        for part in (method.network, method.adain and method.adain.model)
    )
    optimizer = make_optimizer(list(network.parameters()), config.train)
    paths, k = sorted(Path(config.data.root).rglob("*.jpg")), params["k"]

    def batches(augment: str) -> DataLoader:
        styles = k * (bool(adain) + bool(method.fourier))
        files = plain.ImageFiles(paths, config.data.image_size, augment, styles)
        sampler = RandomSampler(files, num_samples=1000 * batch)
        # On a CPU, loader processes would only take the cores from training.
        return DataLoader(files, batch, sampler=sampler, num_workers=4 * (device.type == "cuda"))

    def log_p(images: Tensor, styles: list[Tensor]) -> Tensor:
        images, styles, views = images.to(device), [style.to(device) for style in styles], []
        with torch.no_grad():
            if adain:
                views += [plain.adain_view(adain, images, s, params["alpha"]) for s in styles[:k]]
            if method.fourier:
                lams = params["eta"] * torch.rand(k, batch, device=device)
                views += map(plain.fourier_view, [images] * k, styles[-k:], lams)
        return plain.front_door(network, images, views, params["beta"])

    training, validation = iter(batches(config.train.augment)), iter(batches("none"))
    labels = torch.zeros(batch, dtype=torch.long, device=device)

    def step() -> None:
        network.train()
        optimizer.zero_grad()
        F.nll_loss(log_p(*next(training)), labels).backward()
        optimizer.step()

    @torch.no_grad()
    def predict() -> None:
        network.eval()
        log_p(*next(validation))

    return step, predict


def floor_actions(method: FrontDoor, batch: int, device: torch.device) -> Actions:
    network, train = copy.deepcopy(method.network), method.config.train
    optimizer = make_optimizer(list(network.parameters()), train)
    passes = 1 + method.params["k"] * (bool(method.adain) + bool(method.fourier))
    side = method.config.data.image_size
    images = torch.rand(passes * batch, side, side, 3, device=device).permute(0, 3, 1, 2)
    labels = torch.randint(network.classifier.out_features, (len(images),), device=device)
    together = len(images) if train.view_passes == "joint" else batch

    def step() -> None:
        optimizer.zero_grad()
        with autocast(device, train.precision):
            logits = torch.cat([network.train()(part) for part in images.split(together)])
        F.cross_entropy(logits, labels).backward()
        optimizer.step()

    @torch.no_grad()
    def predict() -> None:
        with autocast(device, train.precision):
            for part in images.split(batch):
                network.eval()(part)

    return step, predict


def compare(config: RunConfig, case: Case, device: torch.device) -> str:
    splits, batch = build_splits(config, device), config.train.batch_size
    method, train, val = build_method(config, splits), splits.train(), splits.val()
    trainer, index = Trainer(method, train), torch.arange(batch) % len(val)

    def step() -> None:
        method.train()
        trainer.step()

    @torch.no_grad()
    def predict() -> None:
        with autocast(device, config.train.precision):
            method.eval().predict(Query(val.take(index), val, index))

    plain_batch = min(batch, 2) if method.adain and device.type == "cpu" else batch
    sides = {
        "raydg": ((step, predict), batch),
        "floor": (floor_actions(method, batch, device), batch),
        "plain": (plain_actions(method, plain_batch, device), plain_batch),
    }
    val_share = VAL_SHARE[case.recipe]
    weights = (EPOCHS, (EPOCHS + 1) * val_share + TEST_SHARE)
    stylised = (1 / len(train), (2 * val_share + TEST_SHARE) / len(val))
    run, steps, rendering = dict.fromkeys(sides, 0.0), {}, 0.0
    for part in (0, 1):
        actions = {name: side[0][part] for name, side in sides.items()}
        first = {name: seconds(action) for name, action in actions.items()}
        # With reuse, the plain side is too slow for as many rounds.
        slow = {"plain": actions.pop("plain")} if case.reuse else {}
        usual = median_seconds(actions, case.rounds) | median_seconds(slow, 2)
        per_image = {name: usual[name] / side[1] for name, side in sides.items()}
        steps = steps or per_image
        run = {name: total + weights[part] * per_image[name] for name, total in run.items()}
        rendering += case.reuse * (first["raydg"] - usual["raydg"]) * stylised[part]
    run["raydg"] += rendering * STUDY_ALPHAS / STUDY_RUNS
    return (
        f"{batch:5} {1000 * steps['raydg']:10.2f} {steps['plain'] / steps['raydg']:12.2f} "
        f"{run['plain'] / run['raydg']:11.2f} {run['raydg'] / run['floor']:11.2f}"
    )


def report(names: list[str], reuse: int, threads: int) -> None:
    device = claim_device(threads)
    print(f"{device_name(device)}, {threads} threads, torch {torch.__version__}, reuse {reuse}")
    print(f"{'':21} batch ms an image  plain/raydg plain/raydg raydg/floor")
    print(f"{'':21}        of a step      (step)       (run)       (run)")
    for name in names:
        case = CASES[name]
        small = device.type == "cpu"
        overrides = [f"train.batch_size={case.cpu_batch}"] * small
        overrides += [f"style.reuse={reuse}"] * case.reuse
        images = 56 if small and case.method != "faft" else 1400
        with scratch_folder() as scratch:
            config = configure(scratch, case.method, case.recipe, images, *overrides)
            claim_device(threads)
            print(f"{name:21} {compare(config, case, device)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--reuse", type=int, default=2)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    report(options.cases or list(CASES), options.reuse, options.threads)


if __name__ == "__main__":
    main()
