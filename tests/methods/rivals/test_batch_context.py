"""ARM and MTL, and the batches that they predict from."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from raydg.data.feed.images import CHUNK, ImageSet, shuffled_batches
from raydg.errors import InputError
from raydg.methods.arm import group_means
from raydg.training.evaluate import predict_and_score
from raydg.training.saved.combine import Ensemble
from tests.analysis.folders import Search
from tests.methods.runs import (
    BATCH_NORM,
    configured,
    first_batch,
    predicted,
    splits_of,
    target_images,
    trained,
    untrained,
)


def test_batches_cover_each_domain_in_nearly_equal_random_parts():
    batches = shuffled_batches([CHUNK + 1, 0, 3 * CHUNK], seed=0)
    assert [len(batch) for batch in batches] == [33, 32, 64, 64, 64]
    assert sorted(torch.cat(batches[:2]).tolist()) == list(range(CHUNK + 1))
    assert sorted(torch.cat(batches[2:]).tolist()) == list(range(CHUNK + 1, 4 * CHUNK + 1))
    for batch in batches[2:]:  # In order, each would be one of three classes.
        assert ((batch - CHUNK - 1) // CHUNK).bincount(minlength=3).min() > 10


def test_the_seed_and_a_domains_own_size_decide_its_batches():
    alone = shuffled_batches([20], seed=0)[0]
    assert torch.equal(shuffled_batches([5, 20], seed=0)[1] - 5, alone)
    assert not torch.equal(shuffled_batches([20], seed=1)[0], alone)


@pytest.mark.parametrize("name", ["arm", "mtl"])
@pytest.mark.parametrize("combined", [False, True])
def test_scoring_uses_those_batches_and_gives_each_image_its_own_result(name, combined):
    config = configured(name)
    method, train, seen = untrained(config), splits_of(config).train(), []

    def knowing(query):
        seen.append(query.index)
        assert torch.equal(query.images, train.take(query.index))
        return (9.0 * F.one_hot(train.labels[query.index], 10)).log_softmax(dim=1)

    method.predict = knowing
    scores, log_p = predict_and_score(Ensemble([method]) if combined else method, train)
    assert scores.acc == 1 and torch.equal(log_p.argmax(dim=1), train.labels)
    assert_close(seen, shuffled_batches(train.sizes.tolist(), config.seed))


@pytest.mark.parametrize("name", ["arm", "mtl"])
def test_a_prediction_depends_on_its_batch_and_never_on_labels_or_other_domains(name):
    method = trained(configured(name))
    images = target_images(method.config, 4)
    assert not torch.equal(predicted(method, images)[:2], predicted(method, images[:2]))
    val = splits_of(method.config).train()
    n = int(val.sizes[0])
    first = ImageSet("", val.pixels, val.rows[:n], val.labels[:n].flip(0), val.sizes[:1])
    alone, among_others = (predict_and_score(method, one).log_p for one in (first, val))
    assert torch.equal(alone, among_others[:n])


@pytest.mark.parametrize("command", ["table", "compare", "best"])
def test_tables_mark_the_rows_of_such_methods_alone(tmp_path, raydg, command):
    folder = Search(methods=["erm", "arm", "mtl", "rsc"], space={}).write(tmp_path)
    out = raydg(command, folder)[1]
    marked = {line.split()[0] for line in out.splitlines() if "[1]" in line}
    assert marked & {"erm", "arm", "mtl", "rsc"} == {"arm", "mtl"}
    assert "[1] predicts from batches of one domain" in out
    assert "unlabelled images of its domain, for arm, mtl." in " ".join(out.split())


def test_mtl_classifies_features_beside_their_sources_running_mean():
    config = configured("mtl", "space={mtl_rate: 0.5}")
    method, batch = untrained(config), first_batch(config)
    head = method.network.classifier
    nn.init.normal_(head.of_mean.weight)
    weight = torch.cat([head.weight, head.of_mean.weight], dim=1)

    def logits(features, mean):
        return F.linear(torch.cat([features, mean.expand_as(features)], dim=1), weight, head.bias)

    features = method.network.features(batch.images)
    for share in (0.5, 0.75):  # of a mean that starts at zero and sees one batch twice
        parts = zip(features.chunk(2), batch.labels.chunk(2), strict=True)
        expected = sum(F.cross_entropy(logits(f, share * f.mean(0)), y) for f, y in parts)
        assert_close(method.loss(batch), expected)
    expected = logits(features, features.mean(0)).log_softmax(dim=1)
    assert_close(predicted(method, batch.images), expected)


@pytest.mark.parametrize(
    ("size", "means"),
    [(3, [1, 1, 1, 4, 4, 4]), (2, [0.5, 0.5, 2.5, 2.5, 4.5, 4.5]), (4, [2.5] * 6), (9, [2.5] * 6)],
)
def test_arms_groups(size, means):
    assert group_means(torch.arange(6.0), size).tolist() == means


def test_arm_gives_the_backbone_each_sources_mean_context_as_a_fourth_channel():
    config = configured("arm")
    network, images = untrained(config).eval().network, first_batch(config).images
    wide = copy.deepcopy(network.backbone)
    first, wide[0][0] = wide[0][0], nn.Conv2d(4, config.train.width, 3, padding=1)
    wide[0][0].load_state_dict({"weight": first.weight[:, [0, 1, 2, 0]], "bias": first.bias})
    inputs = [
        torch.cat([x, network.context.describe(x).mean(0).expand(len(x), -1, -1, -1)], dim=1)
        for x in network.normalise(images).chunk(2)
    ]
    assert_close(network.features(images), wide(torch.cat(inputs)))


def test_freezing_batch_norm_leaves_out_arms_context_network():
    network = untrained(configured("arm", *BATCH_NORM, "train.freeze_bn=true")).train().network
    assert network.context.describe[1].training and not network.backbone.bn1.training


def test_arm_refuses_a_first_convolution_that_pads_by_itself():
    with pytest.raises(InputError, match="plain convolution"):
        untrained(configured("arm", "train.backbone=test_nfnet", "train.weights=none"))
