"""The one object that gives a run its inputs, and the network that takes them."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from raydg.data.cache.usable import usable_data
from raydg.data.feed.splits import Splits
from raydg.models.backbones import build_network
from raydg.models.network import Network
from raydg.models.weights import cached_blueprint, load_cached_weights
from raydg.spec.run import RunConfig


@dataclass(frozen=True)
class RunSplits(Splits):
    """A run's images as pixels. `FrozenSplits` gives the same images as features."""

    run: RunConfig

    @classmethod
    def of(cls, run: RunConfig, device: torch.device, **fields: Any) -> Self:
        return cls(usable_data(run.reading), run.data, run.sources, run.seed, device, run, **fields)

    def training_rows(self, source: str) -> Tensor:
        return torch.cat(self.split(source)) if self.run.refit else super().training_rows(source)

    @property
    def feature_width(self) -> int | None:
        """The number of features that stand for an image, or None where its pixels are given."""
        return None

    @property
    def threads(self) -> int:
        """The threads that training on these inputs can make use of."""
        return self.run.threads

    def network(self, config: RunConfig) -> Network:
        """A new network for these inputs, with the backbone's starting weights."""
        weights, classes = config.fingerprints.weights, len(self.dataset.classes)
        blueprint = cached_blueprint(weights)
        network = build_network(config.train, config.data.image_size, classes, blueprint)
        if weights:
            load_cached_weights(network.backbone, weights)
        return network
