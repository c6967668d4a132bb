"""A backbone's stem and stages, and their outputs."""

import math
from typing import Any

from torch import Tensor, nn

from raydg.models.network import Network


def stem_and_stages(backbone: nn.Module) -> list[nn.Module]:
    """The stem and stages of the ConvNet, a ResNet or a ViT (its quarters), or else no modules."""
    modules = list(backbone.modules())
    if type(backbone) is nn.Sequential:
        return list(backbone)[:-1]
    if all(hasattr(backbone, name) for name in ("maxpool", "layer1", "layer4")):
        return [backbone.get_submodule(n) for n in ("maxpool", *(f"layer{i}" for i in "1234"))]
    if stages := [m for m in modules if type(m).__name__ in ("ResNetEmbeddings", "ResNetStage")]:
        return stages  # transformers' ResNet
    convolutions = [m for m in modules if isinstance(m, nn.Conv2d)]
    sequences = [m for m in modules if isinstance(m, nn.Sequential | nn.ModuleList)]
    blocks = max(sequences, key=lambda m: sum(p.numel() for p in m.parameters()), default=None)
    # A ViT has one convolution, for its patches, and then blocks that are all of one size.
    if not blocks or len(convolutions) != 1:
        return []
    if len({sum(p.numel() for p in block.parameters()) for block in blocks}) != 1:
        return []
    ends = sorted({math.ceil(len(blocks) * quarter / 4) for quarter in (1, 2, 3, 4)})
    return [convolutions[0], *(blocks[end - 1] for end in ends)]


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
