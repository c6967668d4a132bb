"""A run, from its configuration to its measurements."""

import json
import logging
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import pyarrow as pa
import torch

import raydg
from raydg.methods import Method
from raydg.spec.paths import transformers_source
from raydg.spec.run import RunConfig
from raydg.training.build import build_method, build_splits
from raydg.training.loop import Loop, Stopped
from raydg.training.resuming.keeper import Keeper
from raydg.training.resuming.state import State, warn_of_fresh_start
from raydg.training.rungs import Bars
from raydg.training.runtime.device import claim_device, device_name, release_memory
from raydg.training.runtime.faults import Fault, describe, fault_of
from raydg.training.runtime.global_state import fresh_globals
from raydg.training.scoring import score
from raydg.training.splits import RunSplits

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """How a run ended."""

    measured: dict[str, Any]
    """These are columns of the run's row, which include `error` if the run failed."""
    curve: dict[str, Any] | None = None
    method: Method | None = None
    fault: Fault | None = None
    """This is set if the device or the machine caused the error."""
    predictions: pa.Table | None = None


Work = Callable[[RunConfig, torch.device], Outcome]


def run(
    config: RunConfig,
    device: torch.device | None = None,
    work: Work | None = None,
    *,
    keeper: Keeper | None = None,
    bars: Bars | None = None,
) -> Outcome:
    """Train and score, or do other `work`. Whatever goes wrong becomes the outcome's `error`.

    `keeper` has the state to resume from, and takes new ones. A run below its `bars` stops there.
    """
    started = time.perf_counter()
    device = claim_device(config.threads, device)
    work = work or partial(_train_and_score, keeper or Keeper(), bars)
    outcome = _attempt(work, config, device)
    if outcome.fault == "memory" and config.recompute is None and device.type != "cpu":
        log.info("The run does not fit the GPU, so it starts again and recomputes its activations.")
        outcome = _attempt(work, config.model_copy(update={"recompute": True}), device)
    outcome.measured.update(node=platform.node(), versions=_versions(config))
    outcome.measured["seconds"] = outcome.measured.get("seconds", 0) + time.perf_counter() - started
    return outcome


def _attempt(work: Work, config: RunConfig, device: torch.device) -> Outcome:
    where = {}
    try:
        where["device"] = device_name(device)  # A broken device cannot even give its name.
        with fresh_globals():
            outcome = work(config, device)
    except (Exception, SystemExit) as error:
        log.debug("The run failed.", exc_info=True)
        outcome = Outcome({"error": describe(error, config.method_file)}, fault=fault_of(error))
    # A broken device raises here too. That must hide neither the first error nor a result.
    with suppress(RuntimeError):
        release_memory(device)
    outcome.measured.update(where)
    return outcome


def _train_and_score(
    keeper: Keeper, bars: Bars | None, config: RunConfig, device: torch.device
) -> Outcome:
    splits = build_splits(config, device)
    torch.set_num_threads(splits.threads)
    loop = _resumed(keeper, config, splits) or _fresh(config, splits)
    earlier = {"seconds": loop.earlier_seconds}
    try:
        chosen = loop.finish(keeper, bars)
    except Stopped:
        stopped = {"status": "stopped", "checkpoint_step": loop.progress.history[-1].step}
        return Outcome(stopped | earlier, loop.curve())
    method, curve = loop.method, loop.curve()
    del loop  # Scoring may need the memory of the optimisers.
    measured, predictions = score(method, splits, chosen.evaluation)
    measured |= {"checkpoint_step": chosen.step} | earlier
    return Outcome(measured, curve, method, predictions=predictions)


def _fresh(config: RunConfig, splits: RunSplits) -> Loop:
    return Loop(build_method(config, splits), splits.train(), splits.val())


def _resumed(keeper: Keeper, config: RunConfig, splits: RunSplits) -> Loop | None:
    """Only a fault of the device or the machine fails a run that could start from step 0."""
    try:
        content = keeper.earlier()
        if not content:
            return None
        state = State(content)
        if state.recomputes and config.recompute is None:  # It had not fitted its GPU otherwise.
            config = config.model_copy(update={"recompute": True})
        loop = _fresh(config, splits)
        loop.resume(state)
    except Exception as error:
        if fault_of(error):
            raise
        warn_of_fresh_start(config, error)
        return None
    return loop


def _versions(config: RunConfig) -> str:
    names = ["torch", "timm", "numpy", "pillow"]
    if transformers_source(config.train.backbone):
        names.append("transformers")
    own = {"raydg": raydg.__version__, "python": platform.python_version()}
    return json.dumps(own | {name: _version(name) for name in names})


_version = cache(version)
