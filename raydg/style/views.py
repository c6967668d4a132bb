"""What a kind of view is. Each file in `kinds/` holds one."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import FeatureArray, ImageSet, Query, generator_for, to_device
from raydg.errors import RaydgError
from raydg.spec.bank import View
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN
from raydg.style.draws import HASHES, pixel_hashes

DRAWS = 16


class Views(nn.Module, ABC):
    """One run's views of one kind: [views, n, 3, h, w], or their features if it is frozen."""

    def attach(self, train: ImageSet, arrays: Arrays, config: RunConfig) -> None:
        """Called once before training, with the images that styles may come from."""

    @abstractmethod
    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        """Draw views at random."""

    def in_styles(self, batch: Batch, styles: Tensor, generator: Generator) -> Tensor:
        """The same with given style images, [views, n, 3, h, w], if this kind reads any."""
        return self.for_training(batch, generator)

    @abstractmethod
    def for_prediction(self, query: Query) -> Tensor:
        """Return views that follow from each image's pixels alone."""


class Kind(ABC):
    """A way to redraw images, for a backbone that trains and for one that is frozen."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def fresh(self, config: RunConfig, params: dict[str, Any], adain: AdaIN | None) -> Views:
        """The views of a backbone that trains, which are rendered whenever they are needed."""

    @abstractmethod
    def banked(self, config: RunConfig, params: dict[str, Any]) -> Views:
        """The views of a frozen backbone, which are drawn from its bank of features."""

    @abstractmethod
    def render(
        self, view: View, images: Tensor, pool: Tensor | None, per_source: int, adain: AdaIN | None
    ) -> Tensor:
        """Render one view of the bank. `pool` is what `styles_of` gives for its style images."""

    def styles_of(self, images: Tensor, adain: AdaIN | None) -> Tensor:
        """Return all that this kind's views read of their style images, if they have any."""
        raise NotImplementedError


class ViewKind(Kind):
    """A kind of view that needs no style image. Its name is that of its class, in lower case."""

    is_random: ClassVar[bool] = True
    """A random kind gives K views of an image. One that ignores its draws gives one."""

    @abstractmethod
    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        """Return one view of each image, as [n, 3, h, w] in [0, 1] like `images`.

        `draws` is [n, 16], uniform in [0, 1). Use no other randomness, and let no view depend on
        the other images, so that a model and its export give the answers that were scored.
        """

    def fresh(self, config: RunConfig, params: dict[str, Any], adain: AdaIN | None) -> Views:
        return _Redrawn(self, params["k"] if self.is_random else 1)

    def banked(self, config: RunConfig, params: dict[str, Any]) -> Views:
        assert config.bank
        views = enumerate(config.bank.views(config.sources), 1)
        return _Cached([column for column, view in views if view.kind == self.name])

    def render(
        self, view: View, images: Tensor, pool: Tensor | None, per_source: int, adain: AdaIN | None
    ) -> Tensor:
        return fixed_view(self, view.slot, images)


def fixed_view(kind: ViewKind, slot: int, images: Tensor) -> Tensor:
    """The view that prediction uses in this slot. It is the same for every seed and target."""
    draws = to_device(_draws_by_hash(kind.name, slot), images.device)
    return _checked_view(kind, images, draws[pixel_hashes(images)])


@cache
def _draws_by_hash(kind: str, slot: int) -> Tensor:
    """The table is cached, since an export cannot trace a draw."""
    return torch.rand(HASHES, DRAWS, generator=generator_for("view", kind, slot))


def _checked_view(kind: ViewKind, images: Tensor, draws: Tensor) -> Tensor:
    # The kind gets a copy, since a user's `redraw` may change its images in place.
    view = kind.redraw(images.clone(), draws)
    if not isinstance(view, Tensor) or view.shape != images.shape:
        found = list(view.shape) if isinstance(view, Tensor) else type(view).__name__
        raise RaydgError(
            f"{type(kind).__name__}.redraw must return a tensor of the images' shape, "
            f"{list(images.shape)}, not {found}."
        )
    return view.to(images.dtype)


class _Redrawn(Views):
    def __init__(self, kind: ViewKind, count: int) -> None:
        super().__init__()
        self.kind, self.count = kind, count

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        images = batch.images.repeat(self.count, 1, 1, 1)
        draws = to_device(torch.rand(len(images), DRAWS, generator=generator), images.device)
        return _checked_view(self.kind, images, draws).unflatten(0, (self.count, -1))

    def for_prediction(self, query: Query) -> Tensor:
        slots = range(self.count)
        return torch.stack([fixed_view(self.kind, slot, query.images) for slot in slots])


class _Cached(Views):
    """Training and prediction read the same columns of the bank's features."""

    columns: Tensor

    def __init__(self, columns: list[int]) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns)[:, None], persistent=False)

    def attach(self, train: ImageSet, arrays: Arrays, config: RunConfig) -> None:
        self._train = train

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        return features_of(self._train).views(self._train.rows[batch.index], self.columns)

    def for_prediction(self, query: Query) -> Tensor:
        assert query.origin is not None and query.index is not None
        return features_of(query.origin).views(query.origin.rows[query.index], self.columns)


def features_of(images: ImageSet) -> FeatureArray:
    assert isinstance(images.pixels, FeatureArray)
    return images.pixels
