"""A method's speed and memory on this machine, from a few timed steps."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor

from raydg.data.cache.usable import usable_data
from raydg.data.feed.images import CHUNK, ImageSet
from raydg.data.feed.splits import Splits
from raydg.errors import RaydgError
from raydg.spec.run import RunConfig
from raydg.style.files import cached_adain
from raydg.training.build import build_method, build_splits
from raydg.training.decoder import fit_decoder
from raydg.training.device import claim_device, device_name, place, release_memory, seconds
from raydg.training.evaluate import evaluate
from raydg.training.faults import Fault, describe, fault_of
from raydg.training.fitting import recomputing_if_needed
from raydg.training.frozen.extractor import cached_extractor
from raydg.training.frozen.parts import extraction_of
from raydg.training.frozen.splits import random_splits
from raydg.training.length import images_per_step
from raydg.training.memory import peak_resident_bytes
from raydg.training.timing import affordable, warm_seconds
from raydg.training.trainer import Trainer

_LEAST_BATCH = 2
_TIMED_STEPS = 4
_TIMED_FROZEN_STEPS = 50


@dataclass(frozen=True)
class Rates:
    """Seconds for each image, and what else was measured."""

    training: float
    prediction: float
    training_views: float = 0
    """Rendering an image's reused views of one α."""
    prediction_views: float = 0
    decoder: float = 0
    memory_gb: float = 0
    device: str = ""
    scaled: bool = False
    """Whole batches would have taken too long, so smaller ones were measured."""


class _Attempt(NamedTuple):
    """Rates, or why there are none."""

    rates: Rates | None
    fault: Fault | None = None
    error: str = ""


def measure(first: RunConfig, largest: RunConfig, device: torch.device) -> Rates:
    """The speed of `first` and the memory of `largest`, in a process that has done nothing else."""
    device = claim_device(first.threads, device)

    def attempt(config: RunConfig) -> _Attempt:
        release_memory(device)
        alike = largest.model_copy(update={"recompute": config.recompute})
        rates_of = _on_features if config.train.frozen else _on_pixels
        try:
            with TemporaryDirectory() as scratch:
                rates = rates_of(config, alike, device, Path(scratch))
            decoder = _decoder_seconds(config, device)
        except (Exception, SystemExit) as error:
            return _Attempt(None, fault_of(error), describe(error, config.method_file))
        return _Attempt(replace(rates, decoder=decoder, device=device_name(device)))

    outcome = recomputing_if_needed(attempt, first, device.type)
    if not outcome.rates:
        raise RaydgError(f"{first.method}: {outcome.error}")
    return outcome.rates


def _on_features(first: RunConfig, largest: RunConfig, device: torch.device, views: Path) -> Rates:
    splits = random_splits(first, device, cached_extractor(extraction_of(first), device).width)
    torch.set_num_threads(1)  # As in a run.
    rates = _speed(first, splits, views, _TIMED_FROZEN_STEPS)
    return replace(rates, memory_gb=_peak_bytes(_trainer(largest, splits, views)) / 1e9)


def _on_pixels(first: RunConfig, largest: RunConfig, device: torch.device, views: Path) -> Rates:
    splits, whole = build_splits(first, device), largest.train.batch_size
    if device.type == "cpu" and whole > _LEAST_BATCH:
        with suppress(Exception):  # A method may depend on the size of its batch.
            return _on_batches(first, largest, splits, views, _LEAST_BATCH)
    return _on_batches(first, largest, splits, views / "whole", whole)


def _on_batches(
    first: RunConfig, largest: RunConfig, splits: Splits, views: Path, least: int
) -> Rates:
    """They are made smaller, down to `least`, until a step is quick."""
    sources, most = len(first.sources), max(largest.train.batch_size, CHUNK * len(first.sources))

    def lightened(config: RunConfig, batch: int) -> tuple[RunConfig, Splits]:
        """With at most this batch and one reused view, and about a batch of images."""
        smaller = config.train.model_copy(update={"batch_size": batch})
        rows = min(CHUNK, math.ceil(images_per_step(smaller, sources) / sources))
        train = smaller if batch < config.train.batch_size else config.train
        style = config.style and config.style.model_copy(update={"reuse": min(1, reuse)})
        light = config.model_copy(update={"train": train, "style": style})
        return light, _Sample(**vars(splits), rows=rows)

    def plain_step(batch: int) -> Callable[[], object]:
        config, sample = lightened(first, batch)
        train = config.train.model_copy(update={"compile": False})
        style = config.style and config.style.model_copy(update={"reuse": 0})
        plain = config.model_copy(update={"train": train, "style": style})
        return _trainer(plain, sample, views / "plain").step

    reuse = first.style.reuse if first.style else 0
    batch = affordable(plain_step, least, most, splits.device)
    rates = _speed(*lightened(first, batch), views / "cold", _TIMED_STEPS)
    if reuse:
        # cuDNN tries several algorithms on each new shape. That happens once a worker, so it must
        # not be in anything that is multiplied. The second round renders the views again, warm.
        warm = _speed(*lightened(first, batch), views / "warm", _TIMED_STEPS)
        rates = replace(warm, training_views=reuse * warm.training_views)
    else:
        rates = replace(rates, training_views=0, prediction_views=0)
    trainer = _trainer(*lightened(largest, batch), views / "cold")
    growth = largest.train.batch_size / trainer.settings.batch_size
    memory = _scaled_peak_bytes(trainer, growth) if growth > 1 else _peak_bytes(trainer)
    return replace(rates, memory_gb=memory / 1e9, scaled=growth > 1)


@dataclass(frozen=True)
class _Sample(Splits):
    """Trains on a few images of each source, so that looking up and rendering views is quick."""

    rows: int

    def train(self) -> ImageSet:
        return self._image_set([self.split(source)[0][: self.rows] for source in self.sources])


def _trainer(config: RunConfig, splits: Splits, views: Path) -> Trainer:
    method = build_method(config, splits, lambda _, rows: torch.cat(list(rows())).cpu().numpy())
    method.train().fill_memory()
    return Trainer(method, splits.train())


def _speed(config: RunConfig, splits: Splits, views: Path, steps: int) -> Rates:
    """Reused views are rendered in the first step and in the first prediction."""
    trainer, images = _trainer(config, splits, views), splits.train()
    first_step, step = seconds(trainer.step), warm_seconds(trainer.step, steps)
    predict = partial(evaluate, trainer.method, images)
    first_pass, later_pass = seconds(predict), seconds(predict)
    return Rates(
        training=step / images_per_step(config.train, len(config.sources)),
        prediction=later_pass / len(images),
        training_views=max(0, first_step - step) / len(images),
        prediction_views=max(0, first_pass - later_pass) / len(images),
    )


def _decoder_seconds(config: RunConfig, device: torch.device) -> float:
    if not (style := config.style) or not style.steps:
        return 0
    model = cached_adain(str(config.fingerprints.decoder), style.size)
    place(model, claim_device(config.threads, device))
    dataset = usable_data(config.reading)
    images = Splits(dataset, config.data, config.sources, 0, device).train()

    def training(batch: int, steps: int = 1) -> Callable[[], None]:
        brief = style.model_copy(update={"steps": steps, "batch_size": batch})
        return partial(fit_decoder, model, images, brief)

    batch = affordable(training, 1, style.batch_size, device)
    steps = _TIMED_STEPS if batch == style.batch_size else 1
    training(batch)()
    return seconds(training(batch, steps)) / (steps * batch)


def _peak_bytes(trainer: Trainer) -> float:
    trainer.step()
    if (device := trainer.device).type == "cuda":  # cuDNN's trials take whatever memory is free
        release_memory(device)
        torch.cuda.reset_peak_memory_stats(device)
        trainer.step()
        return torch.cuda.max_memory_reserved(device)
    return torch.mps.driver_allocated_memory() if device.type == "mps" else peak_resident_bytes()


def _scaled_peak_bytes(trainer: Trainer, growth: float) -> float:
    """On a CPU, for a batch `growth` times as large. What backward needs grows with it."""
    weights = {tensor.untyped_storage() for tensor in trainer.method.state_dict().values()}
    held, most = WeakSet[torch.UntypedStorage](), 0

    def note(tensor: Tensor) -> Tensor:
        nonlocal most
        if (storage := tensor.untyped_storage()) not in weights:
            held.add(storage)
            most = max(most, sum(one.nbytes() for one in held))
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        return _peak_bytes(trainer) + (growth - 1) * most
