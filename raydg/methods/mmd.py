"""The maximum mean discrepancy between the sources' features, in DomainBed's form.

    loss = CE + w · mean over pairs of sources of [mean k(a, a) + mean k(b, b) - 2·mean k(a, b)]
    k(x, y) = Σ exp(-γ·‖x - y‖²) over γ = 0.001, 0.01, …, 1000

The `biased` estimator, DomainBed's, counts each image against itself. With n images of a source
that adds up to 14/n even if the sources are alike, which only features that collapse can lower.
The `unbiased` one leaves those pairs out.

The paper's MMD-AAE also has an adversarial autoencoder, which DomainBed leaves out. DomainBed
passes each source through the network on its own. raydg makes one pass, which is the same unless
BatchNorm trains.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Param, Range
from raydg.spec.methods import under_general


def gaussian_kernel(features: Tensor) -> Tensor:
    """The kernel k of every pair of images, as [n, n]."""
    products = features @ features.T
    norms = products.diagonal()  # These make an image's distance from itself exactly zero.
    distances = (norms[:, None] + norms - 2 * products).clamp_min(0)
    return torch.stack([(-(10.0**power) * distances).exp() for power in range(-3, 4)]).sum(dim=0)


def mmd_penalty(features: Tensor, sources: int, unbiased: bool = False) -> Tensor:
    """The squared discrepancy, averaged over the pairs of sources of a balanced batch."""
    kernel = gaussian_kernel(features)
    counted = torch.ones_like(kernel)
    if unbiased:
        counted.diagonal().zero_()
    blocks = (sources, len(features) // sources) * 2
    means = (kernel * counted).view(blocks).sum(dim=(1, 3)) / counted.view(blocks).sum(dim=(1, 3))
    within = means.diagonal()
    return (within[:, None] + within - 2 * means).sum() / (sources * (sources - 1))


class MMD(Method):
    """Cross-entropy plus the penalty."""

    declares = Declaration(
        {
            "mmd_weight": Param(
                1.0, low=0, search=Range(low=0.1, high=10.0, log=True), meaning="w"
            ),
            "mmd_estimator": Param(
                "biased",
                choices=("biased", "unbiased"),
                meaning="Whether the means of k count an image against itself",
            ),
        },
        # Constant features have no penalty, and the published setting drives a network there.
        by_recipe=under_general(mmd_weight=0.3, mmd_estimator="unbiased"),
        min_sources=2,
        balanced_batches=True,
        family="feature alignment",
        reference="Li et al., 2018, Domain Generalization with Adversarial Feature Learning",
        checked="Same updates as DomainBed's code",
    )

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.images)
        unbiased = self.params["mmd_estimator"] == "unbiased"
        with torch.autocast(features.device.type, enabled=False):
            penalty = mmd_penalty(features, len(self.config.sources), unbiased)
        supervised = F.cross_entropy(self.network.classify(features), batch.labels)
        return supervised + self.params["mmd_weight"] * penalty
