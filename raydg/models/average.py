"""An exponential moving average of a network."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from raydg.models.network import Network


class MovingAverage(nn.Module):
    """Eq. 4 of Miao et al., over weights and buffers.

    `momentum` applies per batch of the recipe's size, so that methods which take different steps
    average over the same number of images. The momentum warms up, so that a short run forgets its
    starting weights.
    """

    def __init__(self, network: Network, momentum: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False).eval()
        self.momentum, self._batches_seen = momentum, 0.0

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def update(self, network: Network, batches: float) -> None:
        warm = min(self.momentum, (1 + self._batches_seen) / (10 + self._batches_seen))
        self._batches_seen += batches
        torch._foreach_lerp_(_floats(self.network), _floats(network), 1 - warm**batches)


def _floats(network: Network) -> list[Tensor]:
    tensors = [*network.parameters(), *network.buffers()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]
