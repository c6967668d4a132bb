"""The one training loop. It is given the sources' images and nothing else."""

import copy
import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from raydg.data.feed.images import ImageSet
from raydg.errors import RaydgError
from raydg.methods import Method, Scores
from raydg.training.evaluate import Evaluation, balanced_accuracy, predict_and_score
from raydg.training.resuming.keeper import Keeper, Timer
from raydg.training.resuming.state import State, state_bytes
from raydg.training.rungs import Bars, is_hopeless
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


class Stopped(Exception):
    """The run fell below one of its bars."""


@dataclass
class Progress:
    """What the loop knows between two steps, beside the method and its optimisers."""

    loss: Tensor
    """With `sums`, this stays on the device, since reading it would make the CPU wait for a GPU."""
    sums: dict[str, Tensor | float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    steps: int = 0
    """The fields so far cover the steps since the latest validation."""
    history: list[Checkpoint] = field(default_factory=list)
    probe: Checkpoint | None = None
    probe_weights: dict[str, Any] = field(default_factory=dict)
    kept: Checkpoint | None = None
    kept_weights: dict[str, Any] = field(default_factory=dict)


class Loop:
    """A run's training, which can be saved after any step."""

    def __init__(self, method: Method, train: ImageSet, val: ImageSet) -> None:
        self.method, self._val, self._trainer = method, val, Trainer(method, train)
        self.progress = Progress(torch.zeros((), device=self._trainer.device))
        self._began, self.earlier_seconds = time.perf_counter(), 0.0

    def resume(self, state: State) -> None:
        objects = self._objects()
        state.restore(objects, self.method.config, self._trainer.device)
        self._trainer.steps_done, self.earlier_seconds = objects["steps_done"], state.seconds

    def finish(self, keeper: Keeper | None = None, bars: Bars | None = None) -> Checkpoint:
        """Take the remaining steps, and leave the method at the checkpoint that is returned."""
        trainer, progress, total = self._trainer, self.progress, self._trainer.total_steps
        keeps_probe = trainer.settings.keep_probe and trainer.settings.checkpoint == "best"
        if (keeps_probe or not total) and not trainer.steps_done:
            progress.probe = progress.kept = _validated(self.method, self._val, 0, math.nan)
            progress.probe_weights = progress.kept_weights = copy.deepcopy(self.method.state_dict())
            progress.history.append(replace(progress.probe, evaluation=None))
        timer = Timer(keeper or Keeper(), trainer.steps_done, total)
        while trainer.steps_done < total and (progress.steps or not self.method.stops_early):
            self._step()
            if progress.steps == trainer.eval_every or trainer.steps_done == total:
                self._validate()
                if bars and is_hopeless(bars, self.curve(), total):
                    raise Stopped
            timer.after_step(trainer.steps_done, self.curve, self.state)
        return self._choose()

    def curve(self) -> dict[str, Any]:
        return curve_of(self.progress.history)

    def state(self) -> bytes:
        seconds = self.earlier_seconds + time.perf_counter() - self._began
        return state_bytes(self._objects(), self.method.config, self._trainer.device, seconds)

    def _objects(self) -> dict[str, Any]:
        of_trainer = {name: getattr(self._trainer, name) for name in ("optimizers", "augmenting")}
        own = {"progress": self.progress, "steps_done": self._trainer.steps_done}
        return {"method": self.method} | of_trainer | own

    def _step(self) -> None:
        trainer, progress = self._trainer, self.progress
        if not progress.steps:
            self.method.train()
        with self.method.collecting_logs() as logged:
            progress.loss += trainer.step()
        for name, value in logged:
            progress.sums[name] = progress.sums.get(name, 0.0) + value
            progress.counts[name] += 1
        progress.steps += 1
        if progress.steps % _STEPS_PER_LOSS_CHECK == 0:
            self._require_finite_loss()

    def _require_finite_loss(self) -> None:
        if not self.progress.loss.isfinite():
            sums, step = self.progress.sums, self._trainer.steps_done
            broken = [name for name, value in sums.items() if not math.isfinite(float(value))]
            also = f", nor are the logged terms {listed(broken)}" if broken else ""
            raise Diverged(f"the training loss is not finite by step {step}{also}")

    def _validate(self) -> None:
        trainer, progress = self._trainer, self.progress
        self._require_finite_loss()
        terms = {name: float(one) / progress.counts[name] for name, one in progress.sums.items()}
        loss = progress.loss.item() / progress.steps
        progress.loss, progress.steps = torch.zeros_like(progress.loss), 0
        progress.sums, progress.counts = {}, Counter()
        latest = _validated(self.method, self._val, trainer.steps_done, loss)
        progress.history.append(replace(latest, evaluation=None, terms=terms))
        is_best = progress.kept is None or latest.merit > progress.kept.merit
        is_last = trainer.steps_done == trainer.total_steps
        if is_best if trainer.settings.checkpoint == "best" else is_last:
            progress.kept, progress.kept_weights = latest, copy.deepcopy(self.method.state_dict())
        with torch.no_grad():
            self.method.after_validation(latest.step, latest.val)

    def _choose(self) -> Checkpoint:
        method, progress = self.method, self.progress
        with torch.no_grad(), self._trainer.optimizers.autocast():
            step = method.choose_weights()
        if progress.kept and step is None:
            _load(method, progress.kept_weights)
            return progress.kept
        # The method chose its own weights or stopped early, so these may not have a score yet.
        step, loss = step or self._trainer.steps_done, progress.history[-1].train_loss
        own = _validated(method, self._val, step, loss)
        if progress.probe and progress.probe.merit > own.merit:
            _load(method, progress.probe_weights)
            return progress.probe
        return own


def _load(method: Method, weights: dict[str, Any]) -> None:
    # The method's own state dict carries its layers' versions, which a saved state lacks.
    state = method.state_dict()
    state.clear()
    state.update(weights)
    method.load_state_dict(state)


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
