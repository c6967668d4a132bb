"""Another magnification and framing."""

import math

import torch
from torch import Tensor

from raydg.data.feed.augment import crop
from raydg.style.views import ViewKind

_LEAST_AREA = 0.15


class Crop(ViewKind):
    """A random box of 15% to 100% of the area, flipped half of the time."""

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        area = _LEAST_AREA + (1 - _LEAST_AREA) * draws[:, 0]
        ratio = ((2 * draws[:, 1] - 1) * math.log(4 / 3)).exp()
        width, height = (area * ratio).sqrt().clamp_max(1), (area / ratio).sqrt().clamp_max(1)
        x, y = (2 * draws[:, 2] - 1) * (1 - width), (2 * draws[:, 3] - 1) * (1 - height)
        return crop(images, torch.stack([width.where(draws[:, 4] < 0.5, -width), height, x, y], 1))
