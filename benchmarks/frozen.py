"""What a frozen backbone costs, against the bare forward passes of DINOv2-S at 224 px.

python -m benchmarks.frozen            # downloads the model
python -m benchmarks.frozen --memory   # starts Ray
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil
import torch

from benchmarks.prepare_data import add_images, jpegs
from benchmarks.workloads import median_seconds, scratch_folder
from raydg.cache import cached
from raydg.models.weights import serialise
from raydg.spec.load import load_spec
from raydg.spec.run import RunConfig
from raydg.training.frozen.extractor import cached_extractor, compute_part
from raydg.training.frozen.parts import parts_of
from raydg.training.frozen.splits import random_splits
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.run import run
from raydg.training.runtime.device import CPU, autocast, has_fast_bfloat16

PACS_IMAGES, WIDTH, TIMED_IMAGES = 9991, 384, 32


def configure(root: Path, method: str, *overrides: str) -> RunConfig:
    spec = {"data": {"root": root}, "methods": method, "train": {"frozen": True}, "space": {}}
    plan = make_plan(load_spec(spec, ["resources={cpus_per_run: 1, gpus_per_run: 0}", *overrides]))
    return first_run(plan, plan.studies[0], seed=0)


def image_seconds(config: RunConfig) -> tuple[float, float]:
    """Of a part, from the cache's pixels to its file; and of the bare model at its best."""
    part = parts_of(config)[0]
    assert part.images == TIMED_IMAGES
    compute_part(part, CPU)
    model = cached_extractor(part.extraction, CPU).backbone
    images = torch.rand(TIMED_IMAGES, 3, 224, 224)

    def ours() -> None:
        shutil.rmtree(part.path)
        shutil.rmtree(part.path.parents[1] / "passes")
        compute_part(part, CPU)

    @torch.inference_mode()
    def bare(batch_size: int, precision: str) -> None:
        with autocast(CPU, precision):
            for batch in images.split(batch_size):
                model(batch)

    precisions = ["float32", "bfloat16"] if has_fast_bfloat16(CPU) else ["float32"]
    sides = {f"{n} {p}": partial(bare, n, p) for n in (2, 4, 8, 32) for p in precisions}
    times = median_seconds(sides | {"ours": ours}, rounds=3)
    return times.pop("ours") / TIMED_IMAGES, min(times.values()) / TIMED_IMAGES


def with_made_up_features(config: RunConfig) -> RunConfig:
    """Their values do not change what a run costs."""
    made_up = random_splits(config, CPU, WIDTH).read
    for part in parts_of(config):
        cached(part, lambda part=part: [serialise(made_up(part))])
    return config


def speed(scratch: Path) -> None:
    add_images(few := scratch / "few", range(4 * TIMED_IMAGES), jpegs(224))  # a part a domain
    cores = min(2, os.cpu_count() or 1)
    configs = [configure(few, "erm", f"targets=domain_{core}") for core in range(cores)]
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        ours, bare = map(statistics.fmean, zip(*pool.map(image_seconds, configs), strict=True))
    print(f"Features, {cores} cores busy: {ours / bare:.2f} × bare, at {1 / bare:.1f} images/s")

    add_images(many := scratch / "many", range(PACS_IMAGES), jpegs(16))
    small = ("data.image_size=16", "train.backbone=convnet", "style={encoder: tiny, steps: 1}")
    runs = {m: with_made_up_features(configure(many, m, *small)) for m in ("erm", "fagt-ccm")}
    if errors := [found for c in runs.values() if (found := run(c, CPU).measured.get("error"))]:
        sys.exit(errors[0])
    times = median_seconds({name: partial(run, c, CPU) for name, c in runs.items()}, rounds=5)
    share = PACS_IMAGES * bare / times["erm"]
    print(f"An ERM run: {times['erm']:.2f} s, 1/{share:,.0f} of a pass over PACS")
    print(f"A FAGT-CCM run: {times['fagt-ccm'] / times['erm']:.1f} × that")


def peak_megabytes(root: Path, out: Path) -> tuple[float, float]:
    """Of the driver and of the largest worker, without the files that they map."""
    small = ["data.image_size=64", "train.backbone=convnet", "train.width=8", "space={}"]
    one_run = ["methods=erm", "search={seeds: 1}"]
    words = ["search", "frozen-pacs", f"data.root={root}", *small, *one_run, f"--out={out}"]
    driver = psutil.Popen([sys.executable, "-m", "raydg", *words], stdout=subprocess.DEVNULL)
    peaks = {"driver": 0, "worker": 0}
    while driver.poll() is None:
        with suppress(psutil.Error):
            workers = [p for p in driver.children(recursive=True) if p.name().startswith("ray::")]
            for name, process in [("driver", driver), *(("worker", one) for one in workers)]:
                memory = process.memory_info()
                peaks[name] = max(peaks[name], memory.rss - memory.shared)
        time.sleep(0.1)
    if driver.returncode:
        sys.exit("The search failed.")
    return peaks["driver"] / 1e6, peaks["worker"] / 1e6


def memory(scratch: Path) -> None:
    for images in (2000, 20_000):
        add_images(root := scratch / "images", range(images), jpegs(64))
        driver, worker = peak_megabytes(root, scratch / f"search-{images}")
        print(f"{images:6,} images: the driver peaks at {driver:.0f} MB, a worker at {worker:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory", action="store_true", help="Linux only")
    measure = memory if parser.parse_args().memory else speed
    with scratch_folder() as scratch:
        measure(scratch)


if __name__ == "__main__":
    main()
