"""The splits of a run on a frozen backbone, in which features stand for the images."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor

from raydg.cache import is_usable
from raydg.data.feed.arrays import Arrays
from raydg.data.feed.images import FeatureArray, ImageSet, generator_for
from raydg.models.neck import Standardise, frozen_network
from raydg.models.network import Network
from raydg.spec.run import RunConfig
from raydg.style.draws import HASHES
from raydg.training.frozen.centring import Centring, Source, calibrated
from raydg.training.frozen.extractor import compute_part
from raydg.training.frozen.parts import Part, covered_rows, parts_of, views_of
from raydg.training.splits import RunSplits

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrozenSplits(RunSplits):
    """The same images as `RunSplits` gives, each as the frozen backbone's features."""

    read: Callable[[Part], dict[str, Tensor]]
    """This function returns a part's `features` and `hashes`."""

    @property
    def feature_width(self) -> int:
        return self.pixels.array.shape[-1]

    @property
    def threads(self) -> int:
        return 1  # A neck is too small to share between threads.

    def network(self, config: RunConfig) -> Network:
        network = frozen_network(self.feature_width, config.train.neck, len(self.dataset.classes))
        train = self.train()
        cast(Standardise, network.normalise).fit(train.take(torch.arange(len(train))))
        return network

    def shifted_val(self, arrays: Arrays) -> ImageSet:
        val = self.val()
        return replace(val, key=f"{val.key}-shifted", pixels=self._features(shifted=True))

    @cached_property
    def pixels(self) -> FeatureArray:
        return self.uncentred()

    def uncentred(self) -> FeatureArray:
        return self._features(shifted=False)

    def _features(self, shifted: bool) -> FeatureArray:
        """Gather the parts into one array of [images, views, width]."""
        parts = [part for part in parts_of(self.run) if part.shifted == shifted]
        columns = {view: column for column, view in enumerate(views_of(self.run))}
        rows = {
            domain: torch.from_numpy(covered_rows(self.run.reading, domain, shifted))
            for domain in dict.fromkeys(part.domain for part in parts)
        }
        held = torch.cat(list(rows.values()))
        # A row that has no features gets a place beyond the array, so that reading it fails.
        places = torch.full((len(self.dataset.labels),), len(held))
        places[held] = torch.arange(len(held))
        width = self.read(parts[0])["features"].shape[1]
        features, hashes = torch.empty(len(held), len(columns), width), torch.empty_like(held)
        for part in parts:
            stored, start = self.read(part), int(places[rows[part.domain][part.first]])
            features[start : start + part.images, columns[part.view]] = stored["features"]
            hashes[start : start + part.images] = stored["hashes"]
        return FeatureArray(features.to(self.device), hashes.to(self.device), places)


@dataclass(frozen=True)
class CentredSplits(FrozenSplits):
    """Under `train.centre: domain`, each domain's features are less their mean, column by column.

    A source's mean is that of its training images, and any other domain's that of the images that
    it is scored on. No mean reads a label or another domain.
    """

    @property
    def pixels(self) -> FeatureArray:
        return self._centred[0]

    def shifted_val(self, arrays: Arrays) -> ImageSet:
        shifted, means = super().shifted_val(arrays), self._centred[1]
        for source in self.sources:
            cast(FeatureArray, shifted.pixels).subtract(self.split(source)[1], means[source])
        return shifted

    @cached_property
    def centring(self) -> Centring:
        """What a model keeps, which comes from the sources alone."""
        train, means = self.train(), self._centred[1]
        sizes = train.sizes.tolist()
        sums = [size * means[source] for source, size in zip(self.sources, sizes, strict=True)]
        by_source = torch.arange(len(train)).split(sizes)
        sources = [Source(train.take(index).cpu(), train.labels[index]) for index in by_source]
        return calibrated(torch.stack(sums).sum(dim=0).cpu() / len(train), sources)

    @cached_property
    def _centred(self) -> tuple[FeatureArray, dict[str, Tensor]]:
        features, means = self.uncentred(), {}
        for domain in [*self.sources, *self.dataset.besides(self.sources)]:
            rows = self.training_rows(domain) if domain in self.sources else self.test_rows(domain)
            if len(rows):
                means[domain] = features.mean(rows)
                features.subtract(torch.cat(self.split(domain)), means[domain])
        return features, means


def frozen_splits(run: RunConfig, device: torch.device) -> FrozenSplits:
    """In a search the parts are in the cache by now. Outside one they are computed here."""
    missing = [part for part in parts_of(run) if not is_usable(part.path)]
    for number, part in enumerate(missing, 1):
        log.info("Computing features, part %d of %d.", number, len(missing))
        compute_part(part, device)
    kind = CentredSplits if run.train.centre == "domain" else FrozenSplits
    return kind.of(run, device, read=partial(compute_part, device=device))


def random_splits(run: RunConfig, device: torch.device, width: int) -> FrozenSplits:
    """Make up features of the right size, to try a method before any real ones exist."""

    def made_up(part: Part) -> dict[str, Tensor]:
        generator = generator_for(part.name)
        features = torch.randn(part.images, width, generator=generator)
        return {"features": features, "hashes": torch.arange(part.images) % HASHES}

    return FrozenSplits.of(run, device, read=made_up)
