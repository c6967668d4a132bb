"""CrossGrad (Shankar et al., 2018), in Dassl's form, which gave the published rows.

A label network `F` and a domain network `D` each also train on images that were moved along the
gradient of the other's loss, taken at the normalised pixels and clipped to ±0.1.

    loss of F = (1-α)·CE(F(x), y) + α·CE(F(x + ε·∇ₓ CE(D(x), d)), y)
    loss of D = (1-α)·CE(D(x), d) + α·CE(D(x + ε·∇ₓ CE(F(x), y)), d)

The losses are batch means, so a larger batch moves its images less. Against Dassl:

- Each network sees the unmoved images once, not twice, so BatchNorm's running statistics and
  dropout's draws differ.
- One ε and one α serve both networks. Dassl has two of each, with equal defaults, and no ranges:
  the searched ones are raydg's.
- Without pretrained weights, `D`'s backbone starts as a copy of `F`'s, not from a draw of its own.
"""

from typing import cast

import torch.nn.functional as F
from torch import Tensor

from raydg.methods import Batch, Declaration, Optimizers, Param, Range
from raydg.methods.parts.domain_network import WithDomainNetwork
from raydg.models.network import Normalise

_CLIP = 0.1


def moved(images: Tensor, gradient: Tensor, normalise: Normalise, step: float) -> Tensor:
    """A step in the normalised pixels, given the gradient at the images in [0, 1]."""
    std = normalise.std.flip(1) if normalise.bgr else normalise.std
    # A pixel whose gradient overflowed in float16 is not moved.
    return images + step * std * (std * gradient.nan_to_num(0, 0, 0)).clamp(-_CLIP, _CLIP)


class CrossGrad(WithDomainNetwork):
    """CrossGrad trains two networks, of which only the label network predicts."""

    declares = Declaration(
        {
            "crossgrad_step": Param(
                1.0, low=0, search=Range(low=0.1, high=10.0, log=True), meaning="ε"
            ),
            "crossgrad_share": Param(
                0.5, low=0, high=1, search=Range(low=0.1, high=0.9), meaning="α"
            ),
        },
        min_sources=2,
        cannot_freeze="it moves the pixels of its images along a gradient",
        family="augmentation",
        reference="Shankar et al., 2018, Generalizing Across Domains via Cross-Gradient Training",
        checked="Same updates as Dassl's code",
    )

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        step, share = self.params["crossgrad_step"], self.params["crossgrad_share"]
        images = batch.images.detach().requires_grad_()
        with optimizers.autocast():
            label_loss = F.cross_entropy(self.network(images), batch.labels)
            domain_loss = F.cross_entropy(self.domain_network(images), batch.domains)
        normalise = cast(Normalise, self.network.normalise)
        across_labels, across_domains = (
            moved(batch.images, optimizers.gradients(loss, [images])[0], normalise, step)
            for loss in (label_loss, domain_loss)
        )
        with optimizers.autocast():
            harder = F.cross_entropy(self.domain_network(across_labels), batch.domains)
        optimizers.step(domain_loss.lerp(harder, share), "domain")
        with optimizers.autocast():
            harder = F.cross_entropy(self.network(across_domains), batch.labels)
        loss = label_loss.lerp(harder, share)
        optimizers.step(loss)
        return loss
