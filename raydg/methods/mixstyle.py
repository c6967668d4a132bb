"""MixStyle (Zhou et al., 2021): mix the channel statistics of early features across a batch.

In training, a chosen layer's feature map takes the statistics `λ·own + (1-λ)·partner's`, with a
Beta-distributed λ per image. No gradient flows through the statistics. Against the released code:

- It mixes after a ResNet's stages 1 to 3, or the ConvNet's first block, and refuses other
  backbones. The code does so on PACS, and after stages 1 and 2 on Office-Home.
- Partners come from a shuffle of the batch. The code can also pair across domains.
- It adds 1e-5 to the variance, and the code 1e-6.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raydg.data.feed.images import to_device
from raydg.errors import InputError
from raydg.hashing import seed_of
from raydg.methods import Declaration, Param, Range, Setup
from raydg.methods.erm import ERM
from raydg.methods.parts.stages import convnet_blocks, resnet_stages
from raydg.style.adain import channel_statistics, restyle


def mix_styles(features: Tensor, partners: Tensor, lam: Tensor) -> Tensor:
    """Eq. 3-5. No gradient flows through the statistics."""
    own = channel_statistics(features.detach())
    return restyle(features, own, own[partners].lerp(own, lam[:, None, None]), alpha=1.0)


class MixStyle(ERM):
    """ERM, with hooks on the early stages."""

    declares = Declaration(
        {
            "mix_probability": Param(
                0.5,
                low=0,
                high=1,
                search=Range(low=0.1, high=1.0),
                meaning="The chance that a layer mixes styles",
            ),
            "mix_concentration": Param(
                0.1,
                low=0,
                open_low=True,
                search=Range(low=0.05, high=1.0, log=True),
                meaning="Both parameters of λ's Beta distribution",
            ),
        },
        cannot_freeze="it acts on the backbone's inner layers",
        family="augmentation",
        reference="Zhou et al., 2021, Domain Generalization with MixStyle",
        checked="Against its equations",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.rng = np.random.default_rng(seed_of("mixstyle", self.config.seed))
        for stage in _early_stages(self.network.backbone):
            stage.register_forward_hook(self._mix)

    def _mix(self, stage: nn.Module, inputs: Any, features: Tensor) -> Tensor:
        if not self.training or self.rng.random() >= self.params["mix_probability"]:
            return features
        n, concentration = len(features), self.params["mix_concentration"]
        lam = torch.from_numpy(self.rng.beta(concentration, concentration, n)).float()
        partners = torch.from_numpy(self.rng.permutation(n))
        return mix_styles(features, *(to_device(draw, features.device) for draw in (partners, lam)))


def _early_stages(backbone: nn.Module) -> list[nn.Module]:
    """A ResNet's first three stages, as in the paper, or the ConvNet's first block."""
    stages = convnet_blocks(backbone)[:1] or resnet_stages(backbone)[:3]
    if not stages:
        raise InputError("mixstyle needs convnet or a ResNet as its backbone.")
    return stages
