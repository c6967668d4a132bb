"""What a model of `train.centre: domain` keeps: its means, and a test of a new site's sample.

The mean of a sample that is mostly one class is that class's mean, and not the site's. Centred on
it, the sample's predictions look balanced, so they cannot show the fault. Its spread can: images of
one class differ little along the directions in which classes differ.
"""

import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import torch
from torch import Tensor

# Where the sources are themselves nearly one class, a site like them must still pass.
_MOST_OF_A_SOURCE = 0.8
_FEWEST_OF_A_CLASS = 5
_MOST_IMAGES = 4096
_TINY = 1e-12


class Centring(NamedTuple):
    """The tensors that centre one member of a model. They lie on the CPU."""

    means: Tensor
    """[1 + views, width]: those of one site, or of all sources until the model is adapted."""
    directions: Tensor
    """[classes, width]: the directions that part the sources' classes."""
    least_spread: Tensor
    """A sample whose `spread` is below this is taken to be mostly one class."""

    def mixedness(self, features: Tensor) -> float:
        """The spread of a sample's [images, width], as a multiple of the least that passes."""
        return spread(features, self.directions) / float(self.least_spread)


class Source(NamedTuple):
    """The features of one source's training images."""

    features: Tensor
    labels: Tensor


def at_least_two(sources: Sequence[Source]) -> list[Source]:
    """The two halves of a single source stand in for two."""
    if len(sources) > 1:
        return list(sources)
    return [Source(*(part[half::2] for part in sources[0])) for half in (0, 1)]


def calibrated(means: Tensor, sources: list[Source]) -> Centring:
    """Set the limit halfway, as a ratio, from a single class to the least spread of a whole source.

    Each source is centred on its own mean, and is measured along the others' directions, as a new
    site will be.
    """
    folds, wholes, singles = at_least_two(sources), [], []
    for source in folds:
        directions = _directions([other for other in folds if other is not source])
        wholes.append(spread(source.features, directions))
        classes = (source.features[source.labels == label] for label in source.labels.unique())
        singles += [spread(one, directions) for one in classes if len(one) >= _FEWEST_OF_A_CLASS]
    halfway = geometric_mean([geometric_mean(singles or wholes), min(wholes)])
    limit = min(halfway, _MOST_OF_A_SOURCE * min(wholes))
    return Centring(means, _directions(sources), torch.tensor(limit))


def spread(features: Tensor, directions: Tensor) -> float:
    """The share of a sample's variance that lies along the directions, each by its weight."""
    moved = features - features[0]  # Copies of one image then have no spread, not even by rounding.
    centred = moved - moved.mean(dim=0)
    along = (centred @ directions.T).square().sum() / centred.square().sum().clamp_min(_TINY)
    return max(float(along), _TINY)


def _directions(sources: list[Source]) -> Tensor:
    """Fisher's discriminants, with the covariance within classes shrunk halfway to a sphere.

    The differences of the classes' means alone would follow what varies within a class too.
    """
    features, labels = (torch.cat(parts) for parts in zip(*sources, strict=True))
    classes, places = labels.unique(return_inverse=True)
    means = torch.stack([features[labels == label].mean(dim=0) for label in classes])
    some = slice(None, None, math.ceil(len(labels) / _MOST_IMAGES))
    _, lengths, axes = torch.linalg.svd(features[some] - means[places[some]], full_matrices=False)
    variances = lengths.square()
    damping = variances / (variances + variances.sum() / features.shape[1]).clamp_min(_TINY)
    differences = means - means.mean(dim=0)
    directions = differences - (differences @ axes.T * damping) @ axes
    return directions / directions.norm().clamp_min(_TINY)
