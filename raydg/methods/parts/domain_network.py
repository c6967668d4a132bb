"""A second network, which tells the sources apart."""

import copy
from typing import Self

from torch import nn

from raydg.methods.parts.base import Method, Setup
from raydg.methods.parts.optimizers import ParameterGroup


class WithDomainNetwork(Method):
    """A method with a `domain_network`, which has an optimiser of its own.

    That network starts as a copy of the main one, with a new classifier over the sources.
    `train.compile` and `resources.recompute` do not apply to it.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.domain_network = copy.deepcopy(self.network)
        width = self.network.classifier.in_features
        self.domain_network.classifier = nn.Linear(width, len(self.config.sources))

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        return {
            "main": [{"params": self.network.parameters()}],
            "domain": [{"params": self.domain_network.parameters()}],
        }

    def train(self, mode: bool = True) -> Self:
        """Set both networks to the same modes, so that `train.freeze_bn` holds for both."""
        super().train(mode)
        for own, twin in zip(self.network.modules(), self.domain_network.modules(), strict=True):
            twin.training = own.training
        return self
