"""MIRO (Cha et al., 2022): keep the backbone's inner features near those that it started with.

`z` is the output of the stem or of one of the four stages, `z0` that of a frozen copy of the
starting backbone, and `σ²` a learnt variance per channel, which starts at 0.1.

    loss = CE + λ · Σ over the layers of ½·mean[(z - z0)²/σ² + log σ²]

**It is meant for pretrained weights.** From random ones it only holds the backbone near its start.
Against the authors' code:

- It takes any ResNet, any plain ViT (its patch embedding and the ends of its quarters) and the
  ConvNet (its four blocks), and refuses other backbones. The code also has a RegNet.
- BatchNorm follows `train.freeze_bn`; the code always freezes it. The copy's is always frozen.
"""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.images import ImageSet
from raydg.errors import InputError
from raydg.methods import Batch, Declaration, Method, Param, Setup
from raydg.methods.parts.optimizers import ParameterGroup
from raydg.methods.parts.stages import Tapped, stem_and_stages

_FIRST_VARIANCE, _LEAST_VARIANCE = 0.1, 1e-5


def gaussian_penalty(features: Tensor, oracle: Tensor, variance: Tensor) -> Tensor:
    """The negative log-likelihood of the oracle's features, less its constant."""
    squared_gap = (features.float() - oracle).square().flatten(end_dim=-2).mean(dim=0)
    return (squared_gap / variance + variance.log()).mean() / 2


class MIRO(Method):
    """Cross-entropy plus the penalty. No checkpoint or saved model holds the oracle."""

    declares = Declaration(
        {
            "miro_weight": Param(
                0.1, low=0, search=[0.001, 0.01, 0.1, 1.0], meaning="λ, of the penalty"
            ),
            "miro_lr_factor": Param(
                10.0, low=0, meaning="The variances' learning rate, as a multiple of `lr`"
            ),
        },
        cannot_freeze="it acts on the backbone's inner layers",
        family="regularisation",
        reference="Cha et al., 2022, Domain Generalization by Mutual-Information Regularization",
        checked="Same updates as the authors' code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        layers = stem_and_stages(self.network.backbone)
        if not layers:
            raise InputError("miro needs convnet, a ResNet or a plain ViT as its backbone.")
        self._tapped, size = Tapped(self.network.eval(), layers), self.config.data.image_size
        with torch.no_grad():
            image = self.network.classifier.weight.new_zeros(1, 3, size, size)
            widths = [output.shape[-1] for output in self._tapped.features(image)[1]]
        self.network.train()
        start = math.log(math.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))  # This inverts softplus.
        self.raw_variances = nn.ParameterList(torch.full([width], start) for width in widths)

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        self._oracle = copy.deepcopy(self._tapped)
        self._oracle.network.requires_grad_(False).eval()

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        rate = self.config.train.lr * self.params["miro_lr_factor"]
        variances = {"params": self.raw_variances.parameters(), "lr": rate}
        return {"main": [{"params": self.network.parameters()}, variances]}

    def loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            oracle = self._oracle.features(batch.images)[1]
        features, inner = self._tapped.features(batch.images)
        variances = [F.softplus(raw) + _LEAST_VARIANCE for raw in self.raw_variances]
        penalty = sum(gaussian_penalty(*one) for one in zip(inner, oracle, variances, strict=True))
        supervised = F.cross_entropy(self.network.classify(features), batch.labels)
        return supervised + self.params["miro_weight"] * penalty
