"""SWAD (Cha et al., 2021): ERM, whose weights are averaged over every step of a loss valley.

The valley is found from the loss on source validation, of the weights in training:

- Its floor is the first validation that the next `Ns - 1` do not beat. The limit is `1 + r` times
  the mean of those `Ns` losses.
- It reaches back from there by up to `Ne - Ns` validations, while the loss is within the limit.
- It ends before the first `Ne` validations in a row over the limit. Training then stops.
- If the loss falls to the end, it is the steps since the last validation but one.

Unless BatchNorm is frozen, its statistics are estimated again. The average is then validated, and
gives the run's scores; `checkpoint_step` is the valley's end, and the curve is that of the weights
in training. `train.eval_every` and `train.checkpoint` play no part. Against the authors' code:

- Every step counts once. The code mostly counts the steps just before the floor twice, or not
  at all if `Ne ≤ Ns`. When the floor is within `Ne` of either end of the run it repeats others
  too, and its window can differ by a few validations.
- Validations are a share of the run: 50 are their every 100 steps of 5,001. The code also
  validates after the first step.
- BatchNorm's statistics come from one epoch, or from their 500 batches if that is less.
"""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import steps_per_epoch, training_steps
from raydg.data.feed.images import ImageSet
from raydg.methods import Batch, Declaration, Param, Scores
from raydg.methods.erm import ERM

_MOST_BATCHES_FOR_STATISTICS = 500


def valley(losses: Sequence[float], ns: int, ne: int, tolerance: float) -> range:
    """The validations in the valley so far. Each stands for the steps since the one before."""
    floors = (i for i in range(len(losses) - ns + 1) if losses[i] == min(losses[i : i + ns]))
    floor = next(floors, None)
    if floor is None:
        return range(0)
    limit = max(losses[floor], (1 + tolerance) * fmean(losses[floor : floor + ns]))
    entry = last = floor
    while entry > max(0, floor - (ne - ns)) and losses[entry - 1] <= limit:
        entry -= 1
    for i in range(floor + 1, len(losses)):
        if losses[i] <= limit and i - last <= ne:
            last = i
    return range(min(entry + 1, floor), last + 1)


class Stretch(NamedTuple):
    """The mean weights of some steps in a row, on the CPU."""

    weights: list[Tensor]
    steps: int
    last_step: int

    def joined(self, later: "Stretch") -> "Stretch":
        steps = self.steps + later.steps
        weights = torch._foreach_lerp(self.weights, later.weights, later.steps / steps)
        return Stretch(list(weights), steps, later.last_step)


class SWAD(ERM):
    """SWAD holds the mean weights of the valley so far, and of each stretch that may join it."""

    declares = Declaration(
        {
            "swad_optimum_patience": Param(3, low=1, meaning="Ns, in validations"),
            "swad_overfit_patience": Param(6, low=1, costly=True, meaning="Ne, in validations"),
            "swad_tolerance": Param(0.3, low=0, meaning="r"),
            "swad_validations": Param(50, low=1, meaning="Validations in a whole run"),
        },
        family="weight averaging",
        reference="Cha et al., 2021, SWAD: Domain Generalization by Seeking Flat Minima",
        checked="Same valleys as the authors' code at the defaults, weighted a little differently",
    )

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        self._train = train
        self._ns, self._ne = (self.params[f"swad_{n}_patience"] for n in ("optimum", "overfit"))
        self._mean = [p.detach().clone() for p in self.predicting_network.parameters()]
        self._steps = 0
        self._losses: list[float] = []
        self._recent: deque[Stretch] = deque(maxlen=max(self._ns, self._ne))
        self._valley = range(0)
        self._kept: Stretch | None = None

    def validation_interval(self, total_steps: int, usual: int) -> int:
        return max(1, round(total_steps / self.params["swad_validations"]))

    def after_step(self, batch: Batch) -> None:
        super().after_step(batch)
        self._steps += 1
        torch._foreach_lerp_(
            self._mean, list(self.predicting_network.parameters()), 1 / self._steps
        )

    def after_validation(self, step: int, scores: Scores) -> None:
        self._recent.append(self._stretch(step))
        self._losses.append(scores.loss)
        self._steps, count = 0, len(self._losses)
        grown = valley(self._losses, self._ns, self._ne, self.params["swad_tolerance"])
        for i in grown[len(self._valley) :]:
            stretch = self._recent[i - count]
            self._kept = self._kept.joined(stretch) if self._kept else stretch
        self._valley = grown
        self.stops_early = bool(grown) and count - grown.stop >= self._ne

    def choose_weights(self) -> int:
        kept, settings = self._kept or self._recent[-1], self.config.train
        for parameter, mean in zip(self.predicting_network.parameters(), kept.weights, strict=True):
            parameter.copy_(mean)
        if not settings.freeze_bn:
            count = min(steps_per_epoch(self._train, settings), _MOST_BATCHES_FOR_STATISTICS)
            steps = islice(training_steps(self._train, settings, False, self.config.seed), count)
            update_bn((batch.images for (batch,) in steps), self.predicting_network)
        self._recent.clear()
        return kept.last_step

    def fill_memory(self) -> None:
        self._recent.extend(self._stretch(0) for _ in range(max(self._ns, self._ne)))
        self._kept = self._stretch(0)

    def _stretch(self, last_step: int) -> Stretch:
        return Stretch([mean.cpu().clone() for mean in self._mean], self._steps, last_step)
