"""Accuracies from confusion counts, which are lists of `true`, `predicted` and `count`.

An entry is one cell of the confusion matrix or, where `count` is left out, one image.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = Mapping[str, Any]
_WELL_BELOW = 0.05


def is_well_below(balanced: float, accuracy: float) -> bool:
    """Whether accuracy flatters a model that fails on the rarer classes, so that both are shown."""
    return accuracy - balanced >= _WELL_BELOW


def counts_of(stored: Iterable[Counts], domain: str | None) -> Counts:
    """From a row's `counts`, those of one target, or for None those of source validation."""
    return next(counts for counts in stored if counts["domain"] == domain)


def class_accuracies(counts: Counts, classes: int = 0) -> NDArray[np.float64]:
    """Exact for any number of classes. NaN for a class without images."""
    true, predicted = np.asarray(counts["true"]), np.asarray(counts["predicted"])
    count = np.asarray(counts.get("count", np.ones(len(true))))
    images = np.bincount(true, count, classes)
    right = np.bincount(true, count * (true == predicted), classes)
    return right / np.where(images > 0, images, np.nan)


def balanced_accuracy(counts: Counts) -> float:
    """The mean accuracy over the classes that have images."""
    return float(np.nanmean(class_accuracies(counts)))


def accuracy_interval(right: ArrayLike, images: ArrayLike) -> tuple[float, float]:
    """The 95% interval of the mean accuracy of some classes, from their counts of images.

    Two right and two wrong images are shared among the classes, so that a perfect score on a few
    is not certain (Price and Bonett, 2004). For one count that is Agresti and Coull's interval.
    """
    centre, variance = smoothed_accuracy(right, images)
    reach = 1.96 * variance**0.5
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def smoothed_accuracy(right: ArrayLike, images: ArrayLike) -> tuple[float, float]:
    """The centre of `accuracy_interval`, and its variance."""
    classes = np.size(images)
    padded = np.asarray(images) + 4 / classes
    accuracies = (np.asarray(right) + 2 / classes) / padded
    # A small class understates its own variance, and none can have more than a coin's.
    variances = np.minimum(accuracies * (1 - accuracies) / (padded - 1), 0.25)
    return float(accuracies.mean()), float(variances.sum() / classes**2)


def confusion_matrix(counts: Counts, classes: int) -> NDArray[np.int64]:
    """[true, predicted], with one more column for the errors that were too rare to keep apart."""
    matrix = np.zeros((classes, classes + 1), np.int64)
    matrix[counts["true"], counts["predicted"]] = counts["count"]  # Those are stored as -1.
    return matrix
