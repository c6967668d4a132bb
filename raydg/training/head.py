"""Setting the classifier's starting weights, as `train.head_init` asks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.arrays import ArrayKey, Arrays
from raydg.data.feed.images import CHUNK, ImageSet, generator_for
from raydg.models.network import Network
from raydg.spec.run import RunConfig
from raydg.spec.schema import LOOP_KEYS, TrainSpec
from raydg.training.runtime.device import autocast, place

_MAX_IMAGES = 50_000
_PENALTY = 0.01


@dataclass(frozen=True, kw_only=True)
class ProbeKey(ArrayKey):
    """The weights of a linear probe."""

    images: str
    train: TrainSpec
    weights: str | None
    """The fingerprint of the backbone's weights, wherever their file lies."""
    seed: int
    """The seed that the network was built with."""
    penalty: float = _PENALTY
    max_images: int = _MAX_IMAGES

    def ignored(self) -> dict[str, Any]:
        return {"train": LOOP_KEYS | {"weights", "augment", "freeze_bn", "compile"}}


@torch.no_grad()
def start_head(network: Network, config: RunConfig, train: ImageSet, arrays: Arrays) -> None:
    """Set the classifier to a linear probe of the features, or else to zeros."""
    head, settings = network.classifier, config.train
    shape = (head.out_features, head.in_features + 1)
    start = torch.zeros(shape)

    def probed() -> Iterator[Tensor]:
        device = train.pixels.device
        place(network.eval(), device)
        sample = torch.randperm(len(train), generator=generator_for("probe"))[:_MAX_IMAGES]
        with autocast(device, settings.precision):
            features = torch.cat([network.features(train.take(i)) for i in sample.split(CHUNK)])
        labels = train.labels[sample].to(device)
        # The method that takes this network is built on the CPU.
        network.cpu()
        yield fit_probe(features, labels, head.out_features, bool(settings.balance_classes))

    if settings.head_init == "probe":
        key = ProbeKey(
            images=train.key,
            train=settings,
            weights=config.fingerprints.weights,
            seed=0 if settings.shares_start else config.seed,
            shape=shape,
            dtype="float32",
        )
        start = torch.tensor(arrays(key, probed))
    head.weight.copy_(start[:, :-1])
    head.bias.copy_(start[:, -1])


def fit_probe(features: Tensor, labels: Tensor, classes: int, balanced: bool = False) -> Tensor:
    """Logistic regression with an L2 penalty, as [classes, width + 1] with the bias last."""
    mean = features.mean(dim=0)
    scale = (features - mean).square().mean().sqrt().clamp_min(1e-6)
    inputs = F.pad((features - mean) / scale, (0, 1), value=1)
    weights = inputs.new_zeros(classes, inputs.shape[1]).requires_grad_()
    shares = 1 / labels.bincount(minlength=classes).clamp_min(1) if balanced else None
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(inputs @ weights.T, labels, shares)
        loss = loss + _PENALTY / 2 * weights.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    weight = weights.detach()[:, :-1] / scale
    return torch.cat([weight, (weights.detach()[:, -1] - weight @ mean)[:, None]], dim=1)
