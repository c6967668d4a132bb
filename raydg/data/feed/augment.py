"""Augmentation of a whole batch on its device, with random parameters per image.

Two things differ from torchvision's transforms, which the papers' code uses. Crops come from the
resized image, and colour jitter has a fixed order: brightness, contrast, saturation and hue.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.images import to_device


@dataclass(frozen=True)
class Policy:
    """A named augmentation: its crop, and the chance of each other change."""

    crop: str | None = None
    flip: float = 0.0
    jitter: float = 0.0
    jitter_strength: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The largest change of brightness, contrast, saturation and hue."""
    grey: float = 0.0


POLICIES = {
    "none": Policy(),
    "translate": Policy("translate"),
    "flip": Policy("translate", 0.5),
    "standard": Policy("translate", 0.5, 0.8, (0.4, 0.4, 0.4, 0.1), 0.2),
    "domainbed": Policy("resized", 0.5, 1.0, (0.3, 0.3, 0.3, 0.3), 0.1),
}


@dataclass(frozen=True)
class Augmentation:
    """The parameters drawn for n images."""

    boxes: Tensor | None
    """[n, 4]: the crop's width and height as fractions, and its centre in [-1, 1]."""
    colours: Tensor | None
    """[n, 5]: brightness, contrast and saturation factors, hue shift, and 1 for grey."""

    def __call__(self, images: Tensor) -> Tensor:
        """Augment images of shape [m·n, 3, h, w]. Image i gets the parameters at i mod n."""
        if self.boxes is not None:
            images = crop(images, self.boxes.repeat(len(images) // len(self.boxes), 1))
        if self.colours is not None:
            images = recolour(images, self.colours.repeat(len(images) // len(self.colours), 1))
        return images


def draw_augmentation(
    policy: Policy, n: int, size: int, generator: torch.Generator, device: torch.device
) -> Augmentation:
    boxes = colours = None
    if policy.crop:
        draw_boxes = _translations if policy.crop == "translate" else _resized_crops
        boxes = draw_boxes(n, size, generator)
        boxes[:, 0] *= torch.where(torch.rand(n, generator=generator) < policy.flip, -1, 1)
        boxes = to_device(boxes, device)
    if policy.jitter:
        draws = torch.rand(n, 6, generator=generator)
        change = (2 * draws[:, :4] - 1) * torch.tensor(policy.jitter_strength)
        change *= draws[:, 4:5] < policy.jitter
        colours = torch.cat([1 + change[:, :3], change[:, 3:], draws[:, 5:] < policy.grey], dim=1)
        colours = to_device(colours, device)
    return Augmentation(boxes, colours)


def _translations(n: int, size: int, generator: torch.Generator) -> Tensor:
    """Half of the images are enlarged by 1.125 and cropped back at a whole-pixel offset."""
    enlarged = round(size * 1.125)
    offsets = torch.randint(enlarged - size + 1, (n, 2), generator=generator)
    boxes = torch.cat([torch.full((n, 2), size / enlarged), (2 * offsets + size) / enlarged - 1], 1)
    moved = torch.rand(n, 1, generator=generator) < 0.5
    return torch.where(moved, boxes, torch.tensor([1.0, 1.0, 0.0, 0.0]))


def _resized_crops(n: int, size: int, generator: torch.Generator) -> Tensor:
    """Like RandomResizedCrop, take the first of ten tries that fits: 70% to 100% of the area."""
    area = 0.7 + 0.3 * torch.rand(n, 10, generator=generator)
    ratio = ((2 * torch.rand(n, 10, generator=generator) - 1) * math.log(4 / 3)).exp()
    tries = torch.stack([area * ratio, area / ratio], dim=2).sqrt()
    tries = torch.cat([tries, torch.ones(n, 1, 2)], dim=1)
    sides = tries[torch.arange(n), (tries <= 1).all(2).byte().argmax(1)]
    centres = (2 * torch.rand(n, 2, generator=generator) - 1) * (1 - sides)
    return torch.cat([sides, centres], dim=1)


def crop(images: Tensor, boxes: Tensor) -> Tensor:
    """Resample each box to the full size. A negative width flips."""
    size = images.shape[-1]
    centres = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    x = boxes[:, 0, None, None] * centres[None, None, :] + boxes[:, 2, None, None]
    y = boxes[:, 1, None, None] * centres[None, :, None] + boxes[:, 3, None, None]
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def recolour(images: Tensor, colours: Tensor) -> Tensor:
    brightness, contrast, saturation, hue, grey = colours.T[:, :, None, None, None]
    images = (images * brightness).clamp_(0, 1)
    images = luminance(images).mean((2, 3), keepdim=True).lerp(images, contrast).clamp_(0, 1)
    images = luminance(images).lerp(images, saturation).clamp_(0, 1)
    images = _turn_hue(images, hue)
    return images.lerp(luminance(images), grey)


def luminance(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    not_red = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, not_red) / chroma.clamp_min(1e-12) + 6 * turns
    sector = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1)
    sector -= 6 * (sector / 6).floor()
    return value - chroma * torch.minimum(sector, 4 - sector).clamp_(0, 1)
