"""The small network that trains on a frozen backbone's features."""

import torch
from torch import Tensor, nn

from raydg.models.network import Network


class Standardise(nn.Module):
    """Centres features and gives them unit size, so that one learning rate suits any backbone."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, features: Tensor) -> None:
        """All features share a scale, since one that is constant on the sources may vary later."""
        self.mean = features.mean(dim=0)
        self.scale = (features - self.mean).square().mean().sqrt().clamp_min(1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale


class Neck(nn.Module):
    """A residual MLP that starts as the identity. A penalty on features acts on it."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        nn.init.zeros_(self.narrow.weight)
        nn.init.zeros_(self.narrow.bias)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.narrow(self.widen(features).relu())


def frozen_network(width: int, hidden: int, classes: int) -> Network:
    """A network whose inputs are features. With no `hidden` units it is a linear probe."""
    neck = Neck(width, hidden) if hidden else nn.Identity()
    network = Network(Standardise(width), neck, width, classes)
    nn.init.zeros_(network.classifier.weight)
    nn.init.zeros_(network.classifier.bias)
    return network
