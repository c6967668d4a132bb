"""Fishr: the classifier's gradients should vary alike in every source.

    v = the variance, over a source's images, of their gradients by the classifier's weights
    v̄ ← m·v̄ + v        from 0; no gradient flows through the old v̄
    loss = CE + w · mean over sources and weights of (v̄ - the sources' mean v̄)²

`w` is 0 in the warm-up, after which the optimiser starts afresh. Against DomainBed, which has the
authors' code:

- The warm-up is a share of the run. Of 5,001 steps the default is 1,501; there it is 1,500.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Param, Range, Setup
from raydg.methods.parts.penalties import LatePenalty, logit_gradients
from raydg.spec.methods import under_general


def gradient_variances(features: Tensor, logits: Tensor, labels: Tensor, sources: int) -> Tensor:
    """The variance of the classifier's gradients, as [sources, classes, width + 1] with bias last.

    An image's gradient is an outer product, so two matrix products give both of its moments.
    """
    errors = logit_gradients(logits, labels).unflatten(0, (sources, -1)).mT
    inputs = F.pad(features, (0, 1), value=1).unflatten(0, (sources, -1))
    each = inputs.shape[1]
    return errors.square() @ inputs.square() / each - (errors @ inputs / each).square()


class Fishr(LatePenalty):
    """Fishr updates its running variances during the warm-up too."""

    variances: Tensor
    warmup_param = "fishr_warmup"
    declares = Declaration(
        {
            "fishr_weight": Param(
                1000.0, low=0, search=Range(low=10.0, high=1e4, log=True), meaning="w"
            ),
            "fishr_warmup": Param(
                0.3, low=0, high=1, search=Range(low=0.0, high=1.0), meaning="Its share of the run"
            ),
            "fishr_momentum": Param(
                0.95, low=0, high=1, open_high=True, search=Range(low=0.9, high=0.99), meaning="m"
            ),
        },
        # The published weight diverges under SGD, and stops the learning under Adam.
        by_recipe=under_general(fishr_weight=1.0),
        min_sources=2,
        balanced_batches=True,
        family="gradient agreement",
        reference="Rame et al., 2022, Fishr: Invariant Gradient Variances",
        checked="Same updates as DomainBed's code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.register_buffer("variances", torch.zeros(()), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.images)
        logits = self.network.classify(features)
        with torch.autocast(logits.device.type, enabled=False):
            latest = gradient_variances(features, logits, batch.labels, len(self.config.sources))
        running = self.params["fishr_momentum"] * self.variances + latest
        self.variances = running.detach()
        loss = F.cross_entropy(logits, batch.labels)
        if not self.warmed_up:
            return loss
        return loss + self.params["fishr_weight"] * (running - running.mean(dim=0)).square().mean()
