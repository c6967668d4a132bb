"""IRMv1 in DomainBed's form: no source should gain from rescaling the logits.

    loss = CE + w · mean over sources of ∂CE(s·logits)/∂s on its even images × the same on its odd

`w` is 1 in the warm-up, after which the optimiser starts afresh. Against DomainBed:

- The warm-up is a share of the run. Of 5,001 steps the default is 501; there it is 500.
- Under SGD, which DomainBed lacks, the rate is then divided by a `w` above 1, or it would diverge.
"""

import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Param, Range
from raydg.methods.parts.penalties import RisingPenalty, logit_gradients
from raydg.spec.methods import under_general


def irm_penalty(logits: Tensor, labels: Tensor, sources: int) -> Tensor:
    """The product of two halves' slopes at s = 1, an unbiased estimate of the squared slope."""
    slopes = (logit_gradients(logits, labels) * logits).sum(dim=1).view(sources, -1)
    return (slopes[:, 0::2].mean(dim=1) * slopes[:, 1::2].mean(dim=1)).mean()


class IRM(RisingPenalty):
    """The slopes in IRM's penalty have a closed form, so one backward pass is enough."""

    weight_param, warmup_param = "irm_weight", "irm_warmup"
    declares = Declaration(
        {
            "irm_weight": Param(
                100.0, low=0, search=Range(low=0.1, high=1e5, log=True), meaning="w"
            ),
            "irm_warmup": Param(
                0.1,
                low=0,
                search=Range(low=0.0002, high=2.0, log=True),
                meaning="Its share of the run; from 1 up it never ends",
            ),
        },
        # Logits of zero have no penalty, and the published weight drives a network there.
        by_recipe=under_general(irm_weight=0.3),
        min_sources=2,
        balanced_batches=True,
        family="robust risk",
        reference="Arjovsky et al., 2019, Invariant Risk Minimization",
        checked="Same updates as DomainBed's code",
    )

    def loss(self, batch: Batch) -> Tensor:
        logits = self.network(batch.images)
        penalty = irm_penalty(logits, batch.labels, len(self.config.sources))
        return F.cross_entropy(logits, batch.labels) + self.weight * penalty
