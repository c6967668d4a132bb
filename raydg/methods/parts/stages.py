"""A backbone's stem and stages, and their outputs."""

import math
from typing import Any

from torch import Tensor, nn

from raydg.models.network import Network

# These are the classes of a transformer's blocks in transformers and in torchvision.
_BLOCK_CLASSES = {"GradientCheckpointingLayer", "EncoderBlock"}


def stem_and_stages(backbone: nn.Module) -> list[nn.Module]:
    """The stem and stages of the ConvNet, a ResNet or a plain ViT. Other backbones have none."""
    stages = resnet_stages(backbone)
    if stages:
        return [*_modules_named(backbone, "maxpool", "layer0", "ResNetEmbeddings"), *stages]
    return convnet_blocks(backbone) or _vit_parts(backbone)


def convnet_blocks(backbone: nn.Module) -> list[nn.Module]:
    return list(backbone)[:-1] if type(backbone) is nn.Sequential else []


def resnet_stages(backbone: nn.Module) -> list[nn.Module]:
    stages = _modules_named(backbone, "layer1", "layer2", "layer3", "layer4", "ResNetStage")
    return stages if len(stages) > 1 else []  # HRNet has a `layer1` too.


def _modules_named(backbone: nn.Module, *names: str) -> list[nn.Module]:
    """Each name is an attribute, as in torchvision and timm, or a class, as in transformers."""
    return [
        module
        for path, module in backbone.named_modules()
        if path.removeprefix("model.timm_model.") in names or type(module).__name__ in names
    ]


def _vit_parts(backbone: nn.Module) -> list[nn.Module]:
    """A ViT's patch embedding, and then the last block of each of its quarters."""
    # A plain ViT has one convolution, for its patches, and then blocks that are all of one size.
    convolutions = [module for module in backbone.modules() if isinstance(module, nn.Conv2d)]
    blocks = _declared_blocks(backbone) if len(convolutions) == 1 else []
    sizes = {sum(parameter.numel() for parameter in block.parameters()) for block in blocks}
    if len(sizes) != 1:
        return []
    ends = sorted({math.ceil(len(blocks) * quarter / 4) for quarter in (1, 2, 3, 4)})
    return [convolutions[0], *(blocks[end - 1] for end in ends)]


def _declared_blocks(backbone: nn.Module) -> list[nn.Module]:
    """The modules whose outputs the backbone's own library treats as its inner features."""
    model: Any
    for model in backbone.modules():
        if hasattr(model, "feature_info"):  # timm's models list them.
            return [model.get_submodule(part["module"]) for part in model.feature_info]
    return [
        module
        for module in backbone.modules()
        if any(kind.__name__ in _BLOCK_CLASSES for kind in type(module).__mro__)
    ]


class Tapped:
    """A network that also returns some layers' outputs. A deep copy reads its own layers."""

    def __init__(self, network: Network, layers: list[nn.Module]) -> None:
        self.network = network
        self._kept: list[Tensor] | None = None
        for layer in layers:
            layer.register_forward_hook(self._keep)

    def features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the network's features, and the layers' outputs with their channels last."""
        kept: list[Tensor] = []
        self._kept = kept
        features, self._kept = self.network.features(images), None
        return features, [(x.movedim(1, -1) if x.dim() == 4 else x) for x in kept]

    def _keep(self, layer: nn.Module, inputs: Any, output: Tensor | tuple[Tensor, ...]) -> None:
        if self._kept is not None:
            self._kept.append(output[0] if isinstance(output, tuple) else output)
