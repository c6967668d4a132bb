"""SagNet (Nam et al., 2021), in DomainBed's form: a classifier that is blind to style.

An image's style is the mean and variance of its feature vector, and its content is that vector
standardised. A step has three updates:

1. The network learns the labels from content under a style that is mixed with a partner's.
2. A second classifier learns them from style, put on a partner's content.
3. The backbone moves so that this classifier's prediction is uniform, with weight `sagnet_weight`.

The paper takes its styles per channel of an inner layer, and gives each classifier the layers after
it. DomainBed, whose row the tables quote, does as here. Against its code:

- Updates 2 and 3 share one pass through the backbone, which does not move between them. So they
  share a dropout mask, and BatchNorm's running statistics see a batch twice, not three times.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.images import to_device
from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Range, Setup
from raydg.methods.parts.optimizers import ParameterGroup

_EPSILON = 1e-5


def with_mixed_style(features: Tensor, partners: Tensor, share: Tensor) -> Tensor:
    """Each row's own content, under `share` of its own style and the rest of its partner's."""
    variance, mean = torch.var_mean(features, dim=1, keepdim=True)
    content = (features - mean) / (variance + _EPSILON).sqrt()
    variance, mean = (own[partners].lerp(own, share) for own in (variance, mean))
    return content * (variance + _EPSILON).sqrt() + mean


def with_other_content(features: Tensor, partners: Tensor) -> Tensor:
    """Each row's own style on its partner's content, through which no gradient flows."""
    variance, mean = torch.var_mean(features, dim=1, keepdim=True)
    deviation = (variance + _EPSILON).sqrt()
    return ((features - mean) / deviation)[partners].detach() * deviation + mean


def confusion_loss(logits: Tensor) -> Tensor:
    """Cross-entropy against the uniform distribution."""
    return -logits.float().log_softmax(dim=1).mean()


class SagNet(Method):
    """SagNet trains as in the paper's Algorithm 1."""

    declares = Declaration(
        {
            "sagnet_weight": Param(
                0.1,
                low=0,
                search=Range(low=0.01, high=10.0, log=True),
                meaning="Of the adversarial loss",
            )
        },
        family="augmentation",
        reference="Nam et al., 2021, Reducing Domain Gap by Reducing Style Bias",
        checked="Same updates as DomainBed's code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.by_style = nn.Linear(self.network.classifier.in_features, self.class_count)

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        return {
            "main": [{"params": self.network.parameters()}],
            "style": [{"params": self.by_style.parameters()}],
        }

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        n, device = len(batch.labels), batch.labels.device
        share = to_device(torch.rand(n, 1, generator=self.generator), device)
        partners = [
            to_device(torch.randperm(n, generator=self.generator), device) for _ in range(3)
        ]

        with optimizers.autocast():
            features = with_mixed_style(self.network.features(batch.images), partners[0], share)
            loss = F.cross_entropy(self.network.classify(features), batch.labels)
        optimizers.step(loss)

        with optimizers.autocast():
            features = self.network.features(batch.images)
            logits = self.by_style(with_other_content(features.detach(), partners[1]))
        optimizers.step(F.cross_entropy(logits.float(), batch.labels), "style")

        if features.requires_grad:  # A linear probe has no backbone to move.
            with optimizers.autocast():
                logits = self.by_style(with_other_content(features, partners[2]))
            # The classifier gets no gradient from this loss, so the optimiser passes over it.
            optimizers.step(self.params["sagnet_weight"] * confusion_loss(logits))
        return loss
