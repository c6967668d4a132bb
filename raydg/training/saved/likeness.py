"""Whether an image, or a whole site, is like what a model was trained on.

Features are scaled to unit length, and their part along the mean of all classes is removed. An
image is unlike if it then has a cosine below 0.24 with every class's mean, over all the sources and
in each one. Narrow features agree more by chance, so the limit is at least 4/√width. It is lowered
if it would fail over a tenth of the sources' own images, with each class counting about equally.
Distance is no test of one image, because a new style lies as far away as a new subject does.

A site of 20 images or more is far if it lies further from the sources than any of them lay from the
others. A fine-tuned network has seen all its sources, so it finds more sites far.

Only means are kept, and no difference of them gives a mean of fewer than three images.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.training.frozen.centring import Source, at_least_two

# A limit from held-out sources did worse than this constant: sources that are much alike set it too
# high for the next site. docs/results.md says how the constant was chosen.
_LEAST_COSINE = 0.24
_TIMES_CHANCE, _MOST_UNLIKE_OF_SOURCES = 4, 0.1
_FEWEST_OF_A_MEAN = 3
_MOST_FOLDS = 5


class Site:
    """The running mean of how one site's images differ from their nearest classes."""

    def __init__(self) -> None:
        self.images, self._sum, self._squares = 0, torch.zeros(()), 0.0

    def add(self, residuals: Tensor) -> Self:
        self.images += len(residuals)
        self._sum = self._sum + residuals.double().sum(dim=0)
        self._squares += float(residuals.double().square().sum())
        return self

    @property
    def mean(self) -> Tensor:
        return (self._sum / self.images).float()

    def distance(self, sites: Tensor) -> float:
        """The squared distance to the nearest of `sites`, less what a small sample adds to it."""
        variance = self._squares / self.images - float(self.mean.square().sum())
        nearest = float((sites.cpu() - self.mean).square().sum(dim=1).min())
        return nearest - variance / (self.images - 1)


class Likeness(nn.Module):
    """From features to a number that is below 0 for an image that is unlike the training images."""

    PARTS = frozenset({"classes", "by_source", "least_cosine", "sites", "reach"})
    classes: Tensor
    """[classes, width]: each class's mean."""
    by_source: Tensor
    """[means, width]: each class's mean in each source."""
    least_cosine: Tensor
    sites: Tensor
    """[sources, width]: each source's `Site.mean`."""
    reach: Tensor
    """The furthest that a held-out source lay from the others. It is infinite if unknown."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name in sorted(self.PARTS):
            self.register_buffer(name, tensors[name])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each image's likeness, and how the image differs from its nearest class."""
        return self.cosines(features) - self.least_cosine, self.residuals(features)

    def cosines(self, features: Tensor) -> Tensor:
        """Each image's highest cosine with a mean."""
        means = torch.cat([self.classes, self.by_source])
        return (self._distinctive(features) @ self._distinctive(means).T).amax(dim=1)

    def residuals(self, features: Tensor) -> Tensor:
        points = F.normalize(features, dim=1)
        nearest = (2 * points @ self.classes.T - self.classes.square().sum(dim=1)).argmax(dim=1)
        return points - self.classes[nearest]

    def is_beyond_reach(self, site: Site) -> bool:
        # A distance that is no number must not vouch for a site.
        return not site.distance(self.sites) <= float(self.reach)

    def _distinctive(self, points: Tensor) -> Tensor:
        # Subtracting the mean instead would turn every unrelated image towards the same class.
        shared = F.normalize(self.classes.mean(dim=0, keepdim=True), dim=1)
        return F.normalize(points - points @ shared.T @ shared, dim=1)


def likeness_of(sources: Sequence[Source]) -> Likeness | None:
    """Too few images give None."""
    if likeness := _without_limits(sources):
        limit = max(_LEAST_COSINE, _TIMES_CHANCE / math.sqrt(likeness.classes.shape[1]))
        # An image is near any mean that it is part of, so one half is judged by the other's means.
        judge = _without_limits(_half(sources, 0)) or likeness
        cosines = torch.cat([judge.cosines(features) for features, _ in _half(sources, 1)])
        likeness.least_cosine = cosines.quantile(_MOST_UNLIKE_OF_SOURCES).clamp_max(limit)
        distances = _distances_from_the_others(at_least_two(sources))
        likeness.reach = torch.tensor(max(distances, default=math.inf))
    return likeness


def _half(sources: Sequence[Source], which: int) -> list[Source]:
    """Every second image of each class."""
    ranks = torch.cat([source.labels for source in sources]).argsort(stable=True).argsort()
    taken = (ranks % 2 == which).split([len(source.labels) for source in sources])
    return [Source(x[rows], y[rows]) for (x, y), rows in zip(sources, taken, strict=True)]


def _distances_from_the_others(sources: Sequence[Source]) -> Iterator[float]:
    """Measure each source against the others, as a new site will be measured."""
    for fold in range(min(len(sources), _MOST_FOLDS)):
        others = _without_limits([one for i, one in enumerate(sources) if i % _MOST_FOLDS != fold])
        for features, _ in sources[fold::_MOST_FOLDS]:
            if others and len(others.sites) and len(features) >= _FEWEST_OF_A_MEAN:
                yield Site().add(others.residuals(features)).distance(others.sites)


def _without_limits(sources: Sequence[Source]) -> Likeness | None:
    points, labels = (torch.cat(parts) for parts in zip(*sources, strict=True))
    origins = torch.cat([torch.full_like(one.labels, i) for i, one in enumerate(sources)])
    points = F.normalize(points, dim=1)
    cells = labels * len(sources) + origins
    # A class's small cells count only together, and only in the class's mean. Otherwise one stored
    # mean, less some others, would show a small cell.
    is_large = _has_enough(cells)
    is_kept = is_large | _has_enough(2 * labels + is_large)
    classes = _means(points[is_kept], labels[is_kept])
    if len(classes) < 2 or not points.isfinite().all():
        return None
    likeness = Likeness(
        classes=classes,
        by_source=_means(points[is_large], cells[is_large]),
        least_cosine=torch.zeros(()),
        sites=torch.zeros(0),
        reach=torch.zeros(()),
    )
    likeness.sites = _means(likeness.residuals(points[is_large]), origins[is_large])
    return likeness


def _has_enough(groups: Tensor) -> Tensor:
    """For each image, whether its group is large enough for a mean."""
    return groups.bincount()[groups] >= _FEWEST_OF_A_MEAN


def _means(points: Tensor, groups: Tensor) -> Tensor:
    _, places, counts = groups.unique(return_inverse=True, return_counts=True)
    sums = points.new_zeros(len(counts), points.shape[1]).index_add(0, places, points)
    return sums / counts[:, None]
