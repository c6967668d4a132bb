"""SAND-mask: a weight moves only as far as the sources' gradients agree on it.

    mask = max(0, tanh(k · (|mean of the gradients' signs| - τ) / their variance))
    gradient = mask · their mean / the mask's mean over that tensor

Each source passes through the network on its own. Against DomainBed, which has the authors' code:

- τ is 0.5 by default, the middle of its range. Their 1 masks every gradient, so nothing trains.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Range
from raydg.spec.methods import under_general


def masked_mean(
    gradients: Tensor, threshold: float, sharpness: float, rescale: bool = True
) -> Tensor:
    """Combine one tensor's gradients, [sources, ...]. A gradient that overflowed stays so."""
    mean = gradients.mean(dim=0)
    variance = (gradients - mean).square().sum(dim=0) / (len(gradients) - 1)
    margin = gradients.sign().mean(dim=0).abs() - threshold
    mask = (sharpness * margin / variance).tanh().nan_to_num(0).clamp_min(0)
    return mask * mean / (mask.mean() + 1e-10) if rescale else mask * mean


class SANDMask(Method):
    """The optimiser gets the masked gradient."""

    declares = Declaration(
        {
            "sand_threshold": Param(
                0.5, low=0, high=1, search=Range(low=0.0, high=1.0), meaning="τ"
            ),
            "sand_sharpness": Param(
                10.0, low=0, open_low=True, search=Range(low=0.001, high=1e5, log=True), meaning="k"
            ),
            "sand_rescale": Param(True, meaning="Whether to divide by the mask's mean"),
        },
        # Adam undoes the division by the mask's mean, but SGD takes such long steps that ReLUs die.
        by_recipe=under_general(sand_rescale=False),
        min_sources=2,
        balanced_batches=True,
        family="gradient agreement",
        reference="Shahtalebi et al., 2021, SAND-mask: An Enhanced Gradient Masking Strategy",
        checked="Same updates as DomainBed's code",
    )

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        sources = len(self.config.sources)
        weights = [p for p in self.network.parameters() if p.requires_grad]

        def risk(images: Tensor, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
            with optimizers.autocast():
                loss = F.cross_entropy(self.network(images), labels)
            return loss.detach(), optimizers.gradients(loss, weights)

        risks = map(risk, batch.images.chunk(sources), batch.labels.chunk(sources))
        losses, gradients = zip(*risks, strict=True)
        settings = [self.params[f"sand_{name}"] for name in ("threshold", "sharpness", "rescale")]
        masked = (masked_mean(torch.stack(g), *settings) for g in zip(*gradients, strict=True))
        optimizers.step_along(weights, masked)
        return torch.stack(losses).mean()
