"""Another focus."""

import torch
from torch import Tensor

from raydg.style.views import ViewKind

_SHARP = 0.1  # At this deviation, in pixels, a neighbour has no weight.


class Blur(ViewKind):
    """A Gaussian blur, whose deviation is up to 1/56 of the side."""

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        side = images.shape[-1]
        deviations = (draws[:, 0] * side / 56).clamp_min(_SHARP)[:, None, None, None]
        positions = torch.arange(side, device=images.device)
        distances = (positions[:, None] - positions) / deviations
        # The cap keeps the weights above the denormal numbers, on which a CPU is very slow.
        weights = (-distances.square().clamp_max(60) / 2).softmax(dim=3)
        return weights @ images @ weights.transpose(2, 3)
