"""Deep CORAL (Sun and Saenko, 2016) between the sources, in DomainBed's form.

The penalty is, for each pair of sources, the mean squared gap of their feature means plus that of
their feature covariances, averaged over the pairs. The original aligns one source with unlabelled
target images; here the target takes no part.

DomainBed passes each source through the network on its own. raydg makes one pass, which is the
same under the `domainbed` recipe. In a pooled batch, a source with fewer than two images is left
out of the penalty.
"""

from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Param, Range


def coral_penalty(features: Tensor, domains: Tensor, sources: int) -> Tensor:
    """The squared gaps of feature means and covariances, averaged over pairs of domains.

    A domain with fewer than two images in the batch takes no part.
    """
    moments = []
    for source in range(sources):
        # Unlike indexing, a mask does not make the CPU wait for the GPU.
        member = (domains == source).to(features.dtype)[:, None]
        n = member.sum()
        mean = (features * member).sum(dim=0) / n.clamp_min(1)
        centred = (features - mean) * member
        moments.append((n > 1, mean, centred.T @ centred / (n - 1).clamp_min(1)))
    total, pairs = features.new_zeros(()), features.new_zeros(())
    for (has_a, mean_a, cov_a), (has_b, mean_b, cov_b) in combinations(moments, 2):
        total = total + (has_a & has_b) * (F.mse_loss(mean_a, mean_b) + F.mse_loss(cov_a, cov_b))
        pairs = pairs + (has_a & has_b)
    return total / pairs.clamp_min(1)


class CORAL(Method):
    """Cross-entropy plus the penalty."""

    declares = Declaration(
        {
            "coral_weight": Param(
                1.0, low=0, search=Range(low=0.1, high=10.0, log=True), meaning="Of the penalty"
            )
        },
        min_sources=2,
        family="feature alignment",
        reference="Sun and Saenko, 2016, Deep CORAL",
        checked="Against its equations",
    )

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.images)
        with torch.autocast(features.device.type, enabled=False):
            penalty = coral_penalty(features, batch.domains, len(self.config.sources))
        supervised = F.cross_entropy(self.network.classify(features), batch.labels)
        return supervised + self.params["coral_weight"] * penalty
