"""V-REx in DomainBed's form: the sources' risks should be equal.

    loss = mean of the sources' CE + w · their variance

`w` is 1 in the warm-up, after which the optimiser starts afresh. Against DomainBed:

- The warm-up is a share of the run. Of 5,001 steps the default is 501; there it is 500.
- Under SGD, which DomainBed lacks, the rate is then divided by a `w` above 1, or it would diverge.
"""

from torch import Tensor

from raydg.methods import Batch, Declaration, Param, Range
from raydg.methods.parts.penalties import RisingPenalty, source_risks
from raydg.spec.methods import under_general


class VREx(RisingPenalty):
    """V-REx penalises the variance of the risks, which divides by the number of sources."""

    weight_param, warmup_param = "vrex_weight", "vrex_warmup"
    declares = Declaration(
        {
            "vrex_weight": Param(
                10.0, low=0, search=Range(low=0.1, high=1e5, log=True), meaning="w"
            ),
            "vrex_warmup": Param(
                0.1,
                low=0,
                search=Range(low=0.0002, high=2.0, log=True),
                meaning="Its share of the run; from 1 up it never ends",
            ),
        },
        # Guessing makes the risks equal, and a stronger penalty holds a network near that.
        by_recipe=under_general(vrex_weight=1.0),
        min_sources=2,
        balanced_batches=True,
        family="robust risk",
        reference="Krueger et al., 2021, Out-of-Distribution Generalization via Risk Extrapolation",
        checked="Same updates as DomainBed's code",
    )

    def loss(self, batch: Batch) -> Tensor:
        risks = source_risks(self.network(batch.images), batch.labels, len(self.config.sources))
        return risks.mean() + self.weight * risks.var(correction=0)
