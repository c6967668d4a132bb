"""Representation self-challenging (Huang et al., 2020), in DomainBed's form.

For each image it mutes the features on which its true logit depends most. It does so for the images
of the batch whose true probability falls most by that, and trains on the result.

The authors' code mutes places or channels of the last feature map. DomainBed, whose row the tables
quote, mutes pooled features, as here. Against its code:

- Of values that tie at the percentile, the first are muted, not all. Otherwise a classifier that
  starts at zero would mute every feature, and never learn.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Param, Range


def top_share(values: Tensor, share: float) -> Tensor:
    """Eq. 2: along the last dimension, which values reach the percentile `100·(1 - share)`."""
    count = 1 + math.floor(round(share * (values.shape[-1] - 1), 6))
    top = values.argsort(dim=-1, descending=True, stable=True)[..., :count]
    return torch.zeros_like(values, dtype=torch.bool).scatter(-1, top, True)


def _share(meaning: str) -> Param:
    return Param(
        1 / 3, low=0, high=1, open_high=True, search=Range(low=0.0, high=0.5), meaning=meaning
    )


class RSC(Method):
    """Cross-entropy on what is left of the features."""

    declares = Declaration(
        {
            "rsc_feature_share": _share("Of an image's features, those that are muted"),
            "rsc_batch_share": _share("Of a batch's images, those that have features muted"),
        },
        # With a third of its few features muted, the ConvNet often stays at chance.
        by_recipe={"general-convnet": {"rsc_feature_share": 0.1}},
        family="regularisation",
        reference="Huang et al., 2020, Self-Challenging Improves Cross-Domain Generalization",
        checked="Same updates as DomainBed's code",
    )

    def loss(self, batch: Batch) -> Tensor:
        """The loss of Eq. 3-5."""
        features = self.network.features(batch.images)
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            muted = self._muted(features, batch.labels)
        return F.cross_entropy(self.network.classify(features.masked_fill(muted, 0)), batch.labels)

    def _muted(self, features: Tensor, labels: Tensor) -> Tensor:
        def true_probability(features: Tensor) -> Tensor:
            return self.network.classify(features).softmax(dim=1).gather(1, labels[:, None])[:, 0]

        gradients = self.network.classifier.weight[labels]  # Eq. 1, for a linear classifier
        strongest = top_share(gradients, self.params["rsc_feature_share"])
        fall = true_probability(features) - true_probability(features.masked_fill(strongest, 0))
        return strongest & top_share(fall, self.params["rsc_batch_share"])[:, None]
