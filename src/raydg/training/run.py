"""A run, from its configuration to its measurements."""

import gc
import json
import logging
import platform
import time
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import torch

import raydg
from raydg.data.arrays import ArrayCache
from raydg.data.corruptions import SHIFT_VERSION
from raydg.methods import Method
from raydg.spec.run import RunConfig
from raydg.training.build import build_fold, build_method
from raydg.training.device import claim_device, device_name
from raydg.training.evaluate import evaluate
from raydg.training.loop import fit

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    measured: dict[str, Any]
    """Columns of the run's row; `error` if it failed."""
    curve: dict[str, Any] | None = None
    method: Method | None = None


def run(config: RunConfig) -> Outcome:
    """Train and score. Whatever goes wrong becomes the outcome's `error`."""
    started, device = time.perf_counter(), claim_device(config.threads)
    try:
        outcome = _train_and_score(config, device)
    except Exception as error:
        log.debug("The run failed.", exc_info=True)
        outcome = Outcome({"error": describe(error)})
    if device.type == "cuda":
        # Other runs share this GPU, and the next one here may need more.
        gc.collect()
        torch.cuda.empty_cache()
    place = {"node": platform.node(), "device": device_name(device), "versions": _versions()}
    outcome.measured.update(place, seconds=time.perf_counter() - started)
    return outcome


def describe(error: Exception) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return (
            "Out of GPU memory: raise resources.gpus_per_run, or lower batch_size, k or "
            f"queue_size. {str(error)[:300]}"
        )
    return f"{type(error).__name__}: {str(error)[:2000]}"


def _train_and_score(config: RunConfig, device: torch.device) -> Outcome:
    fold = build_fold(config, device)
    method = build_method(config, fold)
    chosen, history = fit(method, fold.train(), fold.val())
    shifted = fold.shifted_val(ArrayCache(config.view_cache_gb, device))
    held_out = fold.test(config.holdout or config.target)
    measured = {
        "val_acc": chosen.val.acc,
        "val_loss": chosen.val.loss,
        "val_shifted": evaluate(method, shifted).acc,
        "holdout_acc" if config.holdout else "test_acc": evaluate(method, held_out).acc,
        "source_acc": json.dumps(dict(zip(config.sources, chosen.val.domain_acc, strict=True))),
        "checkpoint_step": chosen.step,
        "shift_version": SHIFT_VERSION,
    }
    curve = {
        "step": [point.step for point in history],
        "train_loss": [point.train_loss for point in history],
        "val_acc": [point.val.acc for point in history],
        "val_loss": [point.val.loss for point in history],
    }
    return Outcome(measured, curve, method)


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("torch", "timm", "numpy", "pillow")}
    return json.dumps({"raydg": raydg.__version__, "python": platform.python_version()} | libraries)
