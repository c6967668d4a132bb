"""Another light or stain."""

import torch
from torch import Tensor

from raydg.data.feed.augment import recolour
from raydg.style.views import ViewKind


class Colour(ViewKind):
    """Brightness and contrast ± 40%, saturation ± 60% and hue ± a quarter turn; a fifth is grey."""

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        brightness, contrast, saturation, hue = (2 * draws[:, :4] - 1).unbind(dim=1)
        factors = [1 + 0.4 * brightness, 1 + 0.4 * contrast, 1 + 0.6 * saturation]
        grey = (draws[:, 4] < 0.2).to(draws.dtype)
        return recolour(images, torch.stack([*factors, 0.25 * hue, grey], dim=1))
