"""The one training loop. It is given the sources' images and nothing else."""

import copy
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from raydg.data.feed.images import ImageSet
from raydg.errors import RaydgError
from raydg.methods import Method, Scores
from raydg.training.evaluate import balanced_accuracy, predict_and_score
from raydg.training.trainer import Trainer
from raydg.wording import listed

_STEPS_PER_LOSS_CHECK = 100


class Diverged(RaydgError):
    """A loss or a weight is no longer finite."""


@dataclass(frozen=True)
class Checkpoint:
    """One validation of a run."""

    step: int
    train_loss: float
    val: Scores
    merit: float
    """What checkpoints are chosen by: accuracy, balanced where the classes are."""
    log_p: Tensor | None = field(compare=False, repr=False)
    """The predictions. They can be large, so a run's history leaves them out."""
    terms: dict[str, float] = field(default_factory=dict)
    """The mean of each number that the method has logged since the previous validation."""


def fit(method: Method, train: ImageSet, val: ImageSet) -> tuple[Checkpoint, list[Checkpoint]]:
    """Train, and leave `method` at the chosen checkpoint. Returns that one, and all of them."""
    trainer = Trainer(method, train)
    history: list[Checkpoint] = []
    probe = best = None
    if trainer.settings.keep_probe and trainer.settings.checkpoint == "best":
        probe = best = _Kept.of(method, _validated(method, val, 0, math.nan))
        history.append(replace(probe.checkpoint, log_p=None))
    while trainer.steps_done < trainer.total_steps and not method.stops_early:
        steps = min(trainer.eval_every, trainer.total_steps - trainer.steps_done)
        train_loss, terms = _train_for(trainer, steps)
        latest = _validated(method, val, trainer.steps_done, train_loss)
        history.append(replace(latest, log_p=None, terms=terms))
        if trainer.settings.checkpoint == "last":
            is_kept = trainer.steps_done == trainer.total_steps
        else:
            is_kept = best is None or latest.merit > best.checkpoint.merit
        if is_kept:
            best = _Kept.of(method, latest)
        with torch.no_grad():
            method.after_validation(latest.step, latest.val)
    with torch.no_grad(), trainer.optimizers.autocast():
        step = method.choose_weights()
    if best and step is None:
        return best.restore(method), history
    # The method chose its own weights or stopped early, so these weights may not have a score yet.
    own = _validated(method, val, step or trainer.steps_done, history[-1].train_loss)
    if probe and probe.checkpoint.merit > own.merit:
        return probe.restore(method), history
    return own, history


def logged_terms(history: list[Checkpoint]) -> list[dict[str, Any]]:
    """The `terms` of a stored curve: each has a name, and a value or None for each validation."""
    names = dict.fromkeys(name for point in history for name in point.terms)
    return [{"name": name, "means": [point.terms.get(name) for point in history]} for name in names]


class _Kept(NamedTuple):
    """A checkpoint with its weights."""

    checkpoint: Checkpoint
    state: dict[str, Any]

    @classmethod
    def of(cls, method: Method, checkpoint: Checkpoint) -> Self:
        return cls(checkpoint, copy.deepcopy(method.state_dict()))

    def restore(self, method: Method) -> Checkpoint:
        method.load_state_dict(self.state)
        return self.checkpoint


def _validated(method: Method, val: ImageSet, step: int, train_loss: float) -> Checkpoint:
    scores, log_p = predict_and_score(method, val)
    if not math.isfinite(scores.loss):
        raise Diverged(f"the validation loss is not finite at step {step}")
    balanced = method.config.train.balance_classes
    merit = balanced_accuracy(val.labels, log_p) if balanced else scores.acc
    return Checkpoint(step, train_loss, scores, merit, log_p)


def _train_for(trainer: Trainer, steps: int) -> tuple[float, dict[str, float]]:
    """Return the mean loss, and the mean of each term that the method logs.

    The sums stay on the device, since reading one would make the CPU wait for the GPU.
    """
    trainer.method.train()
    total = torch.zeros((), device=trainer.device)
    sums: dict[str, Tensor | float] = {}
    counts: Counter[str] = Counter()
    for step in range(1, steps + 1):
        with trainer.method.collecting_logs() as logged:
            total += trainer.step()
        for name, value in logged:
            sums[name] = sums.get(name, 0.0) + value
            counts[name] += 1
        if (step % _STEPS_PER_LOSS_CHECK == 0 or step == steps) and not total.isfinite():
            broken = [name for name, value in sums.items() if not math.isfinite(float(value))]
            also = f", nor are the logged terms {listed(broken)}" if broken else ""
            raise Diverged(f"the training loss is not finite by step {trainer.steps_done}{also}")
    return total.item() / steps, {name: float(sums[name]) / counts[name] for name in sums}
