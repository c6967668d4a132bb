"""A search with made-up scores, and its folder as it was after every write."""

import json
import random
from unittest.mock import patch

import numpy as np
import safetensors.numpy

from raydg import run_search
from raydg.cache import add_entry
from raydg.results.folder import Folder
from raydg.search.jobs.base import Report
from raydg.search.jobs.model import ModelJob
from tests.search.searches import SPEC

RACED = SPEC | {
    "methods": ["erm"],
    "space": {"lr": {"low": 0.001, "high": 0.1, "log": True}},
    "search": {"trials": 6, "seeds": 3, "racing": True, "confirm_seeds": 1, "save_models": True},
}


def accuracy(params, seed):
    return 0.5 + 0.4 * random.Random(params["lr"]).random() + 0.001 * (seed % 7)


def made_up(job):
    run = job.config
    if isinstance(job, ModelJob):
        model = safetensors.numpy.save({"lr": np.array([run.params["lr"]])})
        return Report(product=("models", add_entry("models", model)))
    scores = dict.fromkeys(["val_acc", "val_shifted", "test_acc"], accuracy(run.params, run.seed))
    counts = [{"domain": run.target, "true": [0], "predicted": [0], "count": [1]}]
    return Report(scores | {"val_loss": 1.0, "seconds": 1.0, "counts": counts}, {"step": [1]})


def search(out, *overrides, workers=1):
    """With several workers, jobs end out of order. Segments are short, so that there are many."""

    def work(plan, schedule, *_):
        busy, order = [], random.Random(0)
        while True:
            while len(busy) < workers and (job := schedule.next_job()):
                busy.append(job)
            if not busy:
                return
            job = busy.pop(order.randrange(len(busy)))
            schedule.finish(job, made_up(job))

    with (
        patch("raydg.search.driver._run_on_ray", work),
        patch("raydg.results.segments.SEGMENT_ROWS", 4),
    ):
        return run_search(RACED, out, overrides)


def history(out, *commands, workers=1):
    """The folder's files after each write."""
    moments, write = [{}], Folder.write

    def recorded(folder, name, content):
        if not name.startswith("."):  # The lease dies with its driver.
            moments.append(moments[-1] | {name: content})
        write(folder, name, content)

    with patch.object(Folder, "write", recorded):
        for overrides in commands:
            search(out, *overrides, workers=workers)
    return moments[1:]


def lay_out(files, out):
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    return out


def files_of(out):
    return {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}


def with_older(files, older, *prefixes):
    return {name: files[name] for name in files if not name.startswith(prefixes)} | {
        name: older[name] for name in older if name.startswith(prefixes)
    }


def rate_of(row):
    return json.loads(row["params"])["lr"]
