"""GroupDRO with the sources as groups: a source weighs more the more loss it has had.

    q ← q·exp(η·CE of each source), scaled to sum to 1;    loss = Σ q·CE        Algorithm 1

DomainBed passes each source through the network on its own. raydg makes one pass, which is the
same unless BatchNorm trains.
"""

import torch
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Param, Range, Setup
from raydg.methods.parts.penalties import source_risks


class GroupDRO(Method):
    """GroupDRO keeps the logarithm of its weights q, which cannot overflow."""

    log_q: Tensor
    declares = Declaration(
        {
            "groupdro_eta": Param(
                0.01, low=0, search=Range(low=0.001, high=0.1, log=True), meaning="η"
            )
        },
        min_sources=2,
        balanced_batches=True,
        family="robust risk",
        reference="Sagawa et al., 2020, Distributionally Robust Neural Networks for Group Shifts",
        checked="Same updates as DomainBed's code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.register_buffer("log_q", torch.zeros(len(self.config.sources)), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        risks = source_risks(self.network(batch.images), batch.labels, len(self.config.sources))
        self.log_q = (self.log_q + self.params["groupdro_eta"] * risks.detach()).log_softmax(dim=0)
        return (self.log_q.exp() * risks).sum()
