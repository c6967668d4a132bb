"""Prepare ever larger data sets, to show that time is linear and the pixels are never in memory.

python -m benchmarks.prepare_data [--images 100000] [--size 64]

The defaults need 2 GB of temporary disk, in TMPDIR.
"""

import argparse
import io
import os
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from raydg.data.cache.prepare import prepare_data
from raydg.machine import peak_resident_bytes
from raydg.spec.schema import DataSpec

DOMAINS, CLASSES = 4, 7
SHARES = (0.1, 0.3, 1.0)


class Cost(NamedTuple):
    """What preparing one data set took."""

    images: int
    seconds: float
    cached_seconds: float
    pixel_bytes: int
    peak_bytes: int


def jpegs(size: int, count: int = 100) -> list[bytes]:
    """Smooth pictures, a little larger than `size` so that each has to be resized."""
    files = []
    for coarse in np.random.RandomState(0).randint(0, 256, (count, 12, 12, 3), np.uint8):
        picture = Image.fromarray(coarse).resize((size + 3, size + 3), Image.Resampling.BICUBIC)
        picture.save(encoded := io.BytesIO(), "JPEG", quality=90)
        files.append(encoded.getvalue())
    return files


def add_images(root: Path, numbers: range, files: list[bytes]) -> None:
    for n in numbers:
        folder = root / f"domain_{n % DOMAINS}" / f"class_{n % CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.jpg").write_bytes(files[n % len(files)])


def measure(data: DataSpec) -> Cost:
    start = time.perf_counter()
    images = prepare_data(data).dataset.images
    decoded = time.perf_counter()
    peak = peak_resident_bytes()
    prepare_data(data)
    return Cost(len(images), decoded - start, time.perf_counter() - decoded, images.nbytes, peak)


def measure_growth(most: int, size: int) -> list[Cost]:
    costs: list[Cost] = []
    files = jpegs(size)
    with tempfile.TemporaryDirectory() as scratch:
        root, cache = Path(scratch, "images"), Path(scratch, "cache")
        os.environ["RAYDG_CACHE"] = str(cache)
        for share in SHARES:
            add_images(root, range(costs[-1].images if costs else 0, round(share * most)), files)
            # A process of its own, so that the peak is this size's alone.
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                data = DataSpec(root=str(root), image_size=size)
                costs.append(fresh.submit(measure, data).result())
            shutil.rmtree(cache)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=100_000, help="in the largest data set")
    parser.add_argument("--size", type=int, default=64, help="the side of a decoded image")
    options = parser.parse_args()
    if options.images < 1000:
        parser.error("--images must be at least 1000")
    costs = measure_growth(options.images, options.size)

    print(f"{options.size} px, {os.cpu_count()} CPUs")
    print("   images  first (s)  µs per image  cached (s)  pixels (MB)  peak memory (MB)")
    for cost in costs:
        print(
            f"{cost.images:9,} {cost.seconds:10.1f} {1e6 * cost.seconds / cost.images:13.0f} "
            f"{cost.cached_seconds:11.2f} {cost.pixel_bytes / 1e6:12,.0f} "
            f"{cost.peak_bytes / 1e6:17,.0f}"
        )
    small, large = costs[0], costs[-1]
    growth = (large.peak_bytes - small.peak_bytes) / (large.images - small.images)
    print(
        f"{large.images / small.images:.0f}× the images take {large.seconds / small.seconds:.1f}× "
        f"the time and {large.peak_bytes / small.peak_bytes:.2f}× the memory."
    )
    print(f"An image adds {growth:,.0f} bytes of memory; its pixels are {3 * options.size**2:,}.")


if __name__ == "__main__":
    main()
