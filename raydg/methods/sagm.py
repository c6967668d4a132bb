"""Sharpness-aware gradient matching (Wang et al., 2023).

With `g` the gradient of the cross-entropy `L` at the weights `θ`, a step descends

    ½·[L(θ) + L(θ + (ρ/‖g‖ - α)·g)]

with `g` held constant. The ½ is the authors' code's. BatchNorm's running statistics follow the
first pass alone. Against that code:

- ρ is a parameter. The code fixes it at 0.05, whatever its settings say.
- α is searched over the two values of their reported runs.
- Training follows the spec's recipe. Their runs have dropout 0.5 and rates of 1e-5 to 3e-5.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from raydg.methods import Batch, Declaration, Method, Optimizers, Param


def perturbation(gradients: Sequence[Tensor], rho: float, alpha: float) -> list[Tensor]:
    """The step that goes uphill by the distance ρ, and back down by a gradient step of rate α."""
    scale = rho / (torch.nn.utils.get_total_norm(gradients) + 1e-12) - alpha
    return [scale * gradient for gradient in gradients]


class SAGM(Method):
    """SAGM takes two forward and backward passes for each update."""

    declares = Declaration(
        {
            "sagm_rho": Param(0.05, low=0, meaning="ρ, the radius of the perturbation"),
            "sagm_alpha": Param(
                0.001, low=0, search=[0.0005, 0.001], meaning="α, of gradient matching"
            ),
        },
        family="flat minima",
        reference="Wang et al., 2023, Sharpness-Aware Gradient Matching for Domain Generalization",
        checked="Same updates as the authors' code",
    )

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        weights = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        loss, gradients = self._first_pass(batch, optimizers, list(weights.values()))
        moves = perturbation(gradients, self.params["sagm_rho"], self.params["sagm_alpha"])
        moved = {name: p + move for (name, p), move in zip(weights.items(), moves, strict=True)}
        copies = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        with optimizers.autocast():
            logits = functional_call(self.network, moved | copies, batch.images)
        second = optimizers.gradients(F.cross_entropy(logits, batch.labels), moved.values())
        optimizers.step_along(weights.values(), torch._foreach_lerp(gradients, second, 0.5))
        return loss

    def _first_pass(
        self, batch: Batch, optimizers: Optimizers, weights: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the loss and its gradients. The activations of this pass are freed on return."""
        with optimizers.autocast():
            loss = F.cross_entropy(self.network(batch.images), batch.labels)
        return loss.detach(), optimizers.gradients(loss, weights)
