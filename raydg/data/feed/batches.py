"""The training batches of a run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor

from raydg.data.feed.augment import POLICIES, Augmentation, draw_augmentation
from raydg.data.feed.images import ImageSet, generator_for, to_device
from raydg.spec.schema import TrainSpec


@dataclass(frozen=True)
class Batch:
    """The images of one update, with where they are from and how they were augmented."""

    images: Tensor
    """The augmented images, as [n, 3, h, w] in [0, 1]."""
    labels: Tensor
    """Each image's class."""
    domains: Tensor
    """Each image's place among the sources."""
    index: Tensor
    """Each image's place in the training set. This tensor lies on the CPU."""
    augmentation: Augmentation


def steps_per_epoch(train: ImageSet, settings: TrainSpec) -> int:
    domains_per_step = len(train.sizes) if settings.batching == "per_domain" else 1
    return max(1, len(train) // (settings.batch_size * domains_per_step))


def training_steps(
    train: ImageSet,
    settings: TrainSpec,
    single_domain: bool,
    seed: int,
    balanced: bool = False,
    resumed: tuple[int, torch.Generator] | None = None,
) -> Iterator[list[Batch]]:
    """Yield each step's batches, without end. Each batch makes one update.

    `resumed` is the number of steps to pass over, and the generator of augmentations after those.
    """
    first, generator = resumed or (0, generator_for("augment", seed))
    device = train.pixels.device
    policy, size = POLICIES[settings.augment], train.pixels.array.shape[1]

    def batch(index: Tensor) -> Batch:
        augmentation = draw_augmentation(policy, len(index), size, generator, device)
        return Batch(
            images=augmentation(train.take(index)),
            labels=to_device(train.labels[index], device),
            domains=to_device(train.domains_of(index), device),
            index=index,
            augmentation=augmentation,
        )

    if balanced and settings.batching == "pooled":
        share = settings.batch_size // len(train.sizes)
        settings = settings.model_copy(update={"batching": "per_domain", "batch_size": share})
    for indices in islice(_step_indices(train, settings, single_domain, seed), first, None):
        yield [batch(index) for index in indices]


def _step_indices(
    train: ImageSet, settings: TrainSpec, single_domain: bool, seed: int
) -> Iterator[list[Tensor]]:
    generator = generator_for("order", seed)
    everything = torch.arange(len(train))

    def stream(index: Tensor) -> Iterator[Tensor]:
        if settings.balance_classes:
            return _class_balanced(index, train.labels[index], settings.batch_size, generator)
        return _shuffled(index, settings.batch_size, generator)

    by_domain = [stream(index) for index in everything.split(train.sizes.tolist())]
    if settings.batching == "per_domain":
        together = zip(*by_domain, strict=True)
        return (list(parts) if single_domain else [torch.cat(parts)] for parts in together)
    if single_domain:
        return ([next(own)] for own in cycle(by_domain))
    return ([index] for index in stream(everything))


def _class_balanced(
    index: Tensor, labels: Tensor, size: int, generator: torch.Generator
) -> Iterator[Tensor]:
    """Yield full batches, in which each class is equally likely."""
    chances, epoch = 1 / labels.bincount()[labels], size * math.ceil(len(index) / size)
    while True:
        yield from index[torch.multinomial(chances, epoch, True, generator=generator)].split(size)


def _shuffled(index: Tensor, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Yield full batches from one shuffle after another."""
    waiting = index[:0]
    while True:
        while len(waiting) < size:
            waiting = torch.cat([waiting, index[torch.randperm(len(index), generator=generator)]])
        yield waiting[:size]
        waiting = waiting[size:]
