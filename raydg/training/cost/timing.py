"""Timing a few steps of a run's real work on this machine. Times are seconds per image."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast
from weakref import WeakSet

import torch
from torch import Tensor

from raydg.data.feed.images import CHUNK, ImageSet, to_bytes
from raydg.errors import RaydgError
from raydg.machine import peak_resident_bytes
from raydg.spec.bank import View
from raydg.spec.run import RunConfig
from raydg.spec.size import images_per_step
from raydg.style.adain import channel_statistics
from raydg.style.bank import POOL_SIZE
from raydg.style.files import cached_adain
from raydg.training import run as running
from raydg.training.build import build_method
from raydg.training.evaluate import evaluate
from raydg.training.frozen.extractor import cached_extractor
from raydg.training.frozen.parts import extraction_of
from raydg.training.frozen.splits import random_splits
from raydg.training.run import Outcome
from raydg.training.runtime.device import (
    CPU,
    autocast,
    claim_device,
    place,
    release_memory,
    seconds,
)
from raydg.training.splits import RunSplits
from raydg.training.trainer import Trainer

SECONDS_PER_TIMING = 1.0
_MOST_CALLS = 20


class Speed(NamedTuple):
    """The seconds that a method takes per image, and the memory of its largest setting."""

    training: float
    prediction: float
    memory_gb: float = 0
    scaled: bool = False
    """Whole batches would have taken too long, so smaller ones were measured."""


class FeatureCost(NamedTuple):
    """What one view of the images costs under a frozen backbone."""

    per_image: float
    per_part: float
    """Each part of the features first reads its style images."""
    bytes_per_image: int


def method_speed(first: RunConfig, largest: RunConfig, device: torch.device) -> Speed:
    """The speed of `first` and the memory of `largest`, in a process that has done nothing else."""

    def measure(config: RunConfig, device: torch.device) -> Outcome:
        large = largest.model_copy(update={"recompute": config.recompute})
        if device == CPU:
            with suppress(Exception):  # A method may need its whole batch.
                least = max(2, len(config.sources))
                limit = _quick_size(_seconds(_trainer(config, least, device)[0].step), least)
                return Outcome({"speed": _speed(config, large, limit, device)})
        return Outcome({"speed": _speed(config, large, sys.maxsize, device)})

    # This goes through `run`, so that it recomputes activations whenever a real run would.
    measured = running.run(first, device, measure).measured
    if "error" in measured:
        raise RaydgError(f"{first.method}: {measured['error']}")
    return cast(Speed, measured["speed"])


def _speed(first: RunConfig, largest: RunConfig, limit: int, device: torch.device) -> Speed:
    """Measure with batches of at most `limit` images."""
    trainer, images = _trainer(first, limit, device)
    training = _seconds(trainer.step) / images_per_step(trainer.settings, len(first.sources))
    prediction = _seconds(partial(evaluate, trainer.method, images)) / len(images)
    del trainer, images  # The peak memory must not include two methods.
    trainer, _ = _trainer(largest, limit, device)
    growth = largest.train.batch_size / trainer.settings.batch_size
    return Speed(training, prediction, _peak_bytes(trainer, growth) / 1e9, scaled=growth > 1)


def _trainer(run: RunConfig, limit: int, device: torch.device) -> tuple[Trainer, ImageSet]:
    """The real run with a batch of at most `limit`, on about one batch of its training images."""
    train = run.train.model_copy(update={"batch_size": min(limit, run.train.batch_size)})
    style = run.style and run.style.model_copy(update={"reuse": min(1, run.style.reuse)})
    run = run.model_copy(update={"train": train, "style": style})
    per_source = min(CHUNK, math.ceil(images_per_step(train, len(run.sources)) / len(run.sources)))
    splits = RunSplits.of(run, device)
    if run.train.frozen:
        splits = random_splits(run, device, cached_extractor(extraction_of(run), device).width)
    splits = replace(splits, most_per_source=per_source)
    torch.set_num_threads(splits.threads)
    # What is computed from so few images serves no real run, so it stays out of the cache.
    method = build_method(run, splits, lambda _, rows: torch.cat(list(rows())).cpu().numpy())
    method.train().fill_memory()
    return Trainer(method, splits.train()), splits.train()


def _peak_bytes(trainer: Trainer, growth: float) -> float:
    """The memory of a step whose batch is `growth` times the trainer's."""
    trainer.step()
    if trainer.device.type == "mps":
        return torch.mps.driver_allocated_memory()
    if trainer.device.type == "cuda":  # In the first step cuDNN tries out whatever memory is free.
        release_memory(trainer.device)
        torch.cuda.reset_peak_memory_stats(trainer.device)
        trainer.step()
        return torch.cuda.max_memory_reserved(trainer.device)
    # Only the activations that are saved for the backward pass grow with the batch.
    weights = {tensor.untyped_storage() for tensor in trainer.method.state_dict().values()}
    saved, most_saved = WeakSet[torch.UntypedStorage](), 0

    def count(tensor: Tensor) -> Tensor:
        nonlocal most_saved
        if tensor.untyped_storage() not in weights:
            saved.add(tensor.untyped_storage())
            most_saved = max(most_saved, sum(storage.nbytes() for storage in saved))
        return tensor.detach()

    if growth > 1:
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            trainer.step()
    return peak_resident_bytes() + (growth - 1) * most_saved


def backbone_seconds(run: RunConfig) -> float:
    """Time a forward and a backward pass of the bare network on the CPU."""
    network = RunSplits.of(run, CPU).network(run)
    place(network.eval(), CPU)
    forward = autocast(CPU, run.train.precision)(network)
    return _per_image(lambda x: forward(x).sum().backward(), run.train.batch_size, run, CPU)


def style_seconds(run: RunConfig, views: int, device: torch.device) -> float:
    """Time rendering this many AdaIN views of an image. With 0, time the decoder's training."""
    assert run.style
    model = cached_adain(str(run.fingerprints.decoder), run.style.size)
    place(model, device)
    if not views:
        return _per_image(lambda x: model.loss(x, x).backward(), run.style.batch_size, run, device)
    with torch.no_grad(), autocast(device, run.train.precision):
        style = channel_statistics(model.encode(_random_images(1, run, device)))
        styles = style.expand(views, -1, -1, -1)
        return _per_image(lambda x: model.views(x, styles, 1.0), CHUNK, run, device)


def feature_cost(run: RunConfig, view: View, device: torch.device) -> FeatureCost:
    extractor = cached_extractor(extraction_of(run), device)
    pool, per_part = None, 0.0

    def styles(images: Tensor) -> Tensor:
        return extractor.styles(view.kind, to_bytes(images))

    if view.style:
        per_part = POOL_SIZE * _per_image(styles, POOL_SIZE, run, device)
        pool = torch.cat([styles(_random_images(1, run, device))] * POOL_SIZE)
    per_image = _per_image(lambda images: extractor(images, view, pool), CHUNK, run, device)
    return FeatureCost(per_image, per_part, bytes_per_image=4 * extractor.width)


def _random_images(count: int, run: RunConfig, device: torch.device) -> Tensor:
    return torch.rand(count, 3, run.data.image_size, run.data.image_size, device=device)


def _per_image(
    action: Callable[[Tensor], object], batch_size: int, run: RunConfig, device: torch.device
) -> float:
    """A CPU's time grows in step with the batch, so a small batch tells of a large one there."""
    claim_device(run.threads, device)
    images = _random_images(batch_size, run, device)
    if device == CPU:
        images = images[: _quick_size(_seconds(lambda: action(images[:1])), 1)]
    return _seconds(lambda: action(images)) / len(images)


def _quick_size(measured: float, size: int) -> int:
    """The batch size that takes about SECONDS_PER_TIMING, if `size` took `measured` seconds."""
    return max(size, int(size * SECONDS_PER_TIMING / measured))


def _seconds(action: Callable[[], object]) -> float:
    """Return a call's mean time. The first call renders views and warms up, so it is left out."""
    seconds(action)
    once = seconds(action)
    calls = min(_MOST_CALLS, int(SECONDS_PER_TIMING / once))
    return seconds(action, calls) if calls else once
