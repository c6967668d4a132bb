"""The optimiser and its steps."""

import math

import torch
from torch import Tensor

from raydg.data.batches import steps_per_epoch, training_steps
from raydg.data.images import ImageSet
from raydg.methods import Method
from raydg.spec.schema import TrainSpec
from raydg.training.device import autocast, half_type

_EPOCHS_PER_DECAY = 20


def make_optimizer(
    parameters: list[torch.nn.Parameter], settings: TrainSpec
) -> torch.optim.Optimizer:
    lr, decay, fused = settings.lr, settings.weight_decay, parameters[0].is_cuda or None
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, lr, settings.momentum, weight_decay=decay, fused=fused)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(parameters, lr, weight_decay=decay, fused=fused)


def training_length(settings: TrainSpec, epoch: int) -> tuple[int, int]:
    """The steps of a run, and those between validations. `epoch` is in steps."""
    total = settings.steps or epoch * (settings.epochs or 1)
    return total, settings.eval_every or (epoch if settings.epochs else math.ceil(total / 10))


class Trainer:
    def __init__(self, method: Method, train: ImageSet) -> None:
        self.method, self.settings, self.device = method, method.config.train, train.pixels.device
        self.steps_per_epoch = steps_per_epoch(train, self.settings)
        self.total_steps, self.eval_every = training_length(self.settings, self.steps_per_epoch)
        self.steps_done = 0
        single_domain = method.declares.single_domain_batches
        self._batches = training_steps(train, self.settings, single_domain, method.config.seed)
        trainable = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self._optimizer = make_optimizer(trainable, self.settings)
        scaling = half_type(self.device, self.settings.precision) == torch.float16
        self._scaler = torch.GradScaler(self.device.type, enabled=scaling)

    def learning_rate(self) -> float:
        if self.settings.schedule == "cosine":
            return self.settings.lr * (1 + math.cos(math.pi * self.method.progress)) / 2
        if self.settings.schedule == "step":
            decays = self.steps_done // (_EPOCHS_PER_DECAY * self.steps_per_epoch)
            return float(self.settings.lr * 0.1**decays)
        return self.settings.lr

    def step(self) -> Tensor:
        """One step, which never waits for the device. Returns its loss."""
        self.method.progress = self.steps_done / self.total_steps
        self._optimizer.param_groups[0]["lr"] = self.learning_rate()
        losses = []
        for batch in next(self._batches):
            self._optimizer.zero_grad()
            with autocast(self.device, self.settings.precision):
                loss = self.method.loss(batch)
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            with torch.no_grad(), autocast(self.device, self.settings.precision):
                self.method.after_step(batch)
            losses.append(loss.detach())
        self.steps_done += 1
        return torch.stack(losses).mean()
