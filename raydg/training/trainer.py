"""A run's steps: its batches, its schedule, and the method's updates."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import torch
from torch import Tensor

from raydg.data.feed.batches import Batch, steps_per_epoch, training_steps
from raydg.data.feed.images import ImageSet, generator_for
from raydg.methods import Method, Optimizers
from raydg.methods.parts.base import one_number
from raydg.methods.parts.optimizers import ParameterGroup
from raydg.spec.size import training_length
from raydg.training.runtime.device import autocast, half_type

_EPOCHS_PER_DECAY = 20


def _with_head_lr(groups: list[ParameterGroup], method: Method) -> list[ParameterGroup]:
    """Split the classifier off each group. It takes `train.head_lr` unless the group has a rate."""
    head_lr = method.config.train.head_lr
    if head_lr is None:
        return groups
    head = set(method.network.classifier.parameters())
    parted = []
    for group in groups:
        parameters = list(group["params"])
        parted.append(group | {"params": [p for p in parameters if p not in head]})
        parted.append({"lr": head_lr} | group | {"params": [p for p in parameters if p in head]})
    return [group for group in parted if group["params"]]


class Trainer:
    """A trainer steps a method through its training images."""

    def __init__(self, method: Method, train: ImageSet) -> None:
        self.method, self.settings, self.device = method, method.config.train, train.pixels.device
        self.steps_per_epoch = steps_per_epoch(train, self.settings)
        self.total_steps, usual = training_length(self.settings, self.steps_per_epoch)
        self.eval_every = method.validation_interval(self.total_steps, usual)
        self.steps_done = 0
        self._train, self.augmenting = train, generator_for("augment", method.config.seed)
        scaling = half_type(self.device, self.settings.precision) == torch.float16
        self.optimizers = Optimizers(
            {name: _with_head_lr(own, method) for name, own in method.optimizer_groups().items()},
            self.settings,
            partial(autocast, self.device, self.settings.precision),
            torch.GradScaler(self.device.type, enabled=scaling),
        )

    @cached_property
    def _batches(self) -> Iterator[list[Batch]]:
        """These begin at the first step that this trainer takes, which may follow a saved one."""
        declared, seed = self.method.declares, self.method.config.seed
        single, balanced = declared.single_domain_batches, declared.balanced_batches
        resumed = self.steps_done, self.augmenting
        return training_steps(self._train, self.settings, single, seed, balanced, resumed)

    def step(self) -> Tensor:
        """Take one step and return its loss, without waiting for the device."""
        self.method.progress = self.steps_done / max(1, self.total_steps)
        self.optimizers.schedule(self._schedule())
        losses = []
        for batch in next(self._batches):
            loss = self.method.step_optimizers(batch, self.optimizers)
            losses.append(one_number(loss, "step_optimizers must return").detach())
            with torch.no_grad(), self.optimizers.autocast():
                self.method.after_step(batch)
        self.steps_done += 1
        return torch.stack(losses).mean()

    def _schedule(self) -> float:
        """Return the factor by which the schedule scales every learning rate at this step."""
        if self.settings.schedule == "cosine":
            return (1 + math.cos(math.pi * self.method.progress)) / 2
        if self.settings.schedule == "cosine_by_epoch":
            epoch_start = self.steps_done - self.steps_done % self.steps_per_epoch
            return (1 + math.cos(math.pi * epoch_start / self.total_steps)) / 2
        if self.settings.schedule == "step":
            return float(0.1 ** (self.steps_done // (_EPOCHS_PER_DECAY * self.steps_per_epoch)))
        return 1.0
