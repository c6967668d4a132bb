"""When a trial is losing clearly enough to stop it.

A trial's seeds are released in growing waves. It stops once its mean over n of N seeds trails the
leader's by more than 0.75·σ·√(1/n − 1/N), where σ is the seed deviation, pooled over the complete
trials. The bar moves by what those seeds did to every complete trial. Trial 0 is never stopped, and
a stopped trial cannot win.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

MARGIN = 0.75


class Race:
    """The bar that a trial must clear after each seed, set by the complete trials.

    After n of N seeds a trial is out if its mean trails the leader's by more than
    MARGIN·σ·√(1/n - 1/N). Seeds are paired: the bar moves by what those n seeds do to every trial.
    That effect is shrunk to the share of it that the trials agree on, because pairing on seeds that
    have no common effect would only add the leader's noise.
    """

    def __init__(self, complete: Sequence[Sequence[float]]) -> None:
        """`complete` is [trials, seeds], higher being better."""
        scores = np.array(complete)
        trials, seeds = scores.shape
        deviations = scores - scores.mean(axis=1, keepdims=True)
        effects = deviations.mean(axis=0)
        between = trials * float(effects @ effects) / (seeds - 1)
        if trials == 1:
            shared, variance = 0.5, between  # One trial cannot tell a seed's effect from noise.
        else:
            noise = float(((deviations - effects) ** 2).sum()) / ((trials - 1) * (seeds - 1))
            shared = 1 - noise / between if between > noise else 0.0
            variance = noise * (1 + shared / trials)
        n = np.arange(1, seeds + 1)
        expected = scores.mean(axis=1).max() + shared * effects.cumsum() / n
        self._bars = expected - MARGIN * np.sqrt(variance * (1 / n - 1 / seeds))

    def is_losing(self, scores: Sequence[float]) -> bool:
        """`scores` are a trial's first seeds."""
        return bool(fmean(scores) < self._bars[len(scores) - 1] - 1e-12)
