"""SagNet, RSC, SAGM and MIRO."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from raydg.errors import InputError
from raydg.methods.parts.stages import stem_and_stages
from raydg.methods.rsc import top_share
from raydg.methods.sagnet import confusion_loss, with_mixed_style, with_other_content
from raydg.models.backbones import build_backbone
from raydg.spec.schema import TrainSpec
from tests.methods.runs import BATCH_NORM, configured, first_batch, trained, untrained, update

PLAIN_SGD = ("train.optimizer=sgd", "train.momentum=0", "train.weight_decay=0", "train.lr=0.1")


def descend(loss, module, rate=0.1):
    weights = list(module.parameters())
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.data -= rate * gradient


def test_sagnet_mixes_styles_and_swaps_contents():
    x = torch.randn(3, 7, generator=torch.Generator().manual_seed(0)).double() * 3 + 1
    partners, share = torch.tensor([2, 0, 1]), torch.tensor([[0.1], [0.5], [0.8]]).double()
    mixed, swapped = with_mixed_style(x, partners, share), with_other_content(x, partners)
    for i, (own, other, s) in enumerate(zip(x, x[partners], share, strict=True)):
        mean, var = s * own.mean() + (1 - s) * other.mean(), s * own.var() + (1 - s) * other.var()
        expected = (own - own.mean()) / own.std() * var.sqrt() + mean
        assert_close(mixed[i], expected, atol=1e-4, rtol=0)
        expected = (other - other.mean()) / other.std() * own.std() + own.mean()
        assert_close(swapped[i], expected, atol=1e-4, rtol=0)
    assert_close(confusion_loss(x), F.cross_entropy(x.float(), torch.full((3, 7), 1 / 7)))


def test_sagnet_steps_the_network_then_the_style_classifier_then_the_backbone():
    config = configured("sagnet", *PLAIN_SGD)
    method, twin, batch = untrained(config), untrained(config), first_batch(config)
    share = torch.rand(8, 1, generator=twin.generator)
    first, second, third = (torch.randperm(8, generator=twin.generator) for _ in range(3))
    network, x, y = twin.network, batch.images, batch.labels
    logits = network.classify(with_mixed_style(network.features(x), first, share))
    descend(F.cross_entropy(logits, y), network)
    logits = twin.by_style(with_other_content(network.features(x), second))
    descend(F.cross_entropy(logits, y), twin.by_style)
    logits = twin.by_style(with_other_content(network.features(x), third))
    descend(0.1 * confusion_loss(logits), network.backbone)
    update(method, batch)
    assert_close(method.state_dict(), twin.state_dict())


@pytest.mark.parametrize("share", [0, 0.1, 0.25, 1 / 3, 0.5])
@pytest.mark.parametrize("n", [2, 9, 64, 96])
def test_rsc_mutes_what_reaches_the_percentile(share, n):
    values = np.random.default_rng(n).normal(size=(3, n)).astype(np.float32)
    limit = np.percentile(values, 100 * (1 - share), axis=1, keepdims=True).astype(np.float32)
    assert np.array_equal(top_share(torch.from_numpy(values), share), values >= limit)


def test_rsc_mutes_the_strongest_features_of_the_images_that_miss_them_most():
    config = configured("rsc", f"methods.0.space.rsc_feature_share={1 / 3}")
    method, batch = untrained(config), first_batch(config)
    z, classify, rows = method.network.features(batch.images), method.network.classify, range(8)
    (gradient,) = torch.autograd.grad(classify(z)[rows, batch.labels].sum(), z)
    muted = z * (gradient < gradient.quantile(2 / 3, dim=1, keepdim=True))
    fall = (classify(z).softmax(1) - classify(muted).softmax(1))[rows, batch.labels]
    kept = torch.where((fall >= fall.quantile(2 / 3))[:, None], muted, z)
    assert_close(method.loss(batch), F.cross_entropy(classify(kept), batch.labels))


def test_rsc_learns_from_a_classifier_of_zeros():
    assert trained(configured("rsc", "train.head_init=zero")).network.classifier.weight.any()


def test_sagm_descends_the_mean_of_two_gradients_and_keeps_the_first_statistics():
    config = configured("sagm", *BATCH_NORM, *PLAIN_SGD, "space={sagm_alpha: 0.0002}")
    method, batch = untrained(config).train(), first_batch(config)

    def gradients(network):
        loss = F.cross_entropy(network(batch.images), batch.labels)
        return torch.autograd.grad(loss, list(network.parameters()))

    here, there = copy.deepcopy(method.network), copy.deepcopy(method.network)
    first = gradients(here)
    norm = torch.cat([g.flatten() for g in first]).norm()
    for weight, g in zip(there.parameters(), first, strict=True):
        weight.data += (0.05 / norm - 0.0002) * g
    for weight, g, h in zip(here.parameters(), first, gradients(there), strict=True):
        weight.data -= 0.1 * (g + h) / 2
    update(method, batch)
    assert_close(method.network.state_dict(), here.state_dict(), atol=1e-3, rtol=0)


def test_miro_penalises_each_blocks_gap_from_the_starting_backbone():
    config = configured("miro")
    start, method, batch = untrained(config), trained(config), first_batch(config)
    assert_close(F.softplus(start.raw_variances[0]) + 1e-5, torch.full([24], 0.1))
    z = z0 = method.network.normalise(batch.images)
    penalty = 0
    for i, raw in enumerate(method.raw_variances):
        z, z0 = method.network.backbone[i](z), start.network.backbone[i](z0)
        variance = (F.softplus(raw) + 1e-5)[:, None, None]
        penalty += ((z - z0) ** 2 / variance + variance.log()).mean() / 2
    assert i == 3
    supervised = F.cross_entropy(method.network(batch.images), batch.labels)
    assert_close(method.loss(batch), supervised + 0.1 * penalty)


@pytest.mark.parametrize(
    ("backbone", "layers"),
    [
        ("test_resnet", ["maxpool", "layer1", "layer2", "layer3", "layer4"]),
        ("test_vit", ["patch_embed.proj", "blocks.1", "blocks.2", "blocks.4", "blocks.5"]),
    ],
)
def test_miro_reads_the_stem_and_four_stages_and_saves_no_copy(backbone, layers):
    settings = (f"train.backbone={backbone}", "train.weights=none", "train.steps=1")
    method = trained(configured("miro", *settings))
    backbone = method.network.backbone
    assert stem_and_stages(backbone) == [backbone.get_submodule(name) for name in layers]
    assert len(method.state_dict()) == len(method.network.state_dict()) + 5


@pytest.mark.parametrize(
    ("backbone", "parts"),
    [
        ("resnetv2_18", ["stages.0", "stages.1", "stages.2", "stages.3"]),
        ("legacy_seresnet18", ["layer0", "layer1", "layer2", "layer3", "layer4"]),
        (
            "torchvision/vit_b_32",
            ["conv_proj", *(f"encoder.layers.encoder_layer_{n}" for n in (2, 5, 8, 11))],
        ),
        ("hrnet_w18_small", []),
        ("swin_tiny_patch4_window7_224", []),
    ],
)
def test_the_stages_of_other_backbones(backbone, parts):
    with torch.device("meta"):
        module = build_backbone(TrainSpec(backbone=backbone, weights="none"), 224).module
    assert stem_and_stages(module) == [module.get_submodule(name) for name in parts]


def test_miro_refuses_a_backbone_whose_stages_it_does_not_know():
    with pytest.raises(InputError, match="miro needs"):
        untrained(configured("miro", "train.backbone=test_nfnet", "train.weights=none"))
