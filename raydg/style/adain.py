"""The AdaIN model (Nguyen et al., Eq. 10-14).

The encoder is frozen. The decoder's loss is the squared error between E(x̃) and E(x), plus twice
the squared errors of the channels' means and deviations against the style's, at each stage of the
encoder. `vgg19` ends at relu4_1, `resnet18` after its first block, and `tiny` is a Haar transform
of 2 × 2 patches. The last two add the pixel error of D(E(x)), without which they lose the object.
Under `data.split: domainbed` a decoder trains on the split of seed 0, so it has seen, without
labels, source images that other seeds validate on.
"""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor, nn

from raydg.data.feed.images import laid_out
from raydg.spec.pretraining import refuse_if_seen
from raydg.style.networks import ARCHITECTURES

STYLE_WEIGHT = 2.0
_EPSILON = 1e-5


class Provenance(BaseModel, frozen=True):
    """Which encoder a decoder belongs to, and which domains it has seen."""

    encoder: str
    """This is a key of ARCHITECTURES."""
    trained_on: list[str] = []

    def refuse_if_seen(self, domain: str, sources: Collection[str] = ()) -> None:
        refuse_if_seen("The decoder", self.trained_on, [domain], sources)


def channel_statistics(features: Tensor) -> Tensor:
    """Return each channel's mean and unbiased standard deviation, as [n, 2, channels]."""
    features = features.float() if features.element_size() < 4 else features
    mean = features.mean(dim=(2, 3), keepdim=True)
    # torch.var is several times slower on channels-last tensors.
    variance = (features - mean).square().sum(dim=(2, 3)) / max(1, features[0, 0].numel() - 1)
    return torch.stack([mean.flatten(1), (variance + _EPSILON).sqrt()], dim=1)


def restyle(features: Tensor, own: Tensor, style: Tensor, alpha: float) -> Tensor:
    """Eq. 10 and 13, α·AdaIN(z, z') + (1-α)·z, as one scale and shift per channel."""
    ratio = style[:, 1] / own[:, 1]
    scale = alpha * ratio + (1 - alpha)
    shift = alpha * (style[:, 0] - own[:, 0] * ratio)
    return torch.addcmul(shift[:, :, None, None], features, scale[:, :, None, None])


def resize(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    return F.interpolate(images, (size, size), mode="bilinear", antialias=size < images.shape[-1])


class AdaIN(nn.Module):
    """An encoder and a decoder. They stylise images at the side `size`, or else at their own."""

    def __init__(self, provenance: Provenance, size: int | None = None) -> None:
        super().__init__()
        self.provenance, self.size = provenance, size
        self.architecture = ARCHITECTURES[provenance.encoder]
        self.encoder = self.architecture.encoder().requires_grad_(False)
        self.decoder = self.architecture.decoder()

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(self._enlarged(images))

    def views(self, content: Tensor, styles: Tensor, alpha: float) -> Tensor:
        """Return [k, n, 3, h, w], given the `channel_statistics` of k styles each, [k, n, 2, c]."""
        features = self.encode(content)
        own = channel_statistics(features)
        decoded = (self.decoder(restyle(features, own, style, alpha)) for style in styles)
        return torch.stack([resize(view.to(content.dtype), content.shape[-1]) for view in decoded])

    def loss(self, content: Tensor, style: Tensor) -> Tensor:
        """The decoder's loss. As in the authors' code, the content target is E(x)."""
        content, side = self._enlarged(content), self.size or content.shape[-1]
        features = self.encoder(content)
        wanted = [channel_statistics(stage) for stage in self._stages(self._enlarged(style))]
        restyled = restyle(features, channel_statistics(features), wanted[-1], alpha=1.0)
        stages = self._stages(resize(self.decoder(restyled), side))
        loss = F.mse_loss(stages[-1], features)
        for stage, statistics in zip(stages, wanted, strict=True):
            # The error of the means plus that of the deviations is twice their joint mean.
            loss = loss + STYLE_WEIGHT * 2 * F.mse_loss(channel_statistics(stage), statistics)
        if weight := self.architecture.pixel_weight:
            loss = loss + weight * F.mse_loss(resize(self.decoder(features), side), content)
        return loss

    def _enlarged(self, images: Tensor) -> Tensor:
        return laid_out(resize(images, self.size or images.shape[-1]))

    def _stages(self, images: Tensor) -> list[Tensor]:
        outputs = [images]
        for stage in self.encoder:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]
