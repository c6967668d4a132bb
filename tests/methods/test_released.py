"""The recipes that follow the two papers' released code, against restatements of what it does."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from raydg.data.feed.augment import POLICIES
from raydg.errors import InputError
from raydg.methods.parts.causal_head import CausalHead
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from raydg.style.draws import draw_style_batches
from tests.methods import literal
from tests.methods.runs import configured, first_batch, splits_of, untrained, update


def study_of(method, recipe):
    spec = load_spec({"data": {"root": "/nowhere"}, "methods": method, "recipe": recipe})
    return plan_studies(spec, "abcd")[0]


@pytest.mark.parametrize("method", ["fast", "faft", "fagt", "fagt-ccm"])
def test_fast_released_is_fast_pacs_with_the_codes_settings(method):
    released, usual = study_of(method, "fast-released"), study_of(method, "fast-pacs")
    own = {"schedule": "cosine_by_epoch", "view_passes": "separate", "precision": "float32"}
    assert released.train == usual.train.model_copy(update=own)
    own = {"beta": 0.2, "mix": "logits", "sampling": "released"}
    assert released.first == usual.first | own | ({} if method == "faft" else {"alpha": 0.75})


def test_released_fagt_shares_its_styles_between_the_kinds_and_its_lambda_within_a_batch():
    config = configured("fagt", "space={sampling: released, mix: logits, eta: 0.8}")
    method, batch = untrained(config), first_batch(config)
    x = literal.noise(3, 3, 16, 16, dtype=torch.float32)  # Noise has no empty frequency.
    batch = replace(batch, images=x, labels=batch.labels[:3])
    generator = torch.Generator().set_state(method.generator.get_state())
    drawn = 3, 3, "released", POLICIES["translate"], generator
    styles = draw_style_batches(splits_of(config).train(), *drawn)
    lams = 0.8 * torch.rand(3, generator=generator)
    model, rows = method.adain.model, []
    for image, own in zip(x, styles.transpose(0, 1), strict=True):
        views = [literal.adain_view(model.encoder, model.decoder, image, s, 0.75) for s in own]
        views += map(literal.fourier_view, [image] * 3, own, lams)
        logits = method.network(torch.stack([image, *views]))
        rows.append(literal.softmax(0.2 * logits[0] + 0.8 / 6 * logits[1:].sum(dim=0)))
    expected, parameters = literal.cross_entropy(rows, batch.labels), method.network.parameters()
    literal.assert_same_value_and_gradient(method.loss(batch), expected, parameters, 1e-4)


def test_released_styles_come_a_source_to_a_batch_and_are_augmented():
    train = splits_of(configured("faft")).train()
    everything = train.take(torch.arange(len(train))).flatten(1)

    def drawn(k, sampling, policy="none", seed=0):
        """Each style's source, or -1 if it is not a training image as it stands."""
        generator = torch.Generator().manual_seed(seed)
        styles = draw_style_batches(train, 20, k, sampling, POLICIES[policy], generator)
        same, index = (styles.flatten(2)[:, :, None] == everything).all(dim=3).max(dim=2)
        return [set(own.tolist()) for own in torch.where(same, train.domains_of(index), -1)]

    assert all(drawn(2, "released", seed=seed) == [{0}, {1}] for seed in range(6))
    assert {drawn(1, "released", seed=seed)[0].pop() for seed in range(6)} == {0, 1}
    assert drawn(2, "released-random") == [{0, 1}, {0, 1}]
    assert all(-1 in own for own in drawn(2, "released", "translate"))


def test_released_styles_refuse_reused_views():
    with pytest.raises(InputError, match="needs fresh views"):
        untrained(configured("fast-reused", "space={sampling: released}"))


def test_ccm_released_is_domainbed_in_float32_with_the_codes_ccm():
    for method in ("ccm", "fagt-ccm"):
        released, usual = study_of(method, "ccm-released"), study_of(method, "domainbed")
        assert released.train == usual.train.model_copy(update={"precision": "float32"})
        assert released.first == usual.first | {"as_released": True} != usual.first


def test_released_ccm_counts_keys_for_d_keeps_raw_keys_and_takes_a_second_softmax():
    torch.manual_seed(0)
    batch, size, width, tau = 5, 7, 8, 0.2
    head = CausalHead(width, size, tau, as_released=True).double()
    classifier = torch.nn.Linear(width, 3).double()
    features = torch.randn(batch, width, dtype=torch.float64, requires_grad=True)
    keys = 3 * torch.randn(size, width, dtype=torch.float64)
    labels, key_labels = torch.arange(batch) % 3, torch.arange(size)
    head.push(keys, key_labels)

    losses = head.losses(features, labels, classifier)

    assert head.h.second.out_features == 128
    of_queue, of_batch = (tau * (count / width) ** 0.5 for count in (size, batch))
    do_x = literal.do_x(features, keys, head.h, head.g, classifier, of_queue, of_batch)
    l_learn = literal.cross_entropy([literal.softmax(p) for p in do_x], labels)
    inputs = [features, *head.parameters(), *classifier.parameters()]
    literal.assert_same_value_and_gradient(losses["l_learn"], l_learn, inputs)
    l_cs = literal.l_cs(features, labels, keys, key_labels, of_queue)
    literal.assert_same_value_and_gradient(losses["l_cs"], l_cs, inputs)


def test_released_ccm_starts_with_a_full_queue_and_all_of_l_cs():
    config = configured("ccm", "space={as_released: true, l_teach: false, l_learn: false}")
    method, batch = untrained(config), first_batch(config)
    head, z = method.head, method.network.features(batch.images)
    assert head.queue_labels.tolist() == list(range(head.queue_size))
    assert_close(head.queue.norm(dim=1), torch.ones(head.queue_size))
    assert_close(
        method.loss(batch), head.losses(z, batch.labels, method.network.classifier)["l_cs"]
    )


def test_released_ccm_averages_before_its_step_without_a_warm_up_and_drops_out_its_keys():
    config = configured("ccm", "space={as_released: true, ema_momentum: 0.75}", "train.dropout=0.5")
    method, batch = untrained(config).train(), first_batch(config)
    update(method, batch)
    before, average = copy.deepcopy(method.network), copy.deepcopy(method.average.network)

    update(method, batch)
    torch.manual_seed(0)
    method.after_step(batch)

    moved = zip(average.parameters(), before.parameters(), strict=True)
    assert_close(list(method.average.parameters()), [0.75 * a + 0.25 * b for a, b in moved])
    torch.manual_seed(0)
    assert_close(method.head.queue[-8:], F.dropout(method.features(batch.images), 0.5))
