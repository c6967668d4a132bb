"""DDAIG (Zhou et al., 2020): a generator perturbs images to keep their class and hide their source.

With `x' = x + λ·G(x)`, an update is three steps, of the generator `G`, the label network `F` and
the domain network `D`:

    loss of G = CE(F(x'), y) - CE(D(x'), d)
    loss of F = (1-α)·CE(F(x), y) + α·CE(F(x'), y)      x' from the updated G
    loss of D = CE(D(x), d)

With the ConvNet, `G` is 32 channels wide. With any other backbone it is 64 wide, and `F` sees no
`x'` in the first 12% of training. Those are the authors' settings for Digits-DG, and for PACS and
Office-Home (3 epochs of 25). Against their code, in Dassl:

- `F` and `D` normalise `x'` as their backbone expects. There they take pixels in [0, 1].
- `G` has no global context. There it is a constant per channel, which the instance normalisation
  after it removes.
- Without pretrained weights, `D`'s backbone starts as a copy of `F`'s, not from a draw of its own.
- Training follows the spec's recipe. The code has no ranges: the searched one is raydg's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.methods import Batch, Declaration, Optimizers, Param, Range, Setup
from raydg.methods.parts.domain_network import WithDomainNetwork
from raydg.methods.parts.optimizers import ParameterGroup


def _convolution(inputs: int, width: int, side: int = 3) -> nn.Sequential:
    layer = nn.Conv2d(inputs, width, side, padding=side // 2, padding_mode="reflect", bias=False)
    return nn.Sequential(layer, nn.InstanceNorm2d(width))


class _Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


def perturbation_network(width: int) -> nn.Sequential:
    """A network that maps an image to a change of each pixel, within ±1."""
    blocks = [
        _Residual(_convolution(width, width), nn.ReLU(), _convolution(width, width))
        for _ in range(3)
    ]
    network = nn.Sequential(
        *(_convolution(3, width), nn.ReLU(), *blocks),
        *(_convolution(width, width, 1), nn.ReLU(), nn.Conv2d(width, 3, 1), nn.Tanh()),
    )
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.02 if parameter.dim() > 1 else 0)
    return network


class DDAIG(WithDomainNetwork):
    """DDAIG trains three networks, of which only the label network predicts."""

    declares = Declaration(
        {
            "ddaig_strength": Param(0.3, low=0, search=Range(low=0.1, high=0.7), meaning="λ"),
            "ddaig_share": Param(0.5, low=0, high=1, meaning="α"),
        },
        min_sources=2,
        cannot_freeze="it redraws the pixels of its images at each step",
        family="augmentation",
        reference="Zhou et al., 2020, Deep Domain-Adversarial Image Generation",
        checked="Same updates as the authors' code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        width, self._warm_up = (32, 0.0) if self.config.train.backbone == "convnet" else (64, 0.12)
        self.perturbation = perturbation_network(width)

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        own: list[ParameterGroup] = [{"params": self.perturbation.parameters()}]
        return super().optimizer_groups() | {"generator": own}

    def perturbed(self, images: Tensor) -> Tensor:
        return images + self.params["ddaig_strength"] * self.perturbation(images).float()

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        with optimizers.autocast():
            images = self.perturbed(batch.images)
            kept = F.cross_entropy(self.network(images), batch.labels)
            hidden = F.cross_entropy(self.domain_network(images), batch.domains)
        optimizers.step(kept - hidden, "generator")
        with optimizers.autocast():
            loss = F.cross_entropy(self.network(batch.images), batch.labels)
            if self.progress >= self._warm_up:
                with torch.no_grad():
                    images = self.perturbed(batch.images)
                harder = F.cross_entropy(self.network(images), batch.labels)
                loss = loss.lerp(harder, self.params["ddaig_share"])
        optimizers.step(loss)
        with optimizers.autocast():
            detected = F.cross_entropy(self.domain_network(batch.images), batch.domains)
        optimizers.step(detected, "domain")
        return loss
