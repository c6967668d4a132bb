"""Mixup between sources, in DomainBed's form.

Each step puts the sources in a random ring, and blends each one's images with the next one's.

    loss = λ·CE(λ·x + (1-λ)·x', y) + (1-λ)·CE(λ·x + (1-λ)·x', y'),    λ ~ Beta(α, α) for each pair

- DomainBed passes each pair through the network on its own. raydg makes one pass, which is the
  same unless BatchNorm trains.
- DomainBed's published tables predate its search of α, and drew only 0.1 beside the default.
- On a frozen backbone it blends features, not pixels.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.images import to_device
from raydg.hashing import seed_of
from raydg.methods import Batch, Declaration, Method, Param, Range, Setup


def ring_partners(ring: Tensor, n: int) -> Tensor:
    """For each image of a balanced batch, the one at its place in the ring's next source."""
    following = ring.roll(-1)[ring.argsort()]
    return torch.arange(n).view(len(ring), -1)[following].flatten()


class Mixup(Method):
    """Cross-entropy on blends."""

    declares = Declaration(
        {
            "mixup_alpha": Param(
                0.2, low=0, open_low=True, search=Range(low=0.1, high=10.0, log=True), meaning="α"
            )
        },
        min_sources=2,
        balanced_batches=True,
        family="augmentation",
        reference="Yan et al., 2020, Improve Unsupervised Domain Adaptation with Mixup Training",
        checked="Same updates as DomainBed's code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.rng = np.random.default_rng(seed_of("mixup", self.config.seed))

    def loss(self, batch: Batch) -> Tensor:
        images, sources, alpha = batch.images, len(self.config.sources), self.params["mixup_alpha"]
        ring = torch.randperm(sources, generator=self.generator)
        partners = to_device(ring_partners(ring, len(images)), images.device)
        by_source = torch.from_numpy(self.rng.beta(alpha, alpha, sources)).to(images.dtype)
        lam = to_device(by_source, images.device)[batch.domains]
        logits = self.network(
            images[partners].lerp(images, lam.view(-1, *[1] * (images.dim() - 1)))
        )
        own = F.cross_entropy(logits, batch.labels, reduction="none")
        other = F.cross_entropy(logits, batch.labels[partners], reduction="none")
        return (lam * own + (1 - lam) * other).mean()
