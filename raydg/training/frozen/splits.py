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


def frozen_splits(run: RunConfig, device: torch.device) -> FrozenSplits:
    """In a search the parts are in the cache by now. Outside one they are computed here."""
    missing = [part for part in parts_of(run) if not is_usable(part.path)]
    for number, part in enumerate(missing, 1):
        log.info("Computing features, part %d of %d.", number, len(missing))
        compute_part(part, device)
    return FrozenSplits.of(run, device, read=partial(compute_part, device=device))


def random_splits(run: RunConfig, device: torch.device, width: int) -> FrozenSplits:
    """Make up features of the right size, to try a method before any real ones exist."""

    def made_up(part: Part) -> dict[str, Tensor]:
        generator = generator_for(part.name)
        features = torch.randn(part.images, width, generator=generator)
        return {"features": features, "hashes": torch.arange(part.images) % HASHES}

    return FrozenSplits.of(run, device, read=made_up)
