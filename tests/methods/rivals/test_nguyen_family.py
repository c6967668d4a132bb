"""The rivals of Nguyen et al.'s tables, against literal versions of their equations."""

import copy
import math
from dataclasses import replace
from itertools import combinations, permutations, product

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from raydg.data.feed.augment import luminance
from raydg.data.feed.images import ImageSet
from raydg.errors import InputError
from raydg.methods.ccsa import contrastive_alignment
from raydg.methods.cirl import factorisation, soft_mask
from raydg.methods.crossgrad import moved
from raydg.methods.jigen import puzzles, tile_orders
from raydg.methods.matchdg import match_penalty
from raydg.methods.parts.matching import contrastive_loss, learn_matches, match_count, matched
from raydg.models.network import IMAGENET, Normalise
from tests.methods.runs import (
    BATCH_NORM,
    OWN_METHOD,
    configured,
    first_batch,
    keys,
    planned,
    splits_of,
    untrained,
    update,
)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def ready(name, *overrides):
    config = configured(name, "train.optimizer=sgd", "train.weight_decay=0", *overrides)
    return untrained(config).train(), first_batch(config)


def assert_stepped(before, after, loss, lr):
    """`after` is one plain step down `loss` from `before`."""
    gradients = torch.autograd.grad(loss, list(before.parameters()), retain_graph=True)
    for old, new, gradient in zip(before.parameters(), after.parameters(), gradients, strict=True):
        assert_close((old - new) / lr, gradient, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("bgr", [False, True])
def test_crossgrad_steps_in_the_normalised_pixels(bgr):
    normalise, images = Normalise(*IMAGENET, bgr), noise(2, 3, 4, 4).requires_grad_()
    direction = noise(2, 3, 4, 4, seed=1) / 10
    (gradient,) = torch.autograd.grad((normalise(images) * direction).sum(), images)
    expected = normalise(images) + 2 * direction.clamp(-0.1, 0.1)
    assert_close(normalise(moved(images, gradient, normalise, 2.0)), expected)


def test_crossgrad_trains_each_network_along_the_others_gradient():
    method, batch = ready("crossgrad", "space={crossgrad_step: 50, crossgrad_share: 0.3}")
    old, x = copy.deepcopy(method), batch.images.clone().requires_grad_()
    update(method, batch)
    tasks = {"network": batch.labels, "domain_network": batch.domains}
    for own, other in permutations(tasks):
        (gradient,) = torch.autograd.grad(F.cross_entropy(getattr(old, other)(x), tasks[other]), x)
        network, harder = getattr(old, own), moved(x, gradient, old.network.normalise, 50)
        clean, hard = (F.cross_entropy(network(images), tasks[own]) for images in (x, harder))
        assert_stepped(network, getattr(method, own), 0.7 * clean + 0.3 * hard, 0.006)


def test_ddaig_takes_its_three_steps():
    method, batch = ready("ddaig", "space={ddaig_share: 0.3}")
    old, x = copy.deepcopy(method), batch.images
    update(method, batch)

    def label(images):
        return F.cross_entropy(old.network(images), batch.labels)

    def domain(images):
        return F.cross_entropy(old.domain_network(images), batch.domains)

    first, second = (x + 0.3 * one.perturbation(x) for one in (old, method))
    assert_stepped(old.perturbation, method.perturbation, label(first) - domain(first), 0.006)
    assert_stepped(old.network, method.network, 0.7 * label(x) + 0.3 * label(second), 0.006)
    assert_stepped(old.domain_network, method.domain_network, domain(x), 0.006)


def test_ddaig_warms_up_on_plain_images_and_freezes_both_networks_statistics():
    method, batch = ready("ddaig", *BATCH_NORM, "train.freeze_bn=true")
    statistics = copy.deepcopy(list(method.domain_network.buffers()))
    for method.progress, is_plain in [(0.11, True), (0.12, False)]:
        plain = F.cross_entropy(method.network(batch.images), batch.labels)
        assert torch.equal(update(method, batch), plain) == is_plain
    assert_close(list(method.domain_network.buffers()), statistics)


def test_jigens_orders_are_far_apart_and_the_first_is_whole():
    orders = tile_orders()
    assert orders[0].tolist() == list(range(9))
    assert orders.sort().values.tolist() == [list(range(9))] * 31
    assert min((a != b).sum() for a, b in combinations(orders, 2)) >= 7


@pytest.mark.parametrize(("size", "rim"), [(6, 0), (7, 0), (8, 1)])
def test_jigen_moves_whole_tiles(size, rim):
    images, orders, grey = noise(2, 3, size, size), tile_orders()[1:3], noise(2, 9) > 0

    def tile(place):
        top, left = rim + 2 * (place // 3), rim + 2 * (place % 3)
        return ..., slice(top, top + 2), slice(left, left + 2)

    expected = images.clone()
    for i, place in product(range(2), range(9)):
        origin = int(orders[i, place])
        expected[i][tile(place)] = (luminance(images) if grey[i, origin] else images)[i][
            tile(origin)
        ]
    assert_close(puzzles(images, orders, grey), expected)


@pytest.mark.parametrize("shuffled_count", [True, False])
def test_jigens_loss(shuffled_count):
    own = keys("methods.0.space", jigen_classify_shuffled=shuffled_count, jigen_weight=0.7)
    method, batch = ready("jigen", *own)
    assert (method.draw(4000)[0] > 0).float().mean() == pytest.approx(0.1 * 30 / 31, abs=0.015)
    answers, grey = torch.tensor([0, 3, 0, 0, 30, 7, 0, 0]), noise(8, 9) > 1
    method.draw = lambda _: (answers, grey)
    features = method.network.features(puzzles(batch.images, tile_orders()[answers], grey))
    kept = slice(None) if shuffled_count else answers == 0
    classified = F.cross_entropy(method.network.classify(features)[kept], batch.labels[kept])
    solved = F.cross_entropy(method.solver(features), answers)
    assert_close(method.loss(batch), classified + 0.7 * solved)


@pytest.mark.parametrize("labels", [[0, 1, 0, 1, 1, 0, 1], [0, 1, 2, 3, 0, 4, 1]])
def test_ccsa_weighs_at_most_three_unlike_pairs_for_each_like_one(labels):
    features, domains, like, unlike = noise(7, 3), [0, 0, 0, 1, 1, 2, 2], [], []
    for i, j in combinations(range(7), 2):
        distance = float((features[i] - features[j]).norm())
        if domains[i] != domains[j] and labels[i] == labels[j]:
            like.append(distance**2)
        elif domains[i] != domains[j]:
            unlike.append(max(0, 2.5 - distance) ** 2)
    kept = min(len(unlike), 3 * len(like))
    expected = (sum(like) + kept * sum(unlike) / len(unlike)) / (len(like) + kept)
    found = contrastive_alignment(features, torch.tensor(labels), torch.tensor(domains), 2.5)
    assert any(unlike) and found == pytest.approx(expected, rel=1e-5)


def test_ccsa_has_no_penalty_on_a_batch_of_one_source():
    method, batch = ready("ccsa")
    plain = F.cross_entropy(method.network(batch.images), batch.labels)
    assert_close(method.loss(replace(batch, domains=0 * batch.domains)), 0.75 * plain)


def test_cirls_factorisation():
    a, b = noise(6, 3), noise(6, 3, seed=1)
    # The deviations are unbiased and the products are not.
    c = torch.corrcoef(torch.cat([a, b], dim=1).T)[:3, 3:] * 5 / 6
    same = sum((c[i, i] - 1) ** 2 for i in range(3)) / 3
    others = sum(c[i, j] ** 2 for i, j in permutations(range(3), 2)) / 6
    assert_close(factorisation(a, b), same + 0.005 * others)


def test_cirls_mask_keeps_the_largest_share_of_each_round():
    scores, noises = noise(2, 5), noise(2, 2, 5, seed=1)
    first = (2 * (scores + noises[0])).softmax(1)
    assert_close(soft_mask(scores, noises), first.maximum((2 * (first + noises[1])).softmax(1)))


def test_cirls_noise_is_gumbel_and_fresh_each_round():
    noises = torch.stack(list(ready("cirl")[0].masker.noises(torch.zeros(200, 24))))
    assert len(noises) == round(0.6 * 24) == len(noises[:, 0, 0].unique())
    assert [noises.mean(), noises.var()] == pytest.approx([0.577, math.pi**2 / 6], rel=0.08)


@pytest.mark.parametrize(("progress", "ramp"), [(0.05, math.exp(-1.25)), (0.12, 1)])
def test_cirl_takes_its_two_steps(progress, ramp):
    method, batch = ready("cirl", "methods.0.space.cirl_weight=5")
    old, method.progress, labels = copy.deepcopy(method), progress, batch.labels.repeat(2)
    loss = update(method, batch)

    def halves(heads, picked, rest):
        superior = F.cross_entropy(heads.network.classify(picked), labels)
        return superior / 2, F.cross_entropy(heads.rest_classifier(rest), labels) / 2

    images = torch.cat([batch.images, old.views(batch.images)])
    features = old.network.features(images)
    mask = old.masker(features).detach() if ramp == 1 else None
    parts = (features, features) if mask is None else (features * mask, features * (1 - mask))
    expected = sum(halves(old, *parts)) + 5 * ramp * factorisation(features[:8], features[8:])
    assert_close(loss, expected)
    mask = old.masker(features := method.network.features(images).detach())
    superior, inferior = halves(method, features * mask, features * (1 - mask))
    assert_stepped(old.masker, method.masker, superior - inferior, 0.006)


def test_matchdgs_contrastive_loss():
    features, labels, total = noise(4, 3, 5), torch.tensor([0, 1, 0, 2]), 0
    for row, (a, b) in product(range(4), permutations(range(3), 2)):
        others = torch.cat([features[row, b, None], features[labels != labels[row]].flatten(0, 1)])
        total -= (F.cosine_similarity(features[row, a, None], others) / 0.05).log_softmax(0)[0]
    assert_close(contrastive_loss(features, labels), total / 25)


def test_matchdgs_penalty():
    logits = noise(4, 3, 5)
    squares = [(a - b).square().sum() for row in logits for a, b in combinations(row, 2)]
    assert_close(match_penalty(logits), sum(squares) / 12)


def test_matches_start_from_a_classs_largest_source_and_keep_to_the_class():
    labels = torch.tensor([0, 0, 0, 1, 2, 0, 0, 1, 1])  # The second source lacks class 2.
    train = ImageSet("", None, torch.arange(9), labels, torch.tensor([5, 4]))
    features = torch.tensor([0.0, 9, 7, 5, 5, 8, 1, 0, 9])[:, None]
    table = matched(train, None, features)
    assert table.tolist() == [[0, 6], [1, 5], [2, 5], [3, 7], [3, 8], [4, 4]]
    assert match_count(train) == 6
    assert labels[matched(train, torch.Generator().manual_seed(0))].equal(labels[table])


def test_a_batch_of_matches_of_one_class_takes_no_step():
    method, _ = ready("matchdg")
    train, before = splits_of(method.config).train(), copy.deepcopy(method.network)
    one_class = replace(train, labels=0 * train.labels)
    learn_matches(method.network, one_class, 1, "none", method.generator)
    assert_close(list(method.network.parameters()), list(before.parameters()), rtol=0, atol=0)


def test_matches_are_learnt_once_for_all_trials_and_leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.setattr("raydg.methods.matchdg.MatchesKey.kind", tmp_path)

    def built(*overrides):
        config = configured("matchdg", *overrides)
        method = untrained(config)
        return method.matches, method.network.state_dict(), torch.rand(1)

    learnt = built()
    assert_close(built("train.lr=0.1", "space={matchdg_weight: 5}"), learnt)
    assert len(list(tmp_path.glob("*/*"))) == 1
    assert_close(learnt[1], untrained(configured("erm")).network.state_dict())
    assert not built("train.steps=40")[0].equal(learnt[0])


@pytest.mark.parametrize("name", ["MMD_AAE", "l2a-ot", "cicf"])
def test_a_rival_that_is_left_out_says_so_and_leaves_its_name_free(name):
    with pytest.raises(InputError, match=f"does not implement {name}, .* --published"):
        planned("erm", f"methods=[{name}]")
    own = planned("erm", f"methods=[{{name: {name}, file: {OWN_METHOD}}}]")
    assert own.studies[0].method == name
