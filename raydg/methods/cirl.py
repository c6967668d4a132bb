"""CIRL (Lv et al., 2022): features that survive Fourier mixing, are uncorrelated, and all matter.

Each image gets one Fourier view. A masker picks about κ of the features `r` as the mask `m`; the
classifier reads those and a second classifier the rest. An update is two steps:

    loss of the network = ½·CE(h₁(r·m)) + ½·CE(h₂(r·(1-m))) + τ·ramp·factorisation
    loss of the masker  = ½·CE(h₁(r·m)) - ½·CE(h₂(r·(1-m)))
    ramp = exp(-5·(1 - min(1, 10t))²)        t is the share of training done

For the first 12% of training (6 epochs of 50) both classifiers read all features, and at
prediction `h₁` does. It follows the authors' code for PACS, whose mask feeds each Gumbel-softmax
into the next, and whose factorisation weighs the off-diagonal by 0.005. Against that code:

- An image's partner is another of its batch, and λ is drawn per image. There each image brings a
  partner into the batch, so their batch of 16 is a batch of 32 here. Their views are cut to 8 bits.
- The mask's rounds take their noise from random windows of one draw, not from a draw each.
- The ramp goes by step, not by epoch, and κ of the features is rounded to the nearest.
- Training follows the spec's recipe. Theirs has Nesterov SGD, ten times the rate for the
  classifiers and the masker, no decay of the rates of `h₂` and the masker, and keeps the epoch
  that is best on the target.
- The code has no ranges: the searched ones are raydg's.
"""

import math
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.images import to_device
from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Range, Setup
from raydg.methods.parts.front_door import ETA
from raydg.methods.parts.optimizers import ParameterGroup
from raydg.style.kinds.fourier import fourier_views

_RAMP_UP, _UNMASKED = 0.1, 0.12  # These are shares of the training run.
_OFF_DIAGONAL = 0.005
_TEMPERATURE = 0.5


def factorisation(originals: Tensor, views: Tensor) -> Tensor:
    """How far the correlation of the originals' and views' features is from the identity."""
    a, b = ((f - f.mean(dim=0)) / (f.std(dim=0) + 1e-6) for f in (originals, views))
    correlation, width = a.T @ b / len(a), a.shape[1]
    diagonal = correlation.diagonal()
    off_diagonal = (correlation - diagonal.diag()).square().sum() / max(1, width * (width - 1))
    return (diagonal - 1).square().mean() + _OFF_DIAGONAL * off_diagonal


def soft_mask(scores: Tensor, noises: Iterable[Tensor]) -> Tensor:
    """Each feature's largest share in a chain of Gumbel-softmaxes, one for each noise."""
    mask = torch.zeros_like(scores)
    for noise in noises:
        scores = ((scores + noise) / _TEMPERATURE).softmax(dim=1)
        mask = mask.maximum(scores)
    return mask


class Masker(nn.Module):
    """The network that masks features. It runs only in training, so it keeps no statistics."""

    def __init__(self, width: int, rounds: int, generator: torch.Generator) -> None:
        super().__init__()
        self.rounds, self.generator = rounds, generator
        self.first, self.second, self.last = (
            nn.Sequential(
                nn.Linear(inputs * width, outputs * width, bias=False),
                nn.BatchNorm1d(outputs * width, affine=outputs > 1, track_running_stats=False),
            )
            for inputs, outputs in [(1, 4), (4, 4), (4, 1)]
        )

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(self.dropped(features)).relu()
        scores = self.last(self.second(self.dropped(hidden)).relu()).float()
        return soft_mask(scores, self.noises(scores))

    def dropped(self, values: Tensor) -> Tensor:
        """Apply dropout with a probability of one half."""
        kept = torch.rand(values.shape, generator=self.generator) < 0.5
        return 2 * values * to_device(kept, values.device)

    def noises(self, scores: Tensor) -> Iterator[Tensor]:
        """Yield Gumbel noise for each round, as windows into one draw.

        A new draw for each of a ResNet-50's 1,229 rounds would keep the CPU busy for seconds.
        """
        size = scores.numel()
        uniform = torch.rand(2 * size, generator=self.generator).clamp_min(1e-20)
        gumbel = -(-to_device(uniform, scores.device).log()).log()
        for start in torch.randperm(size, generator=self.generator)[: self.rounds].tolist():
            yield gumbel[start : start + size].view_as(scores)


class CIRL(Method):
    """In CIRL, `network.classifier` is the paper's classifier h₁."""

    declares = Declaration(
        {
            "eta": ETA,
            "cirl_weight": Param(5.0, low=0, search=Range(low=1.0, high=10.0), meaning="τ"),
            "cirl_share": Param(
                0.6, low=0, high=1, open_low=True, search=Range(low=0.5, high=0.9), meaning="κ"
            ),
        },
        # From random weights, the factorisation at its published weight slows classification.
        by_recipe={"general-convnet": {"cirl_weight": 1.0}},
        cannot_freeze="it mixes the pixels of its images afresh at each step",
        family="causal",
        reference="Lv et al., 2022, Causality Inspired Representation Learning",
        checked="Same views and updates as the authors' code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        width = self.network.classifier.in_features
        self.rest_classifier = nn.Linear(width, self.class_count)
        rounds = max(1, round(self.params["cirl_share"] * width))
        self.masker = Masker(width, rounds, self.generator)

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        return {
            "main": [{"params": [*self.network.parameters(), *self.rest_classifier.parameters()]}],
            "masker": [{"params": self.masker.parameters()}],
        }

    def views(self, images: Tensor) -> Tensor:
        n = len(images)
        circle = torch.randperm(n, generator=self.generator)
        partners = to_device(circle.roll(1)[circle.argsort()], images.device)
        lam = to_device(
            self.params["eta"] * torch.rand(1, n, generator=self.generator), images.device
        )
        return fourier_views(images, images[partners][None], lam)[0].clamp(0, 1)

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        images, labels = torch.cat([batch.images, self.views(batch.images)]), batch.labels.repeat(2)
        with optimizers.autocast():
            picked = rest = features = self.network.features(images)
            if self.progress >= _UNMASKED:
                with torch.no_grad():
                    mask = self.masker(features)
                picked, rest = features * mask, features * (1 - mask)
            superior, inferior = self._losses(picked, rest, labels)
        weight = self.params["cirl_weight"] * math.exp(
            -5 * (1 - min(self.progress / _RAMP_UP, 1)) ** 2
        )
        loss = (superior + inferior) / 2 + weight * factorisation(*features.chunk(2))
        optimizers.step(loss)
        with optimizers.autocast():
            with torch.no_grad():
                features = self.network.features(images)
            mask = self.masker(features)
            superior, inferior = self._losses(features * mask, features * (1 - mask), labels)
        optimizers.step((superior - inferior) / 2, "masker")
        return loss

    def _losses(self, picked: Tensor, rest: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        superior = F.cross_entropy(self.network.classify(picked), labels)
        return superior, F.cross_entropy(self.rest_classifier(rest).float(), labels)
