"""Adaptive risk minimisation (Zhang et al., 2021) with a context network, in DomainBed's form.

A small convolutional network turns each image into one channel. The mean of that channel over a
group of images of one domain is the backbone's fourth input channel. In training a group is one
source's part of the batch. In prediction, groups of that size are cut from
[a batch of one domain](own-method.md#predicting-from-a-batch), so an image's result depends on the
other images.

The context network works at full resolution, and costs more than a ResNet-50. Against DomainBed:

- **That code leaves the context network out of its optimiser**, so its published row has a fixed
  random one. raydg trains it, which is the method.
- `batch_size` is the recipe's. At 224 px DomainBed gives ARM 8 per source, as the ready specs do.
- A batch that the groups do not divide is cut into fewer, larger ones. There it is one group.
- The fourth channel's weights start as a copy of the first's for every backbone. There that holds
  for ResNets.
"""

from typing import Self

import torch
from torch import Tensor, nn

from raydg.errors import InputError
from raydg.methods import Declaration, Param, Setup
from raydg.methods.erm import ERM

_KERNEL = 5


def group_means(maps: Tensor, size: int) -> Tensor:
    """For each row, the mean of its group: `size` neighbours, or more where some are left over."""
    groups = maps.tensor_split(max(1, len(maps) // size))
    return torch.cat([group.mean(dim=0).expand_as(group) for group in groups])


class Context(nn.Module):
    """Gives the backbone's first convolution the context as a fourth input channel.

    A convolution is linear in its channels, so a hook adds that channel's share to the output.
    """

    def __init__(self, first: nn.Conv2d, width: int, group_size: int) -> None:
        super().__init__()
        self.group_size = group_size
        self.describe = nn.Sequential(
            nn.Conv2d(3, width, _KERNEL, padding=_KERNEL // 2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, _KERNEL, padding=_KERNEL // 2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 1, _KERNEL, padding=_KERNEL // 2),
        )
        self.weight = nn.Parameter(first.weight.detach()[:, :1].clone())
        first.register_forward_hook(self._add)

    def _add(self, first: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        context = group_means(self.describe(inputs[0]), self.group_size)
        return output + first._conv_forward(context, self.weight, None)


class ARM(ERM):
    """ERM on a network that has the context in it."""

    declares = Declaration(
        {"arm_width": Param(64, low=1, high=4096, costly=True, meaning="Of the context network")},
        cannot_freeze="it adds a channel to the backbone's input",
        balanced_batches=True,
        predicts_from_batch=True,
        family="test-time context",
        reference="Zhang et al., 2021, Adaptive Risk Minimization",
        checked="Same updates as DomainBed's code, with its context network trained",
    )

    def __init__(self, setup: Setup) -> None:
        train, network = setup.config.train, setup.network
        sharing = len(setup.config.sources) if train.batching == "pooled" else 1
        first, width = _first_convolution(network.backbone), int(setup.config.params["arm_width"])
        context = Context(first, width, train.batch_size // sharing)
        # The context joins the network, so that the moving average includes it.
        network.add_module("context", context)
        super().__init__(setup)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # The context is not pretrained, so `train.freeze_bn` does not apply to its BatchNorm.
        self.network.get_submodule("context").train(mode)
        return self


def _first_convolution(backbone: nn.Module) -> nn.Conv2d:
    found = [m for m in backbone.modules() if isinstance(m, nn.Conv2d) and m.in_channels == 3]
    # A subclass may pad or standardise its weights, which the fourth channel would miss.
    if not found or type(found[0]) is not nn.Conv2d or found[0].groups != 1:
        raise InputError(
            "arm needs a backbone that starts with a plain convolution, as convnet, ResNets and "
            "ViTs do."
        )
    return found[0]
