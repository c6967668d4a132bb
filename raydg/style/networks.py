"""The encoders and decoders of the AdaIN model. An encoder is a sequence of stages, and the
style loss reads the output of each."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from raydg.models.network import IMAGENET, Normalise


def _conv(inputs: int, outputs: int, *, reflect: bool = True, stride: int = 1) -> list[nn.Module]:
    padding = "reflect" if reflect else "zeros"
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode=padding)  # type: ignore[arg-type]
    return [conv, nn.ReLU(inplace=True)]


def _upsample() -> nn.Module:
    return nn.Upsample(scale_factor=2, mode="nearest")


def _vgg_encoder(normalised: bool) -> nn.Sequential:
    """VGG-19 to relu4_1: pytorch-AdaIN's normalised one, or torchvision's."""

    def conv(inputs: int, outputs: int) -> list[nn.Module]:
        return _conv(inputs, outputs, reflect=normalised)

    def pool() -> nn.Module:
        return nn.MaxPool2d(2, ceil_mode=normalised)

    return nn.Sequential(
        nn.Sequential(nn.Conv2d(3, 3, 1) if normalised else Normalise(*IMAGENET), *conv(3, 64)),
        nn.Sequential(*conv(64, 64), pool(), *conv(64, 128)),
        nn.Sequential(*conv(128, 128), pool(), *conv(128, 256)),
        nn.Sequential(*conv(256, 256), *conv(256, 256), *conv(256, 256), pool(), *conv(256, 512)),
    )


def _vgg_decoder() -> nn.Sequential:
    return nn.Sequential(
        *(*_conv(512, 256), _upsample()),
        *(*_conv(256, 256), *_conv(256, 256), *_conv(256, 256), *_conv(256, 128), _upsample()),
        *(*_conv(128, 128), *_conv(128, 64), _upsample()),
        *(*_conv(64, 64), _conv(64, 3)[0]),
    )


class _ResidualBlock(nn.Module):
    """ResNet's basic block, without BatchNorm."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(64, 64, 3, padding=1) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.conv2(self.conv1(features).relu_())).relu_()


def _resnet_encoder() -> nn.Sequential:
    """ResNet-18's stem and first block, without the max-pool; BatchNorm is folded in."""
    stem = nn.Sequential(Normalise(*IMAGENET), nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(inplace=True))
    return nn.Sequential(stem, _ResidualBlock())


def _resnet_decoder() -> nn.Sequential:
    return nn.Sequential(*_conv(64, 32), _upsample(), *_conv(32, 16), _conv(16, 3)[0])


def _tiny_encoder() -> nn.Sequential:
    """The colour means and edges of each 2 × 2 patch (a Haar transform), each with both signs so
    that the ReLU loses nothing. Its statistics are an image's colours and edge strengths."""
    haar = torch.tensor([[1.0, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2
    filters = torch.kron(torch.eye(3), haar).view(12, 3, 2, 2)
    conv = nn.Conv2d(3, 24, 2, 2, bias=False)
    conv.weight.data = torch.cat([filters, -filters])
    return nn.Sequential(nn.Sequential(Normalise([0.5] * 3, [0.5] * 3), conv, nn.ReLU()))


def _tiny_decoder() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(24, 32, 1), nn.ReLU(), nn.Conv2d(32, 12, 1), nn.PixelShuffle(2))


class Architecture(NamedTuple):
    """An encoder, its decoder, and how that decoder trains."""

    encoder: Callable[[], nn.Sequential]
    decoder: Callable[[], nn.Sequential]
    lr: float
    pixel_weight: float
    """This weighs the reconstruction loss, without which shallow encoders lose the object."""


ARCHITECTURES = {
    "vgg19-normalised": Architecture(lambda: _vgg_encoder(True), _vgg_decoder, 1e-4, 0.0),
    "vgg19-imagenet": Architecture(lambda: _vgg_encoder(False), _vgg_decoder, 1e-4, 0.0),
    "resnet18": Architecture(_resnet_encoder, _resnet_decoder, 2e-3, 10.0),
    "tiny": Architecture(_tiny_encoder, _tiny_decoder, 1e-2, 1.0),
}
