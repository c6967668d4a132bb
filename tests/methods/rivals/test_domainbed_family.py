"""DomainBed's methods against literal versions of their equations, on three sources."""

import copy
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from raydg.methods import Batch, Optimizers, Setup
from raydg.methods.cdann import class_balanced
from raydg.methods.mldg import meta_pairs
from raydg.methods.mmd import mmd_penalty
from raydg.methods.sand_mask import masked_mean
from raydg.models.network import Network
from tests.methods.runs import class_of, configured, keys

LR, SOURCES = 0.1, [slice(0, 4), slice(4, 8), slice(8, 12)]


def tiny(name, optimizer="sgd", **params):
    """The method on a small MLP, and its optimisers: plain SGD unless told."""
    plain = keys("train", optimizer=optimizer, lr=LR, momentum=0, weight_decay=0)
    config = configured("erm", *plain).model_copy(update={"sources": [*"abc"], "params": params})
    torch.manual_seed(0)
    network = Network(nn.Identity(), nn.Sequential(nn.Linear(6, 5), nn.Tanh()), 5, 3)
    method = class_of(name)(Setup(config, network))
    off = (lambda: torch.autocast("cpu", enabled=False), torch.GradScaler("cpu", enabled=False))
    return method, Optimizers(method.optimizer_groups(), config.train, *off)


def batch_of(seed):
    generator, index = torch.Generator().manual_seed(seed), torch.arange(12)
    images = torch.randn(12, 6, generator=generator)
    return Batch(images, torch.randint(3, (12,), generator=generator), index // 4, index, None)


BATCH = batch_of(0)


def risk(network, rows, batch=BATCH):
    return F.cross_entropy(network(batch.images[rows]), batch.labels[rows])


def gradients(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)


def descended(module, steps, lr=LR):
    moved = copy.deepcopy(module)
    for parameter, step in zip(moved.parameters(), steps, strict=True):
        parameter.data -= lr * step
    return moved


def assert_same_loss(method, found, expected):
    assert_close(found, expected)
    assert_close(gradients(found, method.network), gradients(expected, method.network))


def irm_penalty(network):
    def slope(rows):
        scale = torch.ones((), requires_grad=True)
        loss = F.cross_entropy(scale * network(BATCH.images[rows]), BATCH.labels[rows])
        return torch.autograd.grad(loss, scale, create_graph=True)[0]

    return sum(slope([first, first + 2]) * slope([first + 1, first + 3]) for first in (0, 4, 8)) / 3


def vrex_penalty(network):
    return sum((risk(network, rows) - risk(network, ...)) ** 2 for rows in SOURCES) / 3


@pytest.mark.parametrize(("name", "penalty"), [("irm", irm_penalty), ("vrex", vrex_penalty)])
def test_irm_and_vrex(name, penalty):
    method, optimizers = tiny(name, **{f"{name}_weight": 7.0})
    network = method.network
    for progress, weight in [(0.09, 1), (0.1, 7), (0.11, 7)]:
        method.progress = progress
        loss = risk(network, ...) + weight * penalty(network)
        expected = descended(network, gradients(loss, network), LR / weight)
        optimizers.schedule(1.0)
        assert_close(method.step_optimizers(BATCH, optimizers), loss)
        assert_close(network.state_dict(), expected.state_dict())


@pytest.mark.parametrize("name", ["irm", "vrex", "fishr"])
def test_adam_starts_afresh_once_when_the_warm_up_ends(name):
    method, optimizers = tiny(name, "adam", **{f"{name}_warmup": 0.4})
    ages = []
    for step in range(5):
        method.progress = step / 5
        method.step_optimizers(BATCH, optimizers)
        ages.append(int(optimizers._by_name["main"].state[method.network.classifier.bias]["step"]))
    assert ages == [1, 2, 1, 2, 3]
    assert optimizers._by_name["main"].param_groups[0]["lr"] == LR


def test_groupdro():
    (method, _), q = tiny("groupdro", groupdro_eta=2.0), torch.ones(3)
    for batch in map(batch_of, range(3)):
        risks = torch.stack([risk(method.network, rows, batch) for rows in SOURCES])
        q = q * (2 * risks.detach()).exp()
        assert_same_loss(method, method.loss(batch), (q / q.sum()) @ risks)


def test_mixup():
    method, _ = tiny("mixup", mixup_alpha=2.0)
    for _ in range(4):
        ring = torch.randperm(3, generator=method.generator.clone_state()).tolist()
        lams, expected = copy.deepcopy(method.rng).beta(2, 2, 3), 0
        for a, b in zip(ring, [*ring[1:], ring[0]], strict=True):
            lam, own, other = float(lams[a]), SOURCES[a], SOURCES[b]
            logits = method.network(lam * BATCH.images[own] + (1 - lam) * BATCH.images[other])
            expected += lam * F.cross_entropy(logits, BATCH.labels[own]) / 3
            expected += (1 - lam) * F.cross_entropy(logits, BATCH.labels[other]) / 3
        assert_same_loss(method, method.loss(BATCH), expected)


@pytest.mark.parametrize("size", [0.01, 1, 30])
def test_mmd(size):
    def k(xs, ys):
        gammas = torch.tensor([0.001, 0.01, 0.1, 1, 10, 100, 1000])
        return sum((-gammas * (x - y).square().sum()).exp().sum() for x in xs for y in ys) / 16

    features = size * BATCH.images
    gaps = [k(a, a) + k(b, b) - 2 * k(a, b) for a, b in combinations(features.chunk(3), 2)]
    assert_close(mmd_penalty(features, 3), sum(gaps) / 3)


def test_unbiased_mmd_leaves_out_each_images_pair_with_itself():
    def k(xs, ys):
        gammas = torch.tensor([0.001, 0.01, 0.1, 1, 10, 100, 1000])
        pairs = [(x, y) for x in xs for y in ys if not torch.equal(x, y)]
        return sum((-gammas * (x - y).square().sum()).exp().sum() for x, y in pairs) / len(pairs)

    method, _ = tiny("mmd", mmd_estimator="unbiased")
    features = method.network.features(BATCH.images)
    gaps = [k(a, a) + k(b, b) - 2 * k(a, b) for a, b in combinations(features.chunk(3), 2)]
    assert_same_loss(method, method.loss(BATCH), risk(method.network, ...) + sum(gaps) / 3)


def test_only_biased_mmd_charges_sources_that_are_alike():
    features = 10 * torch.randn(48, 32, generator=torch.Generator().manual_seed(0))
    assert mmd_penalty(features, 3) == pytest.approx(14 / 16, abs=0.01)
    assert mmd_penalty(features, 3, unbiased=True) == pytest.approx(0, abs=0.01)


def test_mldg_always_has_a_source_to_train_on():
    assert meta_pairs([2, 0, 1], 1) == [(2, 1), (0, 1)]
    assert meta_pairs([4, 3, 2, 1, 0], 2) == [(4, 1), (3, 0), (2, 1)]
    assert meta_pairs([1, 0], 2) == [(1, 0)]


def test_mldg():
    method, optimizers = tiny("mldg", mldg_beta=0.5, mldg_test_sources=1)
    *trains, test = torch.randperm(3, generator=method.generator.clone_state())
    expected = network = method.network
    for train in trains:
        first = gradients(risk(network, SOURCES[train]), network)
        trial = descended(network, first)
        expected = descended(expected, first, LR / 3)
        expected = descended(expected, gradients(risk(trial, SOURCES[test]), trial), 0.5 * LR / 3)
    method.step_optimizers(BATCH, optimizers)
    assert_close(network.state_dict(), expected.state_dict())


@pytest.mark.parametrize("name", ["dann", "cdann"])
def test_the_network_and_the_discriminator_take_turns(name):
    params = {"dann_weight": 0.5, "dann_gradient_penalty": 2.0, "dann_lr_factor": 3.0}
    method, optimizers = tiny(name, **params, dann_steps=2, dann_width=4)
    network, adversary = method.network, nn.ModuleList(list(method.children())[1:])
    for turn in ("discriminator", "network", "discriminator", "discriminator", "network"):
        seen = network.features(BATCH.images)
        seen = seen + method.class_vectors(BATCH.labels) if name == "cdann" else seen
        losses = F.cross_entropy(method.discriminator(seen), BATCH.domains, reduction="none")
        by_class = sum(losses[BATCH.labels == label].mean() for label in range(3)) / 3
        slopes = torch.autograd.grad(losses.sum(), seen, create_graph=True)[0]
        detected = (by_class if name == "cdann" else losses.mean()) + 2 * slopes.square().sum() / 12
        loss, own = risk(network, ...) - 0.5 * detected, turn == "network"
        expected = [
            descended(network, gradients(loss, network), LR * own),
            descended(adversary, gradients(detected, adversary), 3 * LR * (not own)),
        ]
        method.step_optimizers(BATCH, optimizers)
        assert_close(
            [network.state_dict(), adversary.state_dict()], [m.state_dict() for m in expected]
        )


def test_cdann_counts_absent_classes_below_the_highest():
    assert class_balanced(torch.tensor([1.0, 3.0, 10.0]), torch.tensor([0, 0, 2])) == (2 + 10) / 3


@pytest.mark.parametrize("rescale", [True, False])
def test_sand_mask(rescale):
    settings = {"sand_threshold": 0.2, "sand_sharpness": 0.01, "sand_rescale": rescale}
    method, optimizers = tiny("sand-mask", **settings)
    network, steps = method.network, []
    for each in zip(*(gradients(risk(network, rows), network) for rows in SOURCES), strict=True):
        each = torch.stack(each)
        mask = torch.tanh(0.01 * (each.sign().mean(0).abs() - 0.2) / each.var(0)).relu()
        steps.append(mask * each.mean(0) / (mask.mean() if rescale else 1))
    expected = descended(network, steps)
    method.step_optimizers(BATCH, optimizers)
    assert_close(network.state_dict(), expected.state_dict())


def test_sand_mask_where_sources_disagree_are_equal_are_silent_or_overflow():
    each = torch.tensor([[1.0, 3.0, 0.0], [-2.0, 3.0, 0.0]])
    assert_close(masked_mean(each, 0.0, 10.0), torch.tensor([0.0, 9.0, 0.0]))
    assert not masked_mean(each, 1.0, 10.0).any()
    each[0, 0] = torch.inf
    assert not masked_mean(each, 0.5, 10.0).isfinite().all()


def test_fishr():
    (method, _), average = tiny("fishr", fishr_momentum=0.8), torch.zeros(())
    network = method.network

    def variance(batch, rows):
        head, each = list(network.classifier.parameters()), []
        for row in range(12)[rows]:
            own = torch.autograd.grad(risk(network, [row], batch), head, create_graph=True)
            each.append(torch.cat([part.flatten() for part in own]))
        return torch.stack(each).var(dim=0, correction=0)

    for step, weight in enumerate([0, 0, 1000, 1000]):
        method.progress, batch = step / 5, batch_of(step)
        average = 0.8 * average.detach() + 0.2 * torch.stack([variance(batch, s) for s in SOURCES])
        penalty = ((average - average.mean(dim=0)) / 0.2).square().mean()
        assert_same_loss(method, method.loss(batch), risk(network, ..., batch) + weight * penalty)
