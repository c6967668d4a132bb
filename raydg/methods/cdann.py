"""Conditional DANN, in DomainBed's form: within a class, features should not show their source.

It is `dann` with two changes. The discriminator sees the features plus a learnt vector of the
image's class, and in its cross-entropy each class of the batch counts equally. The paper has a
discriminator for each class; DomainBed, whose tables others quote, has this one.
"""

from dataclasses import replace

from torch import Tensor, nn

from raydg.methods import Batch, Setup
from raydg.methods.dann import DANN


def class_balanced(losses: Tensor, labels: Tensor) -> Tensor:
    """The sum of each class's mean. As in DomainBed, it is divided by the number of classes up to
    the batch's highest, present or not."""
    alike = (labels[:, None] == labels).sum(dim=1)
    return (losses / alike).sum() / (labels.max() + 1)


class CDANN(DANN):
    """DANN with a learnt vector for each class. The vectors train with the discriminator."""

    declares = replace(
        DANN.declares,
        reference="Li et al., 2018, Deep Domain Generalization via Conditional Invariant "
        "Adversarial Networks",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.class_vectors = nn.Embedding(self.class_count, self.network.classifier.in_features)

    def discriminator_loss(self, features: Tensor, batch: Batch) -> Tensor:
        return super().discriminator_loss(features + self.class_vectors(batch.labels), batch)

    def averaged(self, losses: Tensor, labels: Tensor) -> Tensor:
        return class_balanced(losses, labels)
