"""An ensemble or a soup of a winner's confirmation runs, with no more training."""

import math
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from raydg.cache import entry_path
from raydg.data.feed.images import CHUNK, ImageSet, Query, generator_for
from raydg.data.feed.splits import Splits
from raydg.methods import Method
from raydg.spec.run import RunConfig
from raydg.style.draws import InferenceDraws
from raydg.style.fourier import FourierViews
from raydg.training.build import build_splits, method_class
from raydg.training.device import (
    autocast,
    claim_device,
    device_name,
    place,
    release_memory,
    set_tf32,
)
from raydg.training.ensemble import Ensemble
from raydg.training.faults import describe, fault_of
from raydg.training.global_state import fresh_globals
from raydg.training.model_file import below, blank_adain, blank_method, read_model, restore
from raydg.training.run import Outcome
from raydg.training.scoring import score

Way = Literal["ensemble", "soup"]


def combine(
    config: RunConfig, members: Sequence[str], way: Way, device: torch.device | None = None
) -> Outcome:
    """`members` are entries of the `models` cache, and `config` is the first one's.

    As with a run, whatever goes wrong becomes the outcome's `error`.
    """
    started, device = time.perf_counter(), claim_device(config.threads, device)
    where = {"node": platform.node()}
    try:
        where["device"] = device_name(device)
        with fresh_globals():
            outcome = _combine_and_score(config, members, way, device)
    except (Exception, SystemExit) as error:
        outcome = Outcome({"error": describe(error, config.method_file)}, fault=fault_of(error))
    with suppress(RuntimeError):  # A broken device raises here too.
        release_memory(device)
    outcome.measured.update(where, seconds=time.perf_counter() - started)
    return outcome


def _combine_and_score(
    config: RunConfig, members: Sequence[str], way: Way, device: torch.device
) -> Outcome:
    set_tf32(config.train.precision)
    splits = build_splits(config, device)
    methods = _restored(config, members, splits)
    method = Ensemble(list(methods)) if way == "ensemble" else soup(methods, splits.train())
    return Outcome(score(method, splits).measured, method=method)


def _restored(config: RunConfig, members: Sequence[str], splits: Splits) -> Iterator[Method]:
    """One at a time, and as a shipped model is: with no training images or views attached."""
    adain = None
    for fingerprint in members:
        card, tensors = read_model(entry_path("models", fingerprint))
        # The card does not name the target, on which the combination is to be scored.
        card.config = config.model_copy(update={"seed": card.config.seed})
        adain = adain or blank_adain(card)  # All have the same, so one copy serves.
        width = splits.pixels.array.shape[-1] if config.train.frozen else None
        method = blank_method(card, method_class(config), adain, width)
        restore(method, below("method/", tensors), card)
        place(method.eval(), splits.device)
        yield method


@torch.no_grad()
def soup(members: Iterator[Method], train: ImageSet) -> Method:
    """The first member, given the mean of all their weights (DiWA; Ramé et al., 2022)."""
    first, count = next(members), 1
    weights = _weights(first)
    # In float64, so that what the members share stays exactly as it is.
    totals = {name: weight.to("cpu", torch.float64, copy=True) for name, weight in weights.items()}
    for member in members:
        count += 1
        for name, weight in _weights(member).items():
            totals[name] += weight.cpu()
    means = {name: (totals[name] / count).to(weight) for name, weight in weights.items()}
    unfrozen = [
        module
        for name, module in first.named_modules()
        if isinstance(module, _BatchNorm)
        and module.running_mean is not None
        and not module.running_mean.equal(means[f"{name}.running_mean"])
    ]
    first.load_state_dict(first.state_dict() | means)
    if unfrozen:
        _estimate_statistics(first, unfrozen, train)
    return first


def _weights(method: Method) -> dict[str, Tensor]:
    """What can be averaged: not counts, Fourier styles, or the random draws that pick those."""
    drawn = tuple(
        f"{name}."
        for name, module in method.named_modules()
        if isinstance(module, InferenceDraws | FourierViews)
    )
    return {
        name: tensor
        for name, tensor in method.state_dict().items()
        if tensor.is_floating_point() and not name.startswith(drawn)
    }


def _estimate_statistics(method: Method, layers: list[_BatchNorm], train: ImageSet) -> None:
    """By predicting, which reaches the network that predicts, be it a moving average."""
    for layer in layers:
        layer.train().momentum = None  # Every batch counts equally, from a count of 0.
        assert layer.num_batches_tracked is not None
        layer.num_batches_tracked.zero_()
    # Shuffled, since a batch of one domain would hide the variance between domains.
    order = torch.randperm(len(train), generator=generator_for("soup"))
    with autocast(train.pixels.device, method.config.train.precision):
        for index in order.tensor_split(math.ceil(len(train) / CHUNK)):
            method.predict(Query(train.take(index), train, index))
    method.eval()
