"""AdaIN views (Nguyen et al., Eq. 10-14): rendered afresh, reused, or drawn from a bank.

With `style.reuse: N`, an image has N styles from each source for the whole run. Such a view is
stylised before it is augmented, and is clamped and rounded to bytes, in prediction too. These views
take images × sources × N × 3 × side² bytes for each α and target, so α wants a `step`.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from raydg.data.feed.arrays import ArrayKey, Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import (
    ImageArray,
    ImageSet,
    Query,
    generator_for,
    to_bytes,
    to_device,
    to_float,
)
from raydg.spec.bank import View, ViewBank
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN, channel_statistics
from raydg.style.bank import BankedViews, picked_styles
from raydg.style.draws import InferenceDraws, draw_slots, draw_styles, draw_within, pixel_hashes
from raydg.style.views import Kind, Views

_POOL_PER_SOURCE = 256


class Adain(Kind):
    """The image in a source image's style, at the strength α."""

    def fresh(self, config: RunConfig, params: dict[str, Any], adain: AdaIN | None) -> Views:
        assert adain and config.style
        own = {name: params[name] for name in ("alpha", "k", "sampling")}
        if reuse := config.style.reuse:
            return ReusedAdaINViews(adain, **own, sources=len(config.sources), per_source=reuse)
        return AdaINViews(adain, **own, sources=len(config.sources))

    def banked(self, config: RunConfig, params: dict[str, Any]) -> Views:
        assert config.bank
        drawn = config.sources, params["k"], params["sampling"]
        return BankedAdaINViews(config.bank, *drawn, alpha=params["alpha"])

    def styles_of(self, images: Tensor, adain: AdaIN | None) -> Tensor:
        assert adain
        return channel_statistics(adain.encode(images))

    def render(
        self, view: View, images: Tensor, pool: Tensor | None, per_source: int, adain: AdaIN | None
    ) -> Tensor:
        assert adain
        return adain.views(images, picked_styles(view, pool, pixel_hashes(images)), view.alpha)[0]


@dataclass(frozen=True, kw_only=True)
class StatisticsKey(ArrayKey):
    """The channel statistics of a set of style images."""

    decoder: str
    size: int | None
    styles: str


@dataclass(frozen=True, kw_only=True)
class ViewsKey(ArrayKey):
    """The reused views of a set of images."""

    statistics: StatisticsKey
    alpha: float
    images: str
    draws: tuple[str, int]
    """How the styles are drawn: `("training", views per source)` or `(sampling, view number)`."""


class AdaINViews(Views):
    """This module renders K views of each image afresh, whenever they are needed."""

    pool: Tensor

    def __init__(self, model: AdaIN, *, alpha: float, k: int, sampling: str, sources: int) -> None:
        super().__init__()
        self.model = model.requires_grad_(False)
        self.alpha, self.k, self.sampling = alpha, k, sampling
        self.draws = InferenceDraws(_POOL_PER_SOURCE, k)
        channels = next(model.decoder.parameters()).shape[1]
        self.register_buffer("pool", torch.zeros(sources * _POOL_PER_SOURCE, 2, channels))

    def attach(self, train: ImageSet, arrays: Arrays, config: RunConfig) -> None:
        """Look up the statistics of every style image."""
        self._train, self._arrays = train, arrays
        self._statistics_key = StatisticsKey(
            decoder=str(config.fingerprints.decoder),
            size=self.model.size,
            styles=train.key,
            shape=(len(train), *self.pool.shape[1:]),
            dtype="float32",
        )
        statistics = arrays(
            self._statistics_key,
            lambda: (channel_statistics(self.model.encode(q.images)) for q in train.chunks()),
        )
        self._statistics = torch.from_numpy(np.array(statistics)).to(self.pool.device)
        # Every seed gets the same pool, so that the views rendered for one run serve the next.
        pool = self.draws.draw(train, self.sampling, generator_for("adain"))
        self.pool.copy_(self._statistics[pool])

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        index = draw_styles(self._train, len(batch.images), self.k, self.sampling, generator)
        return self._render(batch.images, index)

    def in_styles(self, batch: Batch, styles: Tensor, generator: Generator) -> Tensor:
        statistics = torch.stack([channel_statistics(self.model.encode(own)) for own in styles])
        return self.model.views(batch.images, statistics, self.alpha)

    def for_prediction(self, query: Query) -> Tensor:
        return self.model.views(query.images, self.pool[self.draws(query.images)[0]], self.alpha)

    def _render(self, content: Tensor, styles: Tensor) -> Tensor:
        statistics = self._statistics[to_device(styles, content.device)]
        return self.model.views(content, statistics, self.alpha)


class ReusedAdaINViews(AdaINViews):
    """Each training image has `per_source` fixed views in each source's style, kept as uint8.

    They are rendered before augmentation, and then augmented as their content image is.
    Prediction uses the same views as the exact path, rounded to uint8.
    """

    def __init__(
        self, model: AdaIN, *, alpha: float, k: int, sampling: str, sources: int, per_source: int
    ) -> None:
        super().__init__(model, alpha=alpha, k=k, sampling=sampling, sources=sources)
        self.per_source, self.per_image = per_source, per_source * sources
        self._banks: dict[ViewsKey, ImageArray] = {}

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        n, sizes = len(batch.index), self._train.sizes
        slots = draw_slots(sizes, n, self.k, self.sampling, self.per_source, generator)
        bank = self._bank(
            self._train, ("training", self.per_source), self.per_image, self._all_views
        )
        rows = batch.index * self.per_image + slots
        return batch.augmentation(bank.take(rows.flatten())).unflatten(0, rows.shape)

    def for_prediction(self, query: Query) -> Tensor:
        # A saved model is attached to no training images, and so has no cache of views.
        if query.origin is None or query.index is None or not hasattr(self, "_train"):
            views = super().for_prediction(query)
            return to_float(to_bytes(views.flatten(0, 1))).unflatten(0, views.shape[:2])
        banks = [self._prediction_bank(query.origin, view) for view in range(self.k)]
        return torch.stack([bank.take(query.index) for bank in banks])

    def _all_views(self, query: Query) -> Tensor:
        """Render every fixed view of some training images, in the order of the sources."""
        assert query.index is not None
        sources = torch.arange(self.per_image) // self.per_source
        generator = generator_for("bank", int(query.index[0]))
        styles = draw_within(self._train, sources[:, None].expand(-1, len(query.index)), generator)
        return self._render(query.images, styles)

    def _prediction_bank(self, images: ImageSet, view: int) -> ImageArray:
        def render(query: Query) -> Tensor:
            styles = self.pool[self.draws(query.images)[0][view : view + 1]]
            return self.model.views(query.images, styles, self.alpha)

        return self._bank(images, (self.sampling, view), 1, render)

    def _bank(
        self,
        images: ImageSet,
        draws: tuple[str, int],
        per_image: int,
        render: Callable[[Query], Tensor],
    ) -> ImageArray:
        """Return the views of `images`, which `render` computes if the cache lacks them."""

        def rows() -> Iterator[Tensor]:
            for query in images.chunks():
                yield to_bytes(render(query).transpose(0, 1).flatten(0, 1))

        key = ViewsKey(
            statistics=self._statistics_key,
            alpha=self.alpha,
            images=images.key,
            draws=draws,
            shape=(len(images) * per_image, *images.pixels.array.shape[1:]),
            dtype="uint8",
        )
        if key not in self._banks:
            self._banks[key] = ImageArray(self._arrays(key, rows), self.pool.device)
        return self._banks[key]


class BankedAdaINViews(BankedViews):
    """Each draw takes the bank's α just below the trial's or just above, so that their mean is the
    trial's. The image itself has α = 0."""

    def __init__(
        self, bank: ViewBank, sources: Sequence[str], k: int, sampling: str, *, alpha: float
    ) -> None:
        super().__init__(bank, sources, k, sampling)
        levels = [0.0, *bank.alphas]
        self._below = bisect.bisect_right(levels, alpha) - 1
        low, high = levels[self._below], levels[min(self._below + 1, len(levels) - 1)]
        self._share_above = (alpha - low) / (high - low) if high > low else 0.0

    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        level = self._below + (uniforms < self._share_above).long()
        fourier = len(self.sources) * self.bank.fourier_slots
        per_level = len(self.sources) * self.bank.per_source
        return torch.where(level > 0, 1 + fourier + (level - 1) * per_level + styles, 0)
