"""The optimisers with which a method updates its weights."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from raydg.spec.schema import TrainSpec

ParameterGroup = dict[str, Any]
"""A group as torch's optimisers take it: `params`, and options that differ from the recipe's."""


def fuses(device: torch.device) -> bool:
    """Whether to use fused optimisers, which handle overflows without waiting for the GPU."""
    return device.type == "cuda"


class Optimizers:
    """A run's optimisers by name, with the recipe's schedule, precision and loss scaling."""

    def __init__(
        self,
        groups: Mapping[str, Sequence[ParameterGroup]],
        settings: TrainSpec,
        autocast: Callable[[], torch.autocast],
        scaler: torch.GradScaler,
    ) -> None:
        self.autocast = autocast
        """Compute forward passes under `with optimizers.autocast():`."""
        self._settings, self._scaler = settings, scaler
        self._by_name = {name: make_optimizer(own, settings) for name, own in groups.items()}
        self._first_rates = [
            (group, group["lr"]) for one in self._by_name.values() for group in one.param_groups
        ]
        for name in groups:
            self.reset(name)

    def step(self, loss: Tensor, name: str = "main", *, accumulate: bool = False) -> None:
        """Move the named optimiser's parameters, and no others, down the gradient of `loss`.

        With `accumulate`, the gradients that the parameters already hold are added.
        """
        optimizer = self._by_name[name]
        if not accumulate:
            optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(optimizer)
        self._scaler.update()

    def step_along(
        self, parameters: Iterable[Tensor], gradients: Iterable[Tensor], name: str = "main"
    ) -> None:
        """Take one step of the named optimiser on gradients that the method has computed.

        Under loss scaling the step is skipped if a gradient is not finite.
        """
        self.zero_grad(name)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = _laid_out_as(parameter, self._scaler.scale(gradient))
        self._scaler.step(self._by_name[name])
        self._scaler.update()

    def trial_step(
        self, parameters: Iterable[Tensor], gradients: Iterable[Tensor], name: str = "main"
    ) -> list[Tensor]:
        """Return copies of the parameters, as a fresh optimiser's first step would move them."""
        copies = {}
        for parameter, gradient in zip(parameters, gradients, strict=True):
            copies[parameter] = parameter.detach().clone().requires_grad_()
            if self._scaler.is_enabled():  # An overflow skips the real step; it is no divergence.
                gradient = gradient.nan_to_num(0, 0, 0)
            copies[parameter].grad = _laid_out_as(parameter, gradient)
        groups = [
            group | {"params": [copies[p] for p in group["params"] if p in copies]}
            for group in self._by_name[name].param_groups
        ]
        make_optimizer(groups, self._settings).step()
        return list(copies.values())

    def zero_grad(self, name: str = "main") -> None:
        """Drop the gradients of the named optimiser's parameters."""
        self._by_name[name].zero_grad()

    def gradients(self, loss: Tensor, tensors: Iterable[Tensor]) -> list[Tensor]:
        """Return the gradients of `loss` for an inner step, and keep its graph.

        Where float16 overflows, the gradients are not finite.
        """
        scale = self._scaler.scale(torch.ones((), device=loss.device))
        scaled = torch.autograd.grad(
            loss * scale, list(tensors), retain_graph=True, materialize_grads=True
        )
        return [gradient / scale for gradient in scaled]

    def reset(self, name: str = "main") -> None:
        """Forget the named optimiser's momentum and moments."""
        optimizer = self._by_name[name]
        optimizer.state.clear()
        # Zeros give the same steps as SGD's lazy start. Fused, that start fails if a parameter's
        # first gradient comes late, and leaves garbage if the loss scaler skips the first step.
        for group in optimizer.param_groups:
            for parameter in group["params"] if group.get("momentum") else ():
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def slow_down(self, by: float) -> None:
        """Divide every learning rate by `by`, for the rest of the run."""
        self._first_rates = [(group, first / by) for group, first in self._first_rates]
        for group, _ in self._first_rates:
            group["lr"] /= by

    def schedule(self, factor: float) -> None:
        """Set every group's learning rate to `factor` times its initial rate."""
        for group, first in self._first_rates:
            group["lr"] = first * factor


def _laid_out_as(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Give a gradient its parameter's strides, since a fused optimiser pairs them by address."""
    return torch.empty_like(parameter).copy_(gradient)


def make_optimizer(parameters: Sequence[Any], settings: TrainSpec) -> torch.optim.Optimizer:
    """Make the recipe's kind of optimiser, for a list of parameters or of parameter groups."""
    groups = parameters if isinstance(parameters[0], dict) else [{"params": parameters}]
    groups = [group | {"params": list(group["params"])} for group in groups]
    lr, decay = settings.lr, settings.weight_decay
    fused = fuses(groups[0]["params"][0].device) or None
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr, settings.momentum, weight_decay=decay, fused=fused)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, lr, weight_decay=decay, fused=fused)
