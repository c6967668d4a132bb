"""MLDG to first order, in DomainBed's form: a step on one source must also help another.

Each step draws some sources to test on, and pairs each of the others with one of them.

    gradient = Σ over pairs of [∇CE(train; θ) + β·∇CE(test; θ')] / sources        Eq. 3
    θ' = θ after a new optimiser's first step on CE(train; θ)

Each source passes through the network on its own. Against DomainBed:

- At least one source is left to train on. With two sources and its default, DomainBed has none.
- The trial step is of the recipe's optimiser, at its present rate. DomainBed has only Adam.
- BatchNorm, where it trains, updates its statistics. DomainBed's stay as they began.
- DomainBed's published tables predate its test sources: each source was paired with the next.
"""

from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Range


def meta_pairs(order: list[int], test_sources: int) -> list[tuple[int, int]]:
    """Pairs of a meta-train and a meta-test source. The last sources of `order` test in turn."""
    split = max(len(order) - test_sources, 1)
    return list(zip(order[:split], cycle(order[split:])))


class MLDG(Method):
    """No gradient flows through the trial step."""

    declares = Declaration(
        {
            "mldg_beta": Param(1.0, low=0, search=Range(low=0.1, high=10.0, log=True), meaning="β"),
            "mldg_test_sources": Param(2, low=1, search=[1, 2], meaning="Drawn at each step"),
        },
        min_sources=2,
        balanced_batches=True,
        family="gradient agreement",
        reference="Li et al., 2018, Learning to Generalize",
        checked="Same updates as DomainBed's code",
    )

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        sources = len(self.config.sources)
        images, labels = batch.images.chunk(sources), batch.labels.chunk(sources)
        weights = {name: p for name, p in self.network.named_parameters() if p.requires_grad}

        def risk(source: int, at: dict[str, Tensor], share: float) -> tuple[Tensor, list[Tensor]]:
            with optimizers.autocast():
                logits = functional_call(self.network, at, images[source])
                loss = share * F.cross_entropy(logits, labels[source])
            return loss.detach(), optimizers.gradients(loss, at.values())

        order = torch.randperm(sources, generator=self.generator).tolist()
        losses, total = [], [torch.zeros_like(weight) for weight in weights.values()]
        for train, test in meta_pairs(order, self.params["mldg_test_sources"]):
            train_loss, first = risk(train, dict(weights), 1.0)
            trial = optimizers.trial_step(weights.values(), first)
            stepped = dict(zip(weights, trial, strict=True))
            test_loss, second = risk(test, stepped, self.params["mldg_beta"])
            for gradients in (first, second):
                torch._foreach_add_(total, gradients, alpha=1 / sources)
            losses.append(train_loss + test_loss)
        optimizers.step_along(weights.values(), total)
        return torch.stack(losses).sum() / sources
