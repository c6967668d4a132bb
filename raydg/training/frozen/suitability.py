"""Checking, before a search starts, that a user's own method can train on features."""

import torch
from torch import Tensor

from raydg.data.feed.images import FeatureArray
from raydg.data.feed.splits import Splits
from raydg.errors import InputError, machine_fault
from raydg.methods import Method
from raydg.models.neck import Standardise
from raydg.spec.plugin import place_in_method_file
from raydg.spec.run import RunConfig
from raydg.spec.space import Range, Space
from raydg.training.build import build_method, build_splits, method_class
from raydg.training.frozen.splits import random_splits
from raydg.training.runtime.device import CPU
from raydg.training.runtime.faults import describe
from raydg.training.runtime.global_state import fresh_globals
from raydg.training.trainer import Trainer

_WIDTH, _STEPS, _MOST_CHOICES = 12, 8, 8
# This is a whole run in a few steps, so that whatever ramps up during training is seen.
_BRIEF = {"precision": "float32", "lr": 1e-6, "steps": _STEPS, "epochs": None}


def require_no_pixels(run: RunConfig, space: Space) -> None:
    """Try the method at the first trial's setting, and at each choice or upper end of its space."""
    _check(run)
    for name in method_class(run).declares.params.keys() & space.keys():
        values = space[name]
        for value in [values.high] if isinstance(values, Range) else values[-_MOST_CHOICES:]:
            _check(run.model_copy(update={"params": run.params | {name: value}}))


def _check(run: RunConfig) -> None:
    """Refuse a method that treats its input as pixels.

    Flipping or clamping features raises no error, and is nonsense. So the method also trains on
    features in a disguise that only the network sees through, and must give the same outputs.
    """
    with fresh_globals():
        try:
            plain, again, disguised = (_outputs(run, disguise) for disguise in (False, False, True))
        except (Exception, SystemExit) as error:
            if machine_fault(error):
                raise
            raise InputError(_explain(error, run)) from error
    # A method whose two plain runs differ is not repeatable, so this test cannot judge it.
    if torch.allclose(plain, again) and not torch.allclose(plain, disguised, rtol=1e-3, atol=1e-3):
        raise InputError(
            f"{run.method} cannot run on a frozen backbone: it changes the pixels of its images, "
            "and would get features in their place. Give this method `train: {frozen: false}`."
        )


def _explain(error: BaseException, run: RunConfig) -> str:
    """Give the method's own error. Freezing is mentioned only if images do not cause it too."""
    message = f"{run.method} failed in a short test run. {describe(error, run.method_file)}"
    other, place = _error_on_images(run), place_in_method_file(error)
    if isinstance(other, type(error)) and place_in_method_file(other) == place:
        return message
    return (
        f"{message}\nThat does not happen on images. A frozen backbone gives a method features of "
        f"shape [n, width] in their place (in this test the width is {_WIDTH}), and has no inner "
        f"layers. If the method needs either, give it `train: {{frozen: false}}`."
    )


def _error_on_images(run: RunConfig) -> BaseException | None:
    """Train the method briefly on the real images, with a tiny network that is not frozen."""
    tiny = {"frozen": False, "backbone": "convnet", "width": 4, "weights": "none"}
    train = run.train.model_copy(update=_BRIEF | tiny | {"head_init": "random"})
    fingerprints = run.fingerprints.model_copy(update={"weights": None})
    run = run.model_copy(update={"train": train, "fingerprints": fingerprints, "bank": None})
    try:
        splits = build_splits(run, CPU)
        _train_and_predict(build_method(run, splits).train(), splits)
    except (Exception, SystemExit) as error:
        return error
    return None


def _outputs(run: RunConfig, disguise: bool) -> Tensor:
    run = run.model_copy(update={"train": run.train.model_copy(update=_BRIEF)})
    splits = random_splits(run, CPU, _WIDTH)
    method = build_method(run, splits).train()
    for name, weight in method.named_parameters():
        if name.endswith("classifier.weight"):  # A head of zeros would hide every difference.
            weight.data.normal_()
    if disguise:
        assert isinstance(splits.pixels, FeatureArray)
        splits.pixels.array.copy_(splits.pixels.array.roll(1, dims=-1) / 16 + 0.5)
        for first_layer in (m for m in method.modules() if isinstance(m, Standardise)):
            first_layer.register_forward_pre_hook(
                lambda _, x: (16 * (x[0] - 0.5)).roll(-1, dims=-1)
            )
    return _train_and_predict(method, splits)


def _train_and_predict(method: Method, splits: Splits) -> Tensor:
    trainer = Trainer(method, splits.train())
    losses = torch.stack([trainer.step() for _ in range(_STEPS)])
    with torch.no_grad():
        return torch.cat([losses, method.eval().predict(next(splits.val().chunks())).flatten()])
