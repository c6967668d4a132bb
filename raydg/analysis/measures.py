"""Rules, which choose a study's winner, and metrics, which only change what is shown of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raydg.results.trials import OBJECTIVES, ON_TARGET, Score
from raydg.spec.names import match_name


class Rule(NamedTuple):
    """A score by which trials are ranked, with its names in a caption and on an axis."""

    name: str
    title: str
    label: str
    score: Score

    @property
    def scale(self) -> int:
        """Accuracies are shown in per cent, and a loss as it is."""
        return 1 if self.score.column == "val_loss" else 100

    def show(self, score: float) -> str:
        return f"{score:.3f}" if self.scale == 1 else f"{100 * score:.1f}"


SOURCE = Rule("source", "source validation accuracy", "Source validation", OBJECTIVES["val_acc"])
SHIFTED = Rule(
    "shifted", "shifted validation accuracy", "Shifted validation", OBJECTIVES["val_shifted"]
)
LOSS = Rule("loss", "source validation loss", "Validation loss", OBJECTIVES["val_loss"])
LODO = Rule("lodo", "leave-one-domain-out accuracy", "Left-out source", OBJECTIVES["lodo"])
LODO_BALANCED = Rule(
    "lodo-balanced",
    "balanced leave-one-domain-out accuracy",
    "Left-out source, balanced",
    OBJECTIVES["lodo_balanced"],
)
VAL_BALANCED = Rule(
    "balanced", "balanced validation accuracy", "Balanced validation", OBJECTIVES["val_balanced"]
)
WORST = Rule("worst", "worst-source validation accuracy", "Worst source", OBJECTIVES["val_worst"])
ORACLE = Rule("oracle", "target accuracy (oracle)", "Target accuracy", ON_TARGET)
RULES = {
    rule.name: rule
    for rule in (SOURCE, SHIFTED, LOSS, VAL_BALANCED, WORST, LODO, LODO_BALANCED, ORACLE)
}
RULE_OF_SCORE = {rule.score: rule for rule in RULES.values()}


class Metric(NamedTuple):
    """A score of one run on one domain."""

    name: str
    title: str
    meaning: str = ""
    of_classes: Callable[[np.ndarray], float] | None = None
    """Computes the score from the classes' accuracies. Plain accuracy is in a run's row."""


ACCURACY = Metric("accuracy", "accuracy")
BALANCED = Metric(
    "balanced",
    "balanced accuracy",
    "Balanced accuracy is a run's mean accuracy over the classes that have images.",
    np.nanmean,
)
WORST_CLASS = Metric(
    "worst-class",
    "worst-class accuracy",
    "Worst-class accuracy is that of each run's own worst class.",
    np.nanmin,
)
METRICS = {metric.name: metric for metric in (ACCURACY, BALANCED, WORST_CLASS)}


def metric_named(name: str) -> Metric:
    return METRICS[match_name(name, list(METRICS), "metric")]
