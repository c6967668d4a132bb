"""CCSA (Motiian et al., 2017): a contrastive loss on pairs of images from two sources.

With `d` the distance between a pair's features, a pair of one class costs `d²` (alignment) and a
pair of two classes `max(0, m - d)²` (separation).

    loss = (1-γ)·CE + γ·(mean cost of a pair)

The authors' code adapts one source to a few labelled target images. The paper's form for domain
generalisation puts every two sources in their place, and has no released code. The costs and
defaults are the code's. Against it:

- The pairs are those within a batch. The code draws batches of pairs from a fixed list, and
  takes a step for each side's labels where this takes one for both. Its cross-entropy counts an
  image once for each pair that it is in.
- That list keeps three pairs of two classes for each pair of one. Here all count, weighted to
  that ratio.
- There is no dropout before the classifier, and training follows the spec's recipe.
- The code has no ranges: the searched one is raydg's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Param, Range

_UNLIKE_PER_LIKE = 3


def contrastive_alignment(
    features: Tensor, labels: Tensor, domains: Tensor, margin: float
) -> Tensor:
    """The mean cost of the pairs that span two sources, or 0 if none of them shares a class."""
    centred = features - features.mean(dim=0)  # Centring keeps the subtraction below precise.
    norms = centred.square().sum(dim=1)
    squared = (norms[:, None] + norms - 2 * centred @ centred.T).clamp_min(1e-8)
    across, same_class = domains[:, None] < domains, labels[:, None] == labels
    like, unlike = across & same_class, across & ~same_class
    kept = (_UNLIKE_PER_LIKE * like.sum() / unlike.sum().clamp_min(1)).clamp_max(1)
    costs = like * squared + kept * unlike * (margin - squared.sqrt()).relu().square()
    return costs.sum() / (like.sum() + kept * unlike.sum()).clamp_min(1)


class CCSA(Method):
    """Classification and contrastive semantic alignment."""

    declares = Declaration(
        {
            "ccsa_share": Param(
                0.25,
                low=0,
                high=1,
                open_high=True,
                search=Range(low=0.001, high=0.5, log=True),
                meaning="γ",
            ),
            "ccsa_margin": Param(1.0, low=0, meaning="m"),
        },
        min_sources=2,
        family="feature alignment",
        reference="Motiian et al., 2017, Unified Deep Supervised Domain Adaptation and "
        "Generalization",
        checked="Same contrastive loss as the authors' code, which has two domains only",
    )

    def loss(self, batch: Batch) -> Tensor:
        features, margin = self.network.features(batch.images), self.params["ccsa_margin"]
        with torch.autocast(features.device.type, enabled=False):
            penalty = contrastive_alignment(features, batch.labels, batch.domains, margin)
        supervised = F.cross_entropy(self.network.classify(features), batch.labels)
        return supervised.lerp(penalty, self.params["ccsa_share"])
