import pytest
import torch
from torch.testing import assert_close

from raydg.data.feed.batches import steps_per_epoch, training_steps
from raydg.methods.swad import valley
from raydg.training.evaluate import evaluate
from raydg.training.trainer import Trainer
from tests.methods.runs import BATCH_NORM, configured, fit, keys, splits_of, untrained

OVER = [2.0] * 5


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([5, 4, 3, 2, 1, 1], []),  # the floor needs two more after it
        ([5, 4, 1, 1, 1], [2, 3, 4]),
        ([5, 1.2, 1.1, 1, 1, 1], [2, 3, 4, 5]),  # back to where it came within 1.3
        ([1.05, 1.04, 1.03, 1.02, 1.01, 1, 1, 1], [3, 4, 5, 6, 7]),  # but by three at most
        ([1, 1, 1, *OVER, 1.29, 1.31], range(9)),  # five over the limit do not end it
        ([1, 1, 1, *OVER, 2, 0.1], [0, 1, 2]),  # six do
    ],
)
def test_the_valley(losses, expected):
    assert list(valley(losses, 3, 6, 0.3)) == list(expected)


def weights_of(method):
    return torch.cat([p.detach().flatten() for p in method.predicting_network.parameters()])


def fitted(losses, *settings):
    """A run whose validations have these losses, and its weights after each step."""
    config = configured("swad", *settings)
    method, splits, weights, scripted = untrained(config), splits_of(config), [], iter(losses)
    after_step, after_validation = method.after_step, method.after_validation

    def record(batch):
        after_step(batch)
        weights.append(weights_of(method))

    method.after_step = record
    method.after_validation = lambda step, scores: after_validation(
        step, scores._replace(loss=next(scripted))
    )
    return method, *fit(method, splits.train(), splits.val()), torch.stack(weights)


@pytest.mark.parametrize(
    ("space", "losses", "first", "last", "stopped"),
    [
        ("", [9, 1, 1, 1, *OVER, 2], 3, 8, 20),
        ("", [9, 1, 1, 1, *OVER, 1, 1, 1, 1], 3, 25, 25),  # the last stretch is one step
        ("", range(20, 0, -1), 25, 25, 25),
        ("swad_overfit_patience: 1", [9, 1, 1, 1, 2], 3, 8, 10),
        ("swad_optimum_patience: 1", [9, *[12] * 6], 1, 2, 14),
        ("swad_tolerance: 1.5", [9, 1, 1, 1, *OVER, 2, 3, 3, 3], 3, 20, 25),
    ],
)
def test_the_kept_model_is_the_mean_of_the_valleys_steps_and_gives_the_scores(
    space, losses, first, last, stopped
):
    settings = keys("train", steps=25, width=4, average=bool(space))  # with and without
    method, chosen, history, weights = fitted(
        losses, *settings, f"space={{swad_validations: 12, {space}}}"
    )
    assert (chosen.step, history[-1].step, len(weights)) == (last, stopped, stopped)
    assert_close(weights_of(method), weights[first - 1 : last].mean(dim=0))
    assert chosen.val == evaluate(method, splits_of(method.config).val())


@pytest.mark.parametrize("frozen", [False, True])
def test_batch_norm_is_estimated_for_the_average_unless_frozen(frozen):
    method, *_ = fitted([1] * 3, *BATCH_NORM, *keys("train", steps=3, freeze_bn=frozen))
    config, backbone, seen = method.config, method.network.backbone, []
    train = splits_of(config).train()
    steps = training_steps(train, config.train, False, config.seed)
    for _ in range(steps_per_epoch(train, config.train)):
        seen.append(backbone.conv1[0](method.network.normalise(next(steps)[0].images)))
    mean = torch.cat(seen).mean(dim=(0, 2, 3))
    assert_close(backbone.conv1[1].running_mean, 0 * mean if frozen else mean)


def test_under_domainbeds_length_it_validates_every_100_steps():
    config = configured("swad", *keys("train", steps=5001, eval_every=300))
    assert Trainer(untrained(config), splits_of(config).train()).eval_every == 100
