"""Whether an image, or a whole site, is like what a model was trained on.

Features are scaled to unit length, and the directions in which one class varies are damped. An
image is unlike if it then points towards no class, as all the sources or any one of them show it,
or if it lies far from every class. The first test tells other subjects from other styles, and the
second serves where all classes look much the same. Only means and axes are kept, and no difference
of the means gives a mean of fewer than three images.

Each source is measured against the others. Of its images that point to their own class, at most a
tenth fail the first test and a hundredth the second. A fine-tuned network has seen all its sources,
and a single source is judged by its own halves, so their limits are likely to be strict at a new
site. A site of 20 images or more is far if it lies further from the sources than any of them lay
from the others.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.training.frozen.centring import Source, at_least_two

# Of the images of held-out sources that point to their own class, each test may fail so many.
_TURNED_AWAY, _FAR_AWAY = 0.1, 0.01
_FEWEST_OF_A_MEAN, _FEWEST_RIGHT = 3, 20
_IMAGES_PER_AXIS, _MOST_AXES = 10, 256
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
        if not len(sites):
            return math.inf
        variance = self._squares / self.images - float(self.mean.square().sum())
        nearest = float((sites.cpu() - self.mean).square().sum(dim=1).min())
        return nearest - variance / (self.images - 1)


class Likeness(nn.Module):
    """From features to a number that is below 0 for an image that is unlike the training images."""

    PARTS = frozenset({"centre", "axes", "classes", "directions", "limits", "sites", "reach"})
    centre: Tensor
    axes: Tensor
    """[axes, width]: the directions to damp, each as long as its damping asks."""
    classes: Tensor
    directions: Tensor
    """[means, width]: unit vectors towards each class, and towards each source's mean of it."""
    limits: Tensor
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
        measures, residuals = self.measures(features)
        return (measures - self.limits).amin(dim=1), residuals

    def measures(self, features: Tensor) -> tuple[Tensor, Tensor]:
        points = self._points(features)
        residuals, cosine = _residuals(points, self.classes), self._cosines(points).amax(dim=1)
        return torch.stack([cosine, -residuals.square().sum(dim=1)], dim=1), residuals

    def pointed_to(self, features: Tensor) -> Tensor:
        """For each image, the row of `directions` that it points towards."""
        return self._cosines(self._points(features)).argmax(dim=1)

    def is_beyond_reach(self, site: Site) -> bool:
        # A distance that is no number must not vouch for a site.
        return not site.distance(self.sites) <= float(self.reach)

    def _points(self, features: Tensor) -> Tensor:
        return _damped(F.normalize(features, dim=1) - self.centre, self.axes)

    def _cosines(self, points: Tensor) -> Tensor:
        return F.normalize(points, dim=1) @ self.directions.T


def likeness_of(sources: Sequence[Source]) -> Likeness | None:
    """Set the limits by measuring each source against the others, as a new site will be measured.

    Too few images give None.
    """
    fitted, held_out = _without_limits(sources), list(_against_the_others(at_least_two(sources)))
    if not fitted or not held_out:
        return None
    likeness, _ = fitted
    by_source, rights, distances = zip(*held_out, strict=True)
    measures, is_right = torch.cat(by_source), torch.cat(rights)
    # The images that would get wrong answers must not widen the limits.
    cosines, nearness = (measures[is_right] if is_right.sum() >= _FEWEST_RIGHT else measures).T
    # Where sources are much alike, even their lowest cosines are high, and those need not fail.
    least_cosine = cosines.quantile(_TURNED_AWAY).minimum(cosines.median() / 2)
    likeness.limits = torch.stack([least_cosine, nearness.quantile(_FAR_AWAY)])
    likeness.reach = torch.tensor(max(distances))
    return likeness


def _against_the_others(sources: Sequence[Source]) -> Iterator[tuple[Tensor, Tensor, float]]:
    """For each source: its images' measures, which point to their own class, and its distance."""
    for fold in range(min(len(sources), _MOST_FOLDS)):
        rest = [source for i, source in enumerate(sources) if i % _MOST_FOLDS != fold]
        if not (fitted := _without_limits(rest)):
            continue
        others, labels = fitted
        for source in sources[fold::_MOST_FOLDS]:
            if len(source.labels) >= _FEWEST_OF_A_MEAN:
                measures, residuals = others.measures(source.features)
                is_right = labels[others.pointed_to(source.features)] == source.labels
                yield measures, is_right, Site().add(residuals).distance(others.sites)


def _without_limits(sources: Sequence[Source]) -> tuple[Likeness, Tensor] | None:
    """Return a likeness, and the label of each of its directions."""
    features, labels = (torch.cat(parts) for parts in zip(*sources, strict=True))
    origins = torch.cat([torch.full_like(one.labels, i) for i, one in enumerate(sources)])
    cells = labels * len(sources) + origins
    # A class's small cells count only together, and only in the class's mean. Otherwise one stored
    # mean, less some others, would show a small cell.
    is_large = _has_enough(cells)
    is_kept = is_large | _has_enough(2 * labels + is_large)
    kept, places = labels[is_kept].unique(return_inverse=True)
    if len(kept) < 2 or not features.isfinite().all():
        return None
    features = F.normalize(features, dim=1)
    means = _means(features[is_kept], places)
    axes, centre = _axes(features[is_kept] - means[places]), means.mean(dim=0)
    points = _damped(torch.cat([means, _means(features[is_large], cells[is_large])]) - centre, axes)
    classes = points[: len(kept)].clone()
    residuals = _residuals(_damped(features[is_large] - centre, axes), classes)
    likeness = Likeness(
        centre=centre,
        axes=axes,
        classes=classes,
        directions=F.normalize(points, dim=1),
        limits=torch.zeros(2),
        sites=_means(residuals, origins[is_large]),
        reach=torch.tensor(math.inf),
    )
    return likeness, torch.cat([kept, cells[is_large].unique() // len(sources)])


def _has_enough(groups: Tensor) -> Tensor:
    """For each image, whether its group is large enough for a mean."""
    return groups.bincount()[groups] >= _FEWEST_OF_A_MEAN


def _means(points: Tensor, groups: Tensor) -> Tensor:
    _, places, counts = groups.unique(return_inverse=True, return_counts=True)
    sums = points.new_zeros(len(counts), points.shape[1]).index_add(0, places, points)
    return sums / counts[:, None]


def _axes(deviations: Tensor) -> Tensor:
    """Whitening, by a covariance that is shrunk halfway to a sphere."""
    variances, axes = torch.linalg.eigh(deviations.double().T @ deviations.double())
    usual = variances.mean().clamp_min(1e-12)
    damping = 1 - (usual / (variances.clamp_min(0) + usual)).sqrt()
    count = min(max(len(deviations) // _IMAGES_PER_AXIS, 1), _MOST_AXES)
    return (axes * damping.sqrt()).T[-count:].float().contiguous()


def _residuals(points: Tensor, classes: Tensor) -> Tensor:
    nearest = (2 * points @ classes.T - classes.square().sum(dim=1)).argmax(dim=1)
    return points - classes[nearest]


def _damped(points: Tensor, axes: Tensor) -> Tensor:
    return points - points @ axes.T @ axes
