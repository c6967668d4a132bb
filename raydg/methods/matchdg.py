"""MatchDG (Mahajan et al., 2021): match like images across the sources, then align their logits.

Before training, a copy of the backbone learns the matches by a contrastive loss, starting from
random ones within each class and matching anew every `max(1, epochs // 10)` epochs. It has the
authors' fixed settings (Nesterov SGD at 0.01, 32 matches a batch, temperature 0.05), so a node does
this once for all trials of a seed. It takes as many epochs as the run, at most 50, in float32;
`plan --measure` does not count them. Each update then adds `batch_size` matches, of one image per
source, to its batch:

    loss = CE(batch) + CE(matches) + λ·t·(mean squared distance of matched logits)

`t` is the share of training done. Against the authors' code:

- The matches are learnt with the run's backbone, and the last ones are kept. For PACS they use a
  ResNet-50, at the epoch that best matches validation images to their own augmentations.
- Images are compared unaugmented, with BatchNorm's running statistics, and are augmented afresh
  for each step. There they are augmented once, as they are loaded, and until the last matching
  are compared with each batch's own statistics.
- An update draws its matches at random, and `t` goes by step. There an epoch is one pass over the
  matches, and `t` goes by epoch.
- Where a source lacks a class, the image stands in as its own match.
- The second phase follows the spec's recipe. λ is searched over the values of their PACS runs.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.arrays import ArrayKey, Arrays
from raydg.data.feed.batches import steps_per_epoch
from raydg.data.feed.images import ImageSet, generator_for, to_device
from raydg.hashing import seed_of
from raydg.methods import Batch, Declaration, Method, Param
from raydg.methods.parts.matching import images_of, learn_matches, match_count
from raydg.spec.schema import LOOP_KEYS, TrainSpec

_MOST_EPOCHS = 50


@dataclass(frozen=True, kw_only=True)
class MatchesKey(ArrayKey):
    """The table of matches that the first phase learns."""

    images: str
    train: TrainSpec
    weights: str | None
    epochs: int
    seed: int
    recompute: bool | None

    def ignored(self) -> dict[str, Any]:
        return {"train": LOOP_KEYS | {"weights", "balance_classes"}}


def match_penalty(logits: Tensor) -> Tensor:
    """The mean squared distance between matched images' logits, which is twice their variance.

    `logits` is [rows, sources, classes].
    """
    return 2 * logits.var(dim=1).sum(dim=1).mean()


class MatchDG(Method):
    """MatchDG's second phase, which trains on the matches of the first."""

    declares = Declaration(
        {"matchdg_weight": Param(0.1, low=0, search=[0.01, 0.1, 0.5, 1.0, 5.0], meaning="λ")},
        min_sources=2,
        family="causal",
        reference="Mahajan et al., 2021, Domain Generalization using Causal Matching",
        checked="Same matches, and updates in both phases, as the authors' code",
    )

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        config, settings, self._train = self.config, self.config.train, train
        epochs = settings.epochs or 1
        if settings.steps:
            epochs = math.ceil(settings.steps / steps_per_epoch(train, settings))
        epochs = min(epochs, _MOST_EPOCHS)

        def learnt() -> Iterator[Tensor]:
            torch.manual_seed(seed_of("matching", config.seed))
            network = copy.deepcopy(self.train().network)
            network.dropout, generator = 0.0, generator_for("matching", config.seed)
            with torch.enable_grad(), torch.autocast(train.pixels.device.type, enabled=False):
                table = learn_matches(network, train, epochs, settings.augment, generator)
            yield table

        key = MatchesKey(
            images=train.key,
            train=settings,
            weights=config.fingerprints.weights,
            epochs=epochs,
            seed=config.seed,
            recompute=config.recompute,
            shape=(match_count(train), len(train.sizes)),
            dtype="int64",
        )
        self.matches = torch.tensor(arrays(key, learnt))
        # A new seed makes dropout the same whether the matches were learnt or looked up.
        torch.manual_seed(seed_of("matchdg", config.seed))

    def draw(self) -> tuple[Tensor, Tensor]:
        """The images of some matches, one match after another, and their labels."""
        settings, train = self.config.train, self._train
        picked = torch.randint(len(self.matches), (settings.batch_size,), generator=self.generator)
        rows = self.matches[picked]
        images = images_of(rows, train, settings.augment, self.generator)
        return images, to_device(train.labels[rows.flatten()], images.device)

    def loss(self, batch: Batch) -> Tensor:
        supervised = F.cross_entropy(self.network(batch.images), batch.labels)
        images, labels = self.draw()
        logits = self.network(images)
        penalty = match_penalty(logits.unflatten(0, (-1, len(self.config.sources))))
        weight = self.params["matchdg_weight"] * self.progress
        return supervised + F.cross_entropy(logits, labels) + weight * penalty
