"""Runs to time, on generated pictures and random weights: neither changes the arithmetic's cost."""

import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch

from benchmarks.prepare_data import add_images, jpegs
from raydg.spec.load import load_spec
from raydg.spec.run import RunConfig, with_decoder
from raydg.style.adain import AdaIN, Provenance
from raydg.style.files import cache_adain
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.runtime.device import seconds


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It holds raydg's cache too, so that nothing is found rendered already."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAYDG_CACHE"] = str(Path(scratch, "cache"))
        yield Path(scratch)


def configure(scratch: Path, method: str, recipe: str, images: int, *overrides: str) -> RunConfig:
    """The paper's setting on four domains. AdaIN methods get the VGG-19 model."""
    root = scratch / f"{recipe}-{images}"
    add_images(root, range(images), jpegs(29 if recipe == "fast-digits" else 224))
    spec = {
        "data": {"root": str(root)},
        "recipe": recipe,
        "methods": method,
        "train": {"weights": "none"},
        "style": {"encoder": "tiny", "steps": 1},
        "space": {},
    }
    plan = make_plan(load_spec(spec, overrides))
    config = first_run(plan, plan.studies[0], seed=0)
    if not config.style:
        return config
    torch.manual_seed(0)
    return with_decoder(config, cache_adain(AdaIN(Provenance(encoder="vgg19-normalised"))))


def median_seconds(actions: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The actions take turns, so that a slow spell of the machine falls on all of them."""
    times = [{name: seconds(action) for name, action in actions.items()} for _ in range(rounds)]
    return {name: statistics.median(timed[name] for timed in times) for name in actions}
