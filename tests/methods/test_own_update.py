"""Methods that own their update: the examples against their equations, and the hooks."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from raydg.training.evaluate import evaluate
from raydg.training.trainer import Trainer
from tests.methods.runs import configured, first_batch, fit, keys, splits_of, untrained, update

LR = 0.1
PLAIN_SGD = keys("train", optimizer="sgd", lr=LR, momentum=0, weight_decay=0, batch_size=16)


def descended(module, loss, lr=LR):
    """A copy of `module`, one plain step down `loss`."""
    moved = copy.deepcopy(module)
    gradients = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)
    for parameter, gradient in zip(moved.parameters(), gradients, strict=True):
        parameter.data -= lr * gradient
    return moved


def test_dann_steps_its_adversary_and_then_the_network_against_it():
    config = configured(
        "own-dann", *PLAIN_SGD, "space={adversary_lr_factor: 3, adversary_weight: 1}"
    )
    method, batch = untrained(config), first_batch(config)
    method.progress = 0.1
    features = method.network.features(batch.images)
    detected = F.cross_entropy(method.adversary(features), batch.domains)
    adversary = descended(method.adversary, detected, 3 * LR)
    loss = F.cross_entropy(method.network.classify(features), batch.labels)
    loss -= (2 / (1 + math.exp(-1)) - 1) * F.cross_entropy(adversary(features), batch.domains)
    network = descended(method.network, loss)
    update(method, batch)
    assert_close(method.adversary.state_dict(), adversary.state_dict())
    assert_close(method.network.state_dict(), network.state_dict())


def test_mldg_adds_the_held_out_sources_gradient_after_a_trial_step():
    config = configured("own-mldg", *PLAIN_SGD, "space.meta_weight=0.5")
    method, batch = untrained(config), first_batch(config)
    draw = torch.randint(16, (), generator=method.generator.clone_state())
    held_out = batch.domains == batch.domains[draw]

    def loss(network, rows):
        return F.cross_entropy(network(batch.images[rows]), batch.labels[rows])

    trial = descended(method.network, loss(method.network, ~held_out))
    expected = descended(trial, 0.5 * loss(trial, held_out))
    update(method, batch)
    assert_close(method.network.state_dict(), expected.state_dict())


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_after_a_reset_an_optimiser_steps_as_a_new_one(optimizer):
    config = configured("erm", f"train.optimizer={optimizer}")
    method, batch = untrained(config), first_batch(config)
    optimizers = Trainer(method, splits_of(config).train()).optimizers
    method.step_optimizers(batch, optimizers)
    (fresh := untrained(config)).load_state_dict(method.state_dict())
    optimizers.reset()
    method.step_optimizers(batch, optimizers)
    update(fresh, batch)
    assert_close(method.state_dict(), fresh.state_dict(), rtol=0, atol=0)


def test_every_groups_rate_follows_the_schedule():
    config = configured("own-dann", *PLAIN_SGD, "space.adversary_lr_factor=3", "train.steps=2")
    trainer = Trainer(untrained(config), splits_of(config).train())
    trainer.step(), trainer.step()
    rates = [one.param_groups[0]["lr"] for one in trainer.optimizers._by_name.values()]
    assert rates == pytest.approx([LR / 2, 3 * LR / 2])


@pytest.mark.parametrize("checkpoint", ["best", "last"])
def test_the_hook_sees_each_validation_and_cannot_part_scores_from_weights(checkpoint):
    config = configured("erm", *keys("train", steps=4, eval_every=2, checkpoint=checkpoint))
    method, splits, seen = untrained(config), splits_of(config), []

    def spoil(step, scores):
        seen.append((step, scores))
        method.network.classifier.weight.mul_(-1)

    method.after_validation = spoil
    chosen, history = fit(method, splits.train(), splits.val())
    assert seen == [(point.step, point.val) for point in history] and len(seen) == 2
    assert evaluate(method, splits.val()) == chosen.val


def test_a_method_that_borrows_a_declaration_keeps_its_plain_defaults(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from raydg.methods.ccm import CCM\nclass Mine(CCM):\n    declares = CCM.declares\n"
    )
    params = configured("erm", f"methods={path}").params
    assert (params["queue_size"], params["temperature"]) == (384, 0.07)
