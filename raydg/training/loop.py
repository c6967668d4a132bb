"""The one training loop. It is given the sources' images and nothing else."""

import copy
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from raydg.data.feed.images import ImageSet
from raydg.errors import RaydgError
from raydg.methods import Method, Scores
from raydg.training.evaluate import Evaluation, balanced_accuracy, predict_and_score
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
    """The score that checkpoints are chosen by: accuracy, or else balanced accuracy."""
    terms: dict[str, float] = field(default_factory=dict)
    """The mean of each number that the method has logged since the previous validation."""
    evaluation: Evaluation | None = field(default=None, compare=False, repr=False)
    """The scores with their predictions, which are too large for a run's history to keep."""


def fit(method: Method, train: ImageSet, val: ImageSet) -> tuple[Checkpoint, list[Checkpoint]]:
    """Train, and leave `method` at the chosen checkpoint. Return that one, and all of them."""
    trainer = Trainer(method, train)
    keeps_best = trainer.settings.checkpoint == "best"
    history: list[Checkpoint] = []
    probe = kept = None
    kept_weights: dict[str, Any] = {}
    if (trainer.settings.keep_probe and keeps_best) or not trainer.total_steps:
        probe = kept = _validated(method, val, 0, math.nan)
        probe_weights = kept_weights = copy.deepcopy(method.state_dict())
        history.append(replace(probe, evaluation=None))
    while trainer.steps_done < trainer.total_steps and not method.stops_early:
        steps = min(trainer.eval_every, trainer.total_steps - trainer.steps_done)
        train_loss, terms = _train_for(trainer, steps)
        latest = _validated(method, val, trainer.steps_done, train_loss)
        history.append(replace(latest, evaluation=None, terms=terms))
        is_best = kept is None or latest.merit > kept.merit
        is_last = trainer.steps_done == trainer.total_steps
        if is_best if keeps_best else is_last:
            kept, kept_weights = latest, copy.deepcopy(method.state_dict())
        with torch.no_grad():
            method.after_validation(latest.step, latest.val)
    with torch.no_grad(), trainer.optimizers.autocast():
        step = method.choose_weights()
    if kept and step is None:
        method.load_state_dict(kept_weights)
        return kept, history
    # The method chose its own weights or stopped early, so these weights may not have a score yet.
    own = _validated(method, val, step or trainer.steps_done, history[-1].train_loss)
    if probe and probe.merit > own.merit:
        method.load_state_dict(probe_weights)
        return probe, history
    return own, history


def curve_of(history: list[Checkpoint]) -> dict[str, Any]:
    """Return the columns of a stored curve. A term is None wherever the method did not log it."""
    names = dict.fromkeys(name for point in history for name in point.terms)
    terms = [{"name": name, "means": [p.terms.get(name) for p in history]} for name in names]
    return {
        "step": [point.step for point in history],
        "train_loss": [point.train_loss for point in history],
        "val_acc": [point.val.acc for point in history],
        "val_loss": [point.val.loss for point in history],
        "terms": terms,
    }


def _validated(method: Method, val: ImageSet, step: int, train_loss: float) -> Checkpoint:
    scores, log_p = evaluation = predict_and_score(method, val)
    if not math.isfinite(scores.loss):
        raise Diverged(f"the validation loss is not finite at step {step}")
    balanced = method.config.train.balance_classes
    merit = balanced_accuracy(val.labels, log_p) if balanced else scores.acc
    return Checkpoint(step, train_loss, scores, merit, evaluation=evaluation)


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
