"""How far to trust a configuration, from its runs that each held one source out. No torch.

Every source counts equally, since each stands for one new site.

The temperature is fitted so that confidence matched accuracy on those sources, and changes no
predicted class. It stays at 1 where under 24 of many classes were stored. The limit for an accuracy
is the lowest confidence from which the answers had that accuracy, with one more counted as wrong.
With no held-out source, the limit is the accuracy itself. An ensemble or a soup carries the
estimate and the temperature of its single runs. A model from `combine_models`, an export with
`--plain` and a model that awaits adapting have no estimate.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from raydg.errors import InputError

LEAST_PROBABILITY = 1e-30
"""A temperature acts on probabilities no lower than this, which float32 still holds."""
NO_ESTIMATE = "There is no estimate for a new site, since no held-out source scored this model."
_TEMPERATURES = (0.1, 50.0)
_ENOUGH_CLASSES = 24
_CONFIDENCES = [step / 100 for step in range(100)] + [0.995, 0.999, 0.9999]
Floats = NDArray[np.float64]


class Estimate(BaseModel):
    """Accuracies on each source while it was held out, as fractions and as means over seeds."""

    accuracy: float
    balanced_accuracy: float | None
    """This is None for runs from before raydg stored it."""
    worst: float
    per_domain: dict[str, float]
    per_domain_balanced: dict[str, float]

    def __str__(self) -> str:
        each = ", ".join(f"{name} {accuracy:.1%}" for name, accuracy in self.per_domain.items())
        return (
            f"On a source that it had not seen, this configuration was right {self.accuracy:.1%} "
            f"of the time on average, and {self.worst:.1%} at worst ({each})."
        )


class Threshold(BaseModel):
    """What answering only the images of at least this confidence gave on held-out sources."""

    confidence: float
    answered: float
    accuracy: float
    reaches: float
    """The accuracy with one more wrong answer, so that a few lucky images promise nothing."""


class Calibration(BaseModel):
    """The part of a model's card that comes from held-out sources."""

    estimate: Estimate | None = None
    thresholds: list[Threshold] = []
    """Each reaches a higher accuracy than the one before, and answers fewer images."""

    def threshold_for(self, accuracy: float) -> Threshold | None:
        return next((one for one in self.thresholds if one.reaches >= accuracy), None)

    def least_confidence(self, accuracy: float) -> float:
        """An answer of lower confidence is unsure. Without thresholds it counts at face value."""
        if not 0 <= accuracy < 1:
            raise InputError(f"The accuracy is a fraction below 1, such as 0.95, not {accuracy}.")
        if not self.thresholds:
            return accuracy
        threshold = self.threshold_for(accuracy)
        return threshold.confidence if threshold else math.inf

    def describe(self, accuracy: float) -> list[str]:
        """The estimate, and which answers are unsure, in words."""
        return [str(self.estimate or NO_ESTIMATE), self._describe_threshold(accuracy)]

    def _describe_threshold(self, accuracy: float) -> str:
        if not self.thresholds:
            return (
                "Its confidence was not checked on held-out sources, and may be too high at a new "
                f"site. An answer below {accuracy:g} is unsure."
            )
        if found := self.threshold_for(accuracy):
            return (
                f"An answer of confidence below {found.confidence:g} is unsure. On held-out "
                f"sources, {found.answered:.0%} of the answers passed that limit, and "
                f"{found.accuracy:.1%} of those were right."
            )
        best = self.thresholds[-1]
        return (
            f"No confidence gave an accuracy of {accuracy:g} on held-out sources, so every answer "
            f"is unsure. --accuracy {math.floor(100 * best.reaches) / 100:g} can be had."
        )


class _Fold(NamedTuple):
    """One run's answers on the source that it held out."""

    gaps: Floats
    """[images, stored classes + 1]: how far each log-probability lies below the highest."""
    repeats: Floats
    """The classes that each column of `gaps` stands for. The last has all that were not stored."""
    right: NDArray[np.bool_]

    def confidence(self, temperature: float) -> Floats:
        return np.asarray(1 / (np.exp(self.gaps / temperature) @ self.repeats))


def calibrate(by_source: Mapping[str, Sequence[pa.Table]]) -> tuple[float, list[Threshold]]:
    """Return the temperature and the thresholds. Each table has one run's predictions."""
    from scipy.optimize import minimize_scalar

    tables = [(table, len(runs)) for runs in by_source.values() for table in runs]
    folds = [_fold(table) for table, _ in tables]
    right = np.concatenate([fold.right for fold in folds])
    # Seeds repeat the same images, so the weights sum to the number of images that they are worth.
    images = len(by_source) ** 2 / sum(1 / len(runs[0]) for runs in by_source.values())
    weights = np.concatenate([np.full(len(table), 1 / len(table) / runs) for table, runs in tables])
    weights *= images / weights.sum()
    # Platt's soft targets keep a few images that are all right from proving certainty.
    targets = (images * right + 1) / (images + 2)

    def confidence(temperature: float) -> Floats:
        return np.concatenate([fold.confidence(temperature) for fold in folds])

    def loss(log_temperature: float) -> float:
        """Only the answer is judged, since the true class may be one that the run lacked."""
        p = confidence(math.exp(log_temperature)).clip(1e-12, 1 - 1e-12)
        return float(-weights @ (targets * np.log(p) + (1 - targets) * np.log1p(-p)))

    best = minimize_scalar(loss, bounds=tuple(np.log(_TEMPERATURES)), method="bounded")
    # A temperature lifts the unlikely classes, so it cannot be judged where few were stored.
    is_known = all(not fold.repeats[-1] or len(fold.repeats) > _ENOUGH_CLASSES for fold in folds)
    temperature = round(math.exp(best.x), 6) if is_known else 1.0
    return temperature, _thresholds(confidence(temperature), right, weights)


def calibration_error(confidence: Floats, right: NDArray[np.bool_], bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, in bins of confidence (Guo et al., 2017)."""
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def _fold(predictions: pa.Table) -> _Fold:
    classes, log_p = (
        pc.list_flatten(predictions[name]).to_numpy().reshape(len(predictions), -1)
        for name in ("classes", "log_probabilities")
    )
    log_p = np.nan_to_num(log_p.astype(np.float64)).clip(math.log(LEAST_PROBABILITY))
    unstored = len(np.unique(classes)) - classes.shape[1]
    rest = (1 - np.exp(log_p).sum(axis=1)).clip(LEAST_PROBABILITY) / max(unstored, 1)
    log_p = np.column_stack([log_p, np.log(rest)])
    repeats = np.append(np.ones(classes.shape[1]), max(unstored, 0))
    return _Fold(log_p - log_p[:, :1], repeats, classes[:, 0] == predictions["label"].to_numpy())


def _thresholds(confidence: Floats, right: NDArray[np.bool_], weights: Floats) -> list[Threshold]:
    found: list[Threshold] = []
    for least in _CONFIDENCES:
        kept = confidence >= least
        answered, correct = weights[kept].sum(), weights[kept & right].sum()
        reaches = round(correct / (answered + 1), 6)
        if not found or reaches > found[-1].reaches:
            share, accuracy = round(answered / weights.sum(), 6), round(correct / answered, 6)
            found.append(
                Threshold(confidence=least, answered=share, accuracy=accuracy, reaches=reaches)
            )
    return found
