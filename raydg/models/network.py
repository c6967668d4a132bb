"""The classifier that every method trains, and its moving average."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.images import laid_out


class Normalise(nn.Module):
    """Converts RGB in [0, 1] to the values that a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], bgr: bool = False) -> None:
        super().__init__()
        self.bgr = bgr
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.bgr else images
        return laid_out((images - self.mean) / self.std)


IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Network(nn.Module):
    """A backbone and a linear classifier, for images in [0, 1].

    Its features and logits are float32, even under mixed precision.
    """

    def __init__(self, normalise: nn.Module, backbone: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.normalise, self.backbone = normalise, backbone
        self.classifier = nn.Linear(width, classes)
        self.dropout = 0.0

    def features(self, images: Tensor) -> Tensor:
        features = self.backbone(self.normalise(images)).float()
        return F.dropout(features, self.dropout) if self.training and self.dropout else features

    def classify(self, features: Tensor) -> Tensor:
        return self.classifier(features).float()

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.features(images))


class MovingAverage(nn.Module):
    """An exponential moving average of a network's weights and buffers (Eq. 4 of Miao et al.).

    `momentum` applies per batch of the recipe's size, so that methods which take different steps
    average over the same number of images. The momentum warms up, so that a short run forgets its
    starting weights.
    """

    def __init__(self, network: Network, momentum: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False).eval()
        self.momentum, self.warms_up, self._batches_seen = momentum, True, 0.0

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def update(self, network: Network, batches: float) -> None:
        most = (1 + self._batches_seen) / (10 + self._batches_seen) if self.warms_up else 1
        warm = min(self.momentum, most)
        self._batches_seen += batches
        torch._foreach_lerp_(_floats(self.network), _floats(network), 1 - warm**batches)


def _floats(network: Network) -> list[Tensor]:
    tensors = [*network.parameters(), *network.buffers()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]
