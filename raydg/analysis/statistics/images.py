"""The variance that a score has because its images are a sample of their domain.

A run's *influences* say how far each image pulls its score. Two seeds' scores share only the luck
of the images, so the mean product of their influences is the variance that more seeds cannot
remove. What one seed alone does to an image is already in the spread over seeds.

Runs with no stored predictions, such as DomainBed's, get an interval over the seeds alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from raydg.analysis.measures import ACCURACY, WORST_CLASS
from raydg.analysis.scores import CellScores
from raydg.confusion import smoothed_accuracy

BySeed = dict[int, pd.DataFrame]
"""The images that count in each seed's score: whether each is `right`, and the `group` in which it
is averaged before the groups are."""


def of_cell(cell: CellScores, label: int | None = None) -> float:
    """The variance of a cell's mean, or of one class's accuracy, in squared points.

    This is NaN where a run stored no predictions.
    """
    runs = _counted(cell, label)
    return 100**2 * of_score(runs) if runs else math.nan


def of_gap(cell: CellScores, other: CellScores) -> float:
    """The same for the difference of two cells, paired by seed and by image."""
    first, second = _counted(cell), _counted(other)
    return 100**2 * of_difference(first, second) if first.keys() & second.keys() else math.nan


def of_average(variances: Sequence[float]) -> float:
    """Each target has images of its own."""
    return sum(variances) / len(variances) ** 2


def of_score(runs: BySeed) -> float:
    shared = _shared_variance(_influences(runs))
    return shared + sum(map(_unseen_variance, runs.values())) / len(runs)


def of_difference(first: BySeed, second: BySeed) -> float:
    gaps = _influences(first).sub(_influences(second), fill_value=0)
    return _shared_variance(gaps[sorted(first.keys() & second.keys())])


def _counted(cell: CellScores, label: int | None = None) -> BySeed:
    runs = {}
    for seed in cell.seeds:
        answers: Any = cell.study.answers(cell.names[seed], cell.target)
        if answers is None:
            return {}
        only = label
        if label is None and cell.metric == WORST_CLASS:
            only = answers.right.groupby(answers.label).mean().idxmin()
        answers = answers if only is None else answers[answers.label == only]
        if len(answers):
            runs[seed] = answers.assign(group=0 if cell.metric == ACCURACY else answers.label)
    return runs


def _influences(runs: BySeed) -> pd.DataFrame:
    """[images, seeds], with 0 for an image that a seed was not scored on."""
    columns = {}
    for seed, answers in runs.items():
        groups, right, sizes = _groups(answers)
        scales = len(sizes) * np.sqrt(sizes * (sizes - 1).clip(min=1))
        pulls = (answers.right.to_numpy() - (right / sizes)[groups]) / scales[groups]
        columns[seed] = pd.Series(pulls, answers.index)
    return pd.DataFrame(columns).fillna(0)


def _shared_variance(influences: pd.DataFrame) -> float:
    values, seeds = influences.fillna(0).to_numpy(), influences.shape[1]
    products = (values.sum(axis=1) ** 2).sum() - (values**2).sum()
    return max(round(float(products) / max(seeds * (seeds - 1), 1), 15), 0.0)


def _unseen_variance(answers: pd.DataFrame) -> float:
    """A few images that are nearly all right vary too little, so they gain what smoothing adds."""
    _, right, sizes = _groups(answers)
    seen = (right * (sizes - right) / sizes**2 / (sizes - 1).clip(min=1)).sum() / len(sizes) ** 2
    return max(smoothed_accuracy(right, sizes)[1] - float(seen), 0.0)


def _groups(answers: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's group, and each group's right answers and size."""
    _, groups, sizes = np.unique(answers.group.to_numpy(), return_inverse=True, return_counts=True)
    return groups, np.bincount(groups, answers.right.to_numpy()), sizes
