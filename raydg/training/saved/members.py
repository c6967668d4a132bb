"""A model as a torch module: from images to the weighted mean of its members' probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from raydg.data.feed.images import FeatureArray, ImageSet, Query, to_float
from raydg.methods import Method
from raydg.methods.parts.front_door import FrontDoor
from raydg.models.checkpoint import State
from raydg.spec.bank import View
from raydg.style.adain import AdaIN
from raydg.style.draws import pixel_hashes
from raydg.style.kinds import KINDS
from raydg.style.views import Kind
from raydg.training.calibration import LEAST_PROBABILITY
from raydg.training.frozen.centring import Centring
from raydg.training.frozen.extractor import Extractor
from raydg.training.frozen.parts import views_of
from raydg.training.saved.card import MemberCard
from raydg.training.saved.likeness import Likeness


def _pool_name(view: View) -> str:
    return f"{view.kind}/{view.style}"


@torch.no_grad()
def style_pools(
    views: Sequence[View],
    pixels_of: Callable[[str], Tensor],
    extractor: Extractor,
    adain: AdaIN | None,
) -> State:
    """Reduce the views' style images to amplitude spectra or channel statistics.

    `pixels_of` gives the style images of a source.
    """
    pools = {}
    for name, view in {_pool_name(view): view for view in views if view.style}.items():
        read = partial(KINDS[view.kind].styles_of, adain=adain)
        pools[name] = extractor.in_batches(read, to_float(pixels_of(view.style)), "float32").cpu()
    return pools


class Styles(nn.Module):
    """Renders a frozen front door's views, as they were rendered for the cache of features."""

    def __init__(
        self, pools: State, per_source: int, adain: AdaIN | None, kinds: Mapping[str, Kind]
    ) -> None:
        """`pools` come from `style_pools`. Without any, a model's file has nothing of this."""
        super().__init__()
        self.per_source, self.adain, self.kinds = per_source, adain, kinds
        # The pools are numbered, since an export holds the tensors' names and no source's name.
        self.names = sorted(pools)
        self.pools = nn.ParameterList(nn.Parameter(pools[name], False) for name in self.names)

    def forward(self, images: Tensor, view: View) -> Tensor:
        pool = self.pools[self.names.index(_pool_name(view))] if view.style else None
        return self.kinds[view.kind].render(view, images, pool, self.per_source, self.adain)


def kinds_of(method: type[Method]) -> Mapping[str, Kind]:
    return method.kinds if issubclass(method, FrontDoor) else KINDS


@dataclass
class Member:
    """A trained method, with the frozen parts that it reads. Members may share those modules."""

    card: MemberCard
    method: Method
    extractor: Extractor | None = None
    styles: Styles | None = None
    centring: Centring | None = None
    likeness: Likeness | None = None

    @property
    def stored_styles(self) -> Styles | None:
        return self.styles if self.styles and self.styles.names else None

    def drop_unused_views(self, plain: bool) -> None:
        """Drop the styles that no prediction reads. With `plain`, front doors stop mixing."""
        doors = [module for module in self.method.modules() if isinstance(module, FrontDoor)]
        for door in doors:
            if plain or not door.mixes:
                door.drop_views()
        if doors and not any(door.mixes for door in doors):
            self.styles = None


class _Column(NamedTuple):
    """The features of one view of the images. A module is named by its place in `WeightedMean`."""

    extractor: int
    styles: int | None = None
    view: View = View()


class Answers(NamedTuple):
    """What a model makes of a batch of images or, without the first dimension, of one image."""

    probabilities: Tensor
    likeness: Tensor
    """This is below 0 for an image that is unlike the training images of every member."""
    residuals: Tensor
    """How each image differs from its nearest class, by the first member that has a likeness."""


class WeightedMean(nn.Module):
    """The weighted mean of the members' probabilities.

    `forward` takes a batch for each of the card's `inputs`, as [n, 3, size, size] in [0, 1].
    """

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        inputs = list(dict.fromkeys(member.card.input for member in members))
        extractors = list(dict.fromkeys(one.extractor for one in members if one.extractor))
        styles = list(dict.fromkeys(one.styles for one in members if one.styles))
        self.methods = nn.ModuleList(member.method for member in members)
        self.extractors, self.styles = nn.ModuleList(extractors), nn.ModuleList(styles)
        # Tracing wraps each module, so `forward` knows the shared ones by number.
        self._plans: list[tuple[int, list[_Column]]] = []
        self._weights: dict[float, dict[int, float]] = {}
        """For each temperature, the weights of its members by their places."""
        self.means, self.likeness = nn.ParameterDict(), nn.ModuleDict()
        for place, member in enumerate(members):
            columns = [_Column(extractors.index(member.extractor))] if member.extractor else []
            if member.styles:
                number, views = styles.index(member.styles), views_of(member.card.config)[1:]
                columns += [_Column(columns[0].extractor, number, view) for view in views]
            self._plans.append((inputs.index(member.card.input), columns))
            self._weights.setdefault(member.card.temperature, {})[place] = member.card.weight
            if member.likeness:
                self.likeness[str(place)] = member.likeness
            if member.centring:
                means = member.centring.means[: len(columns)].clone()
                self.means[str(place)] = nn.Parameter(means, False)

    def forward(self, *batches: Tensor) -> Tensor:
        return self._probabilities(batches, self.frozen_features(*batches), {})

    def answers(self, *batches: Tensor) -> Answers:
        frozen = self.frozen_features(*batches)
        own = {
            place: cast(Method, self.methods[place]).features(batches[self._plans[place][0]])
            for place in map(int, self.likeness)
            if place not in frozen
        }
        probabilities = self._probabilities(batches, frozen, own)
        if not self.likeness:
            return Answers(probabilities, 0 * probabilities[:, 0], probabilities[:, :0])
        seen = {place: features[:, 0] for place, features in frozen.items()} | own
        found = [one(seen[int(place)].flatten(1)) for place, one in self.likeness.items()]
        return Answers(probabilities, torch.stack([one[0] for one in found]).amax(0), found[0][1])

    def _probabilities(
        self, batches: Sequence[Tensor], frozen: dict[int, Tensor], own: dict[int, Tensor]
    ) -> Tensor:
        """`own` has the features that members have already computed from the pixels."""

        def of_member(place: int) -> Tensor:
            method, images = cast(Method, self.methods[place]), batches[self._plans[place][0]]
            if place in own and type(method).predict is Method.predict:
                return method.classify(own[place]).log_softmax(dim=1).exp()
            if place not in frozen:
                return method.predict(Query(images)).exp()
            features = frozen[place]
            if str(place) in self.means:
                features = features - self.means[str(place)]
            return method.predict(_as_if_cached(images, features)).exp()

        shares = []
        for temperature, weights in self._weights.items():
            share = torch.stack([w * of_member(place) for place, w in weights.items()]).sum(dim=0)
            if temperature != 1:
                log_p = (share / sum(weights.values())).clamp_min(LEAST_PROBABILITY).log()
                share = sum(weights.values()) * (log_p / temperature).softmax(dim=1)
            shares.append(share)
        return torch.stack(shares).sum(dim=0)

    def frozen_features(self, *batches: Tensor) -> dict[int, Tensor]:
        """By each frozen member's place, its [images, columns, width] before any centring."""
        features: dict[_Column, Tensor] = {}
        stacked = {}
        for place, (batch, columns) in enumerate(self._plans):
            if columns:
                if columns[0] not in features:
                    features |= self._features(columns[0].extractor, batches[batch])
                stacked[place] = torch.stack([features[column] for column in columns], dim=1)
        return stacked

    def _features(self, number: int, images: Tensor) -> dict[_Column, Tensor]:
        """Compute, once each, the columns that any member reads from this extractor."""
        extractor = cast(Extractor, self.extractors[number])
        wanted = (column for _, columns in self._plans for column in columns)
        columns = dict.fromkeys(column for column in wanted if column.extractor == number)

        def redrawn(column: _Column, batch: Tensor) -> Tensor:
            if column.styles is None:
                return batch
            return self.styles[column.styles](batch, column.view)

        def features(column: _Column, batch: Tensor) -> Tensor:
            return extractor.features(redrawn(column, batch))

        # An export sends all views through in one pass, so that its graph holds the backbone once.
        if torch.compiler.is_exporting():
            views = torch.stack([redrawn(column, images) for column in columns], dim=1)
            together = extractor.features(views.flatten(0, 1)).unflatten(0, (-1, len(columns)))
            return dict(zip(columns, together.unbind(dim=1), strict=True))
        return {
            column: extractor.in_batches(partial(features, column), images, "float32")
            for column in columns
        }


def _as_if_cached(images: Tensor, features: Tensor) -> Query:
    """Build the query of a frozen run. `features` is [images, columns, width]."""
    n = images.shape[0]  # `len` would fix an export's batch size.
    rows = torch.arange(n)
    array = FeatureArray(features, pixel_hashes(images), rows)
    unlabelled = ImageSet("", array, rows, torch.zeros_like(rows), torch.full((1,), n))
    return Query(unlabelled.take(rows), unlabelled, rows)
