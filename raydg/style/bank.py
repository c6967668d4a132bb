"""What the kinds that read a style image share on a frozen backbone.

A view of the bank follows from an image's pixels and from the pool of its style domain, so a saved
model renders for a new image exactly what the cache would have held.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache

import torch
from torch import Generator, Tensor

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query, generator_for, to_device
from raydg.spec.bank import View, ViewBank
from raydg.spec.run import RunConfig
from raydg.style.draws import HASHES, InferenceDraws, draw_slots
from raydg.style.views import Views, features_of

POOL_SIZE = 64


def pool_rows(domain: str, training_rows: Tensor) -> Tensor:
    """Pick the rows of a domain's style images, repeating some if the domain has too few."""
    order = torch.randperm(len(training_rows), generator=generator_for("pool", domain))
    return training_rows[order[torch.arange(POOL_SIZE) % len(order)]]


def picked_styles(view: View, pool: Tensor | None, hashes: Tensor) -> Tensor:
    """Return the pool's style for each image, as [1, n, ...]."""
    assert pool is not None
    return pool[to_device(_picks(view), hashes.device)[hashes]][None]


@cache
def _picks(view: View) -> Tensor:
    """The view's style image for each hash. It is cached, since an export cannot trace a draw."""
    generator = generator_for("style", view.kind, view.style, view.slot)
    return torch.randint(POOL_SIZE, (HASHES,), generator=generator)


class BankedViews(Views):
    """For each view this draws a source, one of its slots, and a number in [0, 1)."""

    def __init__(self, bank: ViewBank, sources: Sequence[str], k: int, sampling: str) -> None:
        super().__init__()
        self.bank, self.sources, self.k, self.sampling = bank, sources, k, sampling
        self.draws = InferenceDraws(bank.per_source, k)

    def attach(self, train: ImageSet, arrays: Arrays, config: RunConfig) -> None:
        self._train = train
        self.draws.draw(train, self.sampling, generator_for(type(self).__name__, config.seed))

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        train, n = self._train, len(batch.index)
        styles = draw_slots(train.sizes, n, self.k, self.sampling, self.bank.per_source, generator)
        draws = (styles, torch.rand(self.k, n, generator=generator))
        features, rows = features_of(train), train.rows[batch.index]
        on_device = (to_device(draw, features.device) for draw in draws)
        return features.views(rows, self.columns(features.hashes(rows), *on_device))

    def for_prediction(self, query: Query) -> Tensor:
        assert query.origin is not None and query.index is not None
        features, rows = features_of(query.origin), query.origin.rows[query.index]
        hashes = features.hashes(rows)
        return features.views(rows, self.columns(hashes, *self.draws.of_hashes(hashes)))

    @abstractmethod
    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        """Return the column of features that each draw stands for, as [k, n]."""
