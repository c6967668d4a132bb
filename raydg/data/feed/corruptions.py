"""The corruptions of shifted validation: fixed, seeded, and unrelated to any method's views.

Changing anything here changes what `val_shifted` means, so it needs a new SHIFT_VERSION.

The images of a source take five in turn: two colours, low contrast, blur, noise and a colour
overlay. They were devised on digits.
"""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from raydg.data.feed.augment import luminance

SHIFT_VERSION = 1


def _two_colours(images: Tensor, generator: Generator) -> Tensor:
    """Dark and light become two random colours, half the range apart in every channel."""
    dark = torch.rand(len(images), 3, 1, 1, generator=generator)
    return dark.lerp((dark + 0.5) % 1, luminance(images))


def _low_contrast(images: Tensor, generator: Generator) -> Tensor:
    """20% to 40% of the contrast remains."""
    factor = 0.2 + 0.2 * torch.rand(len(images), 1, 1, 1, generator=generator)
    return images.mean((1, 2, 3), keepdim=True).lerp(images, factor)


def _blur(images: Tensor, generator: Generator) -> Tensor:
    """Blur with a Gaussian whose deviation is 1/32 of the side."""
    positions = torch.arange(images.shape[-1])
    distances = (positions[:, None] - positions) / (images.shape[-1] / 32)
    weights = (-(distances**2) / 2).softmax(dim=1)
    return weights @ images @ weights.T


def _noise(images: Tensor, generator: Generator) -> Tensor:
    """Add Gaussian noise with a deviation of 0.12."""
    return images + 0.12 * torch.randn(images.shape, generator=generator)


def _colour_overlay(images: Tensor, generator: Generator) -> Tensor:
    """Blend each image evenly with a smooth random colour field."""
    coarse = torch.rand(len(images), 3, 4, 4, generator=generator)
    return images.lerp(F.interpolate(coarse, images.shape[-2:], mode="bicubic"), 0.5)


CORRUPTIONS = [_two_colours, _low_contrast, _blur, _noise, _colour_overlay]


def corrupt(images: Tensor, first: int, generator: Generator) -> Tensor:
    """Images take the corruptions in turn; `first` is the position of the first in its domain."""
    corrupted = torch.empty_like(images)
    for turn in range(min(len(CORRUPTIONS), len(images))):
        corruption = CORRUPTIONS[(first + turn) % len(CORRUPTIONS)]
        every_fifth = slice(turn, None, len(CORRUPTIONS))
        corrupted[every_fifth] = corruption(images[every_fifth], generator)
    return corrupted
