"""DANN between the sources, in DomainBed's form: features should not show their source.

    D = CE(discriminator(features), source) + g · mean of ‖∇ of an image's CE by its features‖²

The network takes a step on `CE - w·D`, and then the discriminator takes its steps on `D`. Each is
a step of the run, so by default the network learns from half the batches. Under Adam both have
`β₂ = 0.9`. Against DomainBed:

- The discriminator's rate is a multiple of `lr`. Its range is DomainBed's where `lr` is 5e-5.
- The reported loss is the classifier's.
- DomainBed's published tables predate its present gradient penalty.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Range, Setup
from raydg.methods.parts.optimizers import ParameterGroup
from raydg.spec.methods import under_general


def gradient_penalty(losses: Tensor, inputs: Tensor) -> Tensor:
    """The mean squared norm of each image's gradient."""
    (gradients,) = torch.autograd.grad(losses.sum(), [inputs], create_graph=True)
    return gradients.square().sum(dim=1).mean()


class DANN(Method):
    """The discriminator's steps need no gradient of the backbone, and compute none."""

    declares = Declaration(
        {
            "dann_weight": Param(
                1.0, low=0, search=Range(low=0.01, high=100.0, log=True), meaning="w"
            ),
            "dann_gradient_penalty": Param(
                0.0, low=0, search=Range(low=0.01, high=10.0, log=True), meaning="g"
            ),
            "dann_steps": Param(
                1,
                low=1,
                search=Range(low=1, high=7, log=True),
                meaning="The discriminator's, for each of the network's",
            ),
            "dann_beta1": Param(
                0.5, low=0, high=1, open_high=True, search=[0.0, 0.5], meaning="Adam's β₁, for both"
            ),
            "dann_lr_factor": Param(
                1.0,
                low=0,
                open_low=True,
                search=Range(low=0.2, high=6.3, log=True),
                meaning="The discriminator's rate over `lr`",
            ),
            "dann_weight_decay": Param(
                0.0,
                low=0,
                search=Range(low=1e-6, high=0.01, log=True),
                meaning="The discriminator's",
            ),
            "dann_width": Param(
                256,
                low=1,
                high=2**14,
                search=Range(low=64, high=1023, log=True),
                meaning="Of its hidden layers",
                costly=True,
            ),
            "dann_depth": Param(
                3, low=2, high=32, search=[3, 4, 5], meaning="Its linear layers", costly=True
            ),
            "dann_dropout": Param(
                0.0, low=0, high=1, open_high=True, search=[0.0, 0.1, 0.5], meaning="Between them"
            ),
        },
        # At the published weight the adversary undoes much of what a short run learns.
        by_recipe=under_general(dann_weight=0.1),
        min_sources=2,
        balanced_batches=True,
        family="feature alignment",
        reference="Ganin et al., 2016, Domain-Adversarial Training of Neural Networks",
        checked="Same updates as DomainBed's code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        hidden = [self.params["dann_width"]] * (self.params["dann_depth"] - 1)
        self.discriminator = nn.Sequential()
        for widths in pairwise([self.network.classifier.in_features, *hidden]):
            dropout = nn.Dropout(self.params["dann_dropout"])
            self.discriminator.extend([nn.Linear(*widths), dropout, nn.ReLU()])
        self.discriminator.append(nn.Linear(hidden[-1], len(self.config.sources)))
        self._steps = 0

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        network = [p for p in self.network.parameters() if p.requires_grad]
        others = {p for p in self.parameters() if p.requires_grad} - set(network)
        adversary = {
            "params": [p for p in self.parameters() if p in others],
            "lr": self.config.train.lr * self.params["dann_lr_factor"],
            "weight_decay": self.params["dann_weight_decay"],
        }
        both = {"betas": (self.params["dann_beta1"], 0.9)}
        return {"main": [both | {"params": network}], "discriminator": [both | adversary]}

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        self._steps += 1
        networks_turn = (self._steps + 1) % (self.params["dann_steps"] + 1) == 0
        with torch.set_grad_enabled(networks_turn), optimizers.autocast():
            features = self.network.features(batch.images)
            supervised = F.cross_entropy(self.network.classify(features), batch.labels)
        # D is computed in float32, since loss scaling does not reach its gradient penalty.
        detected = self.discriminator_loss(features, batch)
        if networks_turn:
            optimizers.step(supervised - self.params["dann_weight"] * detected)
        else:
            optimizers.step(detected, "discriminator")
        return supervised

    def discriminator_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """The discriminator's loss, D."""
        weight = self.params["dann_gradient_penalty"]
        inputs = features.requires_grad_() if weight else features
        losses = F.cross_entropy(self.discriminator(inputs), batch.domains, reduction="none")
        loss = self.averaged(losses, batch.labels)
        return loss + weight * gradient_penalty(losses, inputs) if weight else loss

    def averaged(self, losses: Tensor, labels: Tensor) -> Tensor:
        return losses.mean()
