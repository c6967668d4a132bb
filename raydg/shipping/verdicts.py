"""A model's answers, with whether to trust each of them and the estimate as a whole."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor

from raydg.training.evaluate import predicted_classes
from raydg.training.predictions import NO_CLASS
from raydg.training.saved.likeness import Site
from raydg.training.saved.model import Key, Pixels, SavedModel
from raydg.wording import printable, some_of

log = logging.getLogger(__name__)
FEWEST_OF_A_SITE = 20


class Verdict(NamedTuple):
    """What a model says of one image."""

    probabilities: Tensor
    predicted: int
    name: str | None
    """The predicted class's name, or None if the probabilities are not numbers."""
    confidence: float
    unsure: bool


class Judge:
    """Marks the answers that cannot be expected to have `accuracy`, and watches their sites."""

    def __init__(self, model: SavedModel, accuracy: float) -> None:
        self._model, self._sites = model, defaultdict[str, Site](Site)
        self._least_confidence = model.card.calibration.least_confidence(accuracy)

    def verdicts(
        self, images: Iterator[tuple[Key, Pixels]], domain: Callable[[Key], str] = lambda _: ""
    ) -> Iterator[tuple[Key, Verdict]]:
        for key, (probabilities, likeness, residual) in self._model.classified(images, domain):
            self._sites[domain(key)].add(residual[None])
            predicted = int(predicted_classes(probabilities[None]))
            confidence = float(probabilities[predicted])
            is_sure = confidence >= self._least_confidence and float(likeness) >= 0
            name = None if predicted == NO_CLASS else self._model.card.classes[predicted]
            yield key, Verdict(probabilities, predicted, name, confidence, not is_sure)
        if far := self._far_sites():
            which = f"The images of {some_of(far)}" if any(far) else "These images"
            log.warning(
                "%s lie further from the sources than the sources lie from each other, so the "
                "model's estimate and its confidence do not hold for them.",
                printable(which),
            )

    @property
    def estimate_holds(self) -> bool | None:
        """This is None where the model has no estimate, or has seen too few images to tell."""
        return not self._far_sites() if self._judged_sites() else None

    def _judged_sites(self) -> dict[str, bool]:
        likeness = self._model.members[0].likeness
        if not likeness or likeness.reach.isinf() or not self._model.card.calibration.estimate:
            return {}
        large = {
            name: site for name, site in self._sites.items() if site.images >= FEWEST_OF_A_SITE
        }
        return {name: likeness.is_beyond_reach(site) for name, site in large.items()}

    def _far_sites(self) -> list[str]:
        return sorted(name for name, is_far in self._judged_sites().items() if is_far)
