"""JiGen (Carlucci et al., 2019): a second head tells how an image's 3 × 3 tiles were shuffled.

    loss = CE(class) + α·CE(order)

An image is left whole with chance β, and otherwise gets one of 31 orders, the first of which is
the whole image too. Any tile turns grey with chance 0.1. The defaults are those of the authors'
command for ResNet-18 on PACS, which classifies shuffled images too. Against their code:

- The 30 shuffles are chosen here, each as far from the earlier ones as can be, not read from
  their file.
- Where 3 does not divide the image's side, a rim of up to a pixel stays in place. They use 222 px.
- Training follows the spec's recipe. The code has no ranges: the searched ones are raydg's.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.augment import luminance
from raydg.data.feed.images import generator_for, to_device
from raydg.methods import Batch, Declaration, Method, Param, Range, Setup

_SHUFFLES = 30
_GREY = 0.1


@cache
def tile_orders() -> Tensor:
    """The [31, 9] tile orders: the whole image, then each next farthest by Hamming distance."""
    candidates = torch.rand(20_000, 9, generator=generator_for("jigen")).argsort(dim=1)
    orders, nearest = [torch.arange(9)], torch.full((len(candidates),), 9)
    for _ in range(_SHUFFLES):
        nearest = nearest.minimum((candidates != orders[-1]).sum(dim=1))
        orders.append(candidates[nearest.argmax()])
    return torch.stack(orders)


def puzzles(images: Tensor, orders: Tensor, grey: Tensor) -> Tensor:
    """Place t of image i gets its tile `orders[i, t]`. `grey` is [n, 9] too, by original tile."""
    n, side = len(images), images.shape[-1] // 3
    rim = images.shape[-1] % 3 // 2
    board = (..., slice(rim, rim + 3 * side), slice(rim, rim + 3 * side))
    tiles = images[board].reshape(n, 3, 3, side, 3, side).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
    tiles = torch.where(grey.view(-1, 1, 1, 1), luminance(tiles), tiles)
    tiles = tiles[orders + 9 * torch.arange(n, device=images.device)[:, None]]
    shuffled = images.clone()
    shuffled[board] = tiles.unflatten(1, (3, 3)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    return shuffled


class JiGen(Method):
    """JiGen predicts from whole images, without the second head."""

    declares = Declaration(
        {
            "jigen_weight": Param(0.7, low=0, search=Range(low=0.1, high=0.9), meaning="α"),
            "jigen_whole": Param(0.9, low=0, high=1, search=Range(low=0.6, high=0.9), meaning="β"),
            "jigen_classify_shuffled": Param(
                True, meaning="Whether shuffled images count in the class loss"
            ),
        },
        # From random weights, the puzzles at their published weight slow classification.
        by_recipe={"general-convnet": {"jigen_weight": 0.2}},
        cannot_freeze="it shuffles the tiles of its images",
        family="self-supervision",
        reference="Carlucci et al., 2019, Domain Generalization by Solving Jigsaw Puzzles",
        checked="Same puzzles and updates as the authors' code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.solver = nn.Linear(self.network.classifier.in_features, _SHUFFLES + 1)

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        """Each image's row of `tile_orders`, and which of its tiles turn grey."""
        answers = torch.randint(_SHUFFLES + 1, (n,), generator=self.generator)
        answers *= torch.rand(n, generator=self.generator) >= self.params["jigen_whole"]
        return answers, torch.rand(n, 9, generator=self.generator) < _GREY

    def loss(self, batch: Batch) -> Tensor:
        answers, grey = self.draw(len(batch.images))
        orders, answers, grey = (
            to_device(draw, batch.images.device) for draw in (tile_orders()[answers], answers, grey)
        )
        features = self.network.features(puzzles(batch.images, orders, grey))
        losses = F.cross_entropy(self.network.classify(features), batch.labels, reduction="none")
        counted = (answers == 0) | self.params["jigen_classify_shuffled"]
        classified = (losses * counted).sum() / counted.sum().clamp_min(1)
        solved = F.cross_entropy(self.solver(features).float(), answers)
        return classified + self.params["jigen_weight"] * solved
