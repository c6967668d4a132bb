"""Tiny real searches on the demo digits."""

import shutil
from contextlib import contextmanager
from itertools import count, islice
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from PIL import Image

from raydg import run_search
from raydg.data.cache.prepare import prepare_data
from raydg.search.worker import Worker
from raydg.spec.schema import DataSpec

KEY = ["method", "target", "trial", "seed", "phase", "holdout"]
SPEC = {
    "data": {"root": "demo://digits", "image_size": 16, "max_per_class": 5},
    "recipe": "general-convnet",
    "methods": ["erm", "faft"],
    "targets": ["photos"],
    "train": {"width": 8, "steps": 3, "batch_size": 8, "eval_every": 3},
    "style": {"encoder": "tiny", "steps": 3},
    "space": {"beta": {"low": 0.0, "high": 0.9}, "k": 1},
    "search": {"trials": 2, "seeds": 2},
    "resources": {"cpus_per_run": 1, "max_concurrent": 1, "gpus_per_run": 0},
}


def search_here(out, *overrides, spec=SPEC, jobs=None, workers=1, **options):
    with in_this_process(jobs, workers):
        return run_search(spec, out, overrides, **options)


@contextmanager
def in_this_process(jobs=None, workers=1):
    """Searches run without Ray, with `workers` jobs under way, and stop after `jobs` jobs."""
    one_node = SimpleNamespace(fetch=lambda entries: None, send=lambda entry: None)

    def work(plan, schedule, *_):
        under_way = []
        for done in count():
            under_way += islice(iter(schedule.next_job, None), workers - len(under_way))
            if done == jobs or not under_way:
                return
            job = under_way.pop(0)
            schedule.finish(job, Worker.work(job, one_node))

    with patch("raydg.search.driver._run_on_ray", work), patch("torch.cuda.is_available", bool):
        yield


def write_images(root, *scrambled):
    """Demo digits as `domain/{train,val}/class/`. Those `scrambled` get noise and wrong labels."""
    shutil.rmtree(root, ignore_errors=True)
    data, random = prepare_data(DataSpec(**SPEC["data"])).dataset, np.random.default_rng(0)
    for row, (pixels, label) in enumerate(zip(data.images, data.labels, strict=True)):
        domain = data.domains[data.domain_ids[row]]
        if domain in scrambled:
            pixels, label = random.integers(256, size=pixels.shape, dtype=np.uint8), 9 - label
        folder = root / domain / ("val" if data.is_val[row] else "train") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array(pixels)).save(folder / f"{row}.png")
    return root
