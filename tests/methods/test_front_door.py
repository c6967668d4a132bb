from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raydg.methods.parts.front_door import mixture
from raydg.style.draws import draw_styles
from tests.methods import literal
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


def noise_batch(config):
    """Noise has no empty frequency, whose phase would be rounding error."""
    batch = first_batch(config)
    images = literal.noise(3, 3, 16, 16, dtype=torch.float32)
    return replace(batch, images=images, labels=batch.labels[:3])


def probabilities_by(network):
    return lambda image: literal.softmax(network(image[None])[0])


@torch.no_grad()
def literal_views(method, images):
    """Each image's AdaIN and Fourier views, from the draws that the method will make next."""
    params, train = method.params, splits_of(method.config).train()
    generator = torch.Generator().set_state(method.generator.get_state())
    draw = (train, len(images), params["k"], params["sampling"], generator)
    adain, fourier = [[] for _ in images], [[] for _ in images]
    if "alpha" in params:
        model = method.adain.model
        for x, styles, views in zip(images, draw_styles(*draw).T, adain, strict=True):
            for style in train.take(styles):
                views.append(
                    literal.adain_view(model.encoder, model.decoder, x, style, params["alpha"])
                )
    if "eta" in params:
        index = draw_styles(*draw)
        lams = params["eta"] * torch.rand(index.shape, generator=generator)
        for x, styles, lam, views in zip(images, index.T, lams.T, fourier, strict=True):
            views.extend(map(literal.fourier_view, [x] * len(lam), train.take(styles), lam))
    return list(zip(images, adain, fourier, strict=True))


@pytest.mark.parametrize("beta", [0.0, 0.35, 0.99])
@pytest.mark.parametrize("k", [1, 3])
def test_the_mixture_is_equation_20_in_numpy(beta, k):
    logits = 8 * literal.noise(1 + k, 5, 7)
    p = np.exp(logits.numpy()) / np.exp(logits.numpy()).sum(axis=2, keepdims=True)
    expected = beta * p[0] + (1 - beta) / k * sum(p[1 + view] for view in range(k))
    np.testing.assert_allclose(mixture(logits, beta).exp(), expected, rtol=1e-12)


@pytest.mark.parametrize("beta", [0.0, 0.35])
def test_a_confident_mistake_has_a_finite_loss_and_gradient(beta):
    logits = torch.tensor([[[500.0, -500.0]]] * 3, requires_grad=True)
    loss = -mixture(logits, beta)[0, 1]
    loss.backward()
    assert loss.item() == pytest.approx(1000)
    assert_close(logits.grad.sum(dim=0), torch.tensor([[1.0, -1.0]]), rtol=1e-3, atol=0)


def test_logits_can_be_mixed_as_in_the_authors_code():
    logits = 8 * literal.noise(3, 1, 7)
    expected = literal.softmax(0.4 * logits[0, 0] + 0.6 * (logits[1, 0] + logits[2, 0]) / 2)
    assert_close(mixture(logits, 0.4, "logits")[0].exp(), expected)


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("fast", "{}"),
        ("faft", "{}"),
        ("fagt", "{}"),
        ("fast", "{alpha: 0, k: 1}"),
        ("fast", "{alpha: 1, beta: 0, sampling: random}"),
        ("faft", "{eta: 0.3, beta: 0, k: 5}"),
        ("fagt", "{eta: 0, k: 2, sampling: random}"),
    ],
)
def test_the_loss_is_equation_18_20_or_21(name, space):
    config = configured(name, f"space={space}")
    method, batch = untrained(config), noise_batch(config)
    f, beta = probabilities_by(method.network), config.params["beta"]
    mixed = [literal.front_door(f, *views, beta) for views in literal_views(method, batch.images)]
    expected = literal.cross_entropy(mixed, batch.labels)
    parameters = method.network.parameters()
    literal.assert_same_value_and_gradient(method.loss(batch), expected, parameters, 1e-4)


@pytest.mark.parametrize("name", ["fagt", "fagt-ccm"])
def test_prediction_is_the_same_mixture_over_training_images_as_styles(name):
    config = configured(name, "space={eta: 0.6}")
    method, images = trained(config), noise_batch(config).images
    model, train = method.adain.model, splits_of(config).train()
    everything = train.take(torch.arange(len(train)))
    means = model.encoder(everything).mean(dim=(2, 3))
    encoder = (method.average if name == "fagt-ccm" else method).network

    def f(image):
        return literal.softmax(method.network.classifier(encoder.features(image[None]))[0])

    for x, log_p in zip(images, predicted(method, images), strict=True):
        wanted = method.adain.pool[method.adain.draws(x[None])[0][:, 0], 0]
        styles = everything[(means - wanted[:, None]).abs().sum(dim=2).argmin(dim=1)]
        adain = [literal.adain_view(model.encoder, model.decoder, x, s, 0.75) for s in styles]
        places, uniforms = (draw[:, 0] for draw in method.fourier.draws(x[None]))
        gaps = torch.fft.rfft2(everything).abs() - method.fourier.pool[places, None]
        styles = everything[gaps.abs().flatten(2).sum(dim=2).argmin(dim=1)]
        fourier = list(map(literal.fourier_view, [x] * 3, styles, 0.6 * uniforms))
        assert_close(log_p.exp(), literal.front_door(f, x, adain, fourier, 0.2))


def test_table_2_views_as_ordinary_augmentation():
    config = configured("fast", "space={front_door: none}")
    method, batch = untrained(config), noise_batch(config)
    f = probabilities_by(method.network)
    images = [view for x, views, _ in literal_views(method, batch.images) for view in [x, *views]]
    expected = literal.cross_entropy(map(f, images), batch.labels.repeat_interleave(4))
    parameters = method.network.parameters()
    literal.assert_same_value_and_gradient(method.loss(batch), expected, parameters, 1e-4)
    assert_close(predicted(method, batch.images).exp(), torch.stack([*map(f, batch.images)]))


def test_table_2_training_only_trains_the_same_network_and_predicts_without_views():
    both = trained(configured("fast"))
    training = trained(configured("fast", "space={front_door: training}"))
    assert_close(training.network.state_dict(), both.network.state_dict(), rtol=0, atol=0)
    plain = both.network(target_images(both.config)).log_softmax(dim=1)
    assert_close(predicted(training), plain)
    assert (predicted(both) - plain).abs().max() > 1e-3


def test_faft_with_eta_0_is_erm():
    config = configured("faft", "space={eta: 0}")
    faft, erm, batch = untrained(config), untrained(configured("erm")), first_batch(config)
    assert_close(faft.loss(batch), erm.loss(batch))
    assert_close(predicted(faft), predicted(erm))


@pytest.mark.parametrize(("passes", "sizes"), [("joint", [24]), ("separate", [8, 8, 8])])
def test_view_passes_sets_what_batch_norm_sees(passes, sizes):
    config = configured("faft", *BATCH_NORM, "space={k: 2}", f"train.view_passes={passes}")
    method, seen = untrained(config), []
    method.network.backbone.bn1.register_forward_hook(lambda _, __, out: seen.append(len(out)))
    method.loss(first_batch(config))
    assert seen == sizes


def test_training_leaves_the_adain_model_alone():
    config = configured("fast")
    before, after = (make(config).adain.model.state_dict() for make in (untrained, trained))
    assert_close(after, before, rtol=0, atol=0)
