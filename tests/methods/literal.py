"""The papers' equations as they are printed, in loops, sharing no code with raydg."""

import math

import numpy as np
import torch
from torch.testing import assert_close

EPSILON = 1e-5  # under the root of a deviation, so that a blank channel can be divided by it


def noise(*shape, seed=0, dtype=torch.float64):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def assert_same_value_and_gradient(actual, expected, inputs, tolerance=1e-9):
    assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    inputs, weights = list(inputs), 0.5 + noise(*actual.shape, dtype=actual.dtype)
    ours, theirs = (
        torch.autograd.grad(value, inputs, weights, retain_graph=True, materialize_grads=True)
        for value in (actual, expected)
    )
    assert max(gradient.abs().max() for gradient in theirs) > 100 * tolerance
    assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def softmax(scores):
    return scores.exp() / scores.exp().sum()


def cross_entropy(probabilities, labels):
    return sum(-p[y].log() for p, y in zip(probabilities, labels, strict=True)) / len(labels)


# Nguyen et al. (2023)


def mean_and_deviation(channel):
    """Eq. 11 and 12."""
    mean = channel.sum() / channel.numel()
    return mean, (((channel - mean) ** 2).sum() / (channel.numel() - 1) + EPSILON).sqrt()


def adain(z, z_style, alpha):
    """Eq. 10 and 13, for one image's features."""
    channels = []
    for channel, style in zip(z, z_style, strict=True):
        mu, sigma = mean_and_deviation(channel)
        style_mu, style_sigma = mean_and_deviation(style)
        stylised = style_mu + style_sigma * (channel - mu) / sigma
        channels.append(alpha * stylised + (1 - alpha) * channel)
    return torch.stack(channels)


def adain_view(encoder, decoder, x, style, alpha):
    """Eq. 14."""
    return decoder(adain(encoder(x[None])[0], encoder(style[None])[0], alpha)[None])[0]


def fourier_view(x, style, lam):
    """Eq. 19, in NumPy."""
    view = np.empty(x.shape)
    for c in range(3):
        own, other = (np.fft.fft2(np.asarray(image[c].double())) for image in (x, style))
        amplitude = (1 - float(lam)) * np.abs(own) + float(lam) * np.abs(other)
        view[c] = np.fft.ifft2(amplitude * np.exp(1j * np.angle(own))).real
    return torch.from_numpy(view).to(x.dtype)


def front_door(f, x, adain_views, fourier_views, beta):
    """Eq. 21 with both kinds of view, and Eq. 18 or 20 with one. `f` gives probabilities."""
    if adain_views and fourier_views:
        pairs = zip(adain_views, fourier_views, strict=True)
        total = sum(f(a) + f(b) for a, b in pairs)
        return beta * f(x) + (1 - beta) / (2 * len(adain_views)) * total
    views = adain_views or fourier_views
    return beta * f(x) + (1 - beta) / len(views) * sum(f(view) for view in views)


# Miao et al. (2022), with the readings that docs/methods.md lists


def m_cs(q, k, tau):
    """Eq. 3."""
    return (q / q.norm()) @ (k / k.norm()) / (tau * math.sqrt(len(q)))


def _mlp(weights, rows):
    hidden = torch.stack([weights.first.weight @ row for row in rows])
    hidden = torch.nn.functional.batch_norm(hidden, None, None, weights.gain, weights.shift, True)
    return [weights.second(row.relu()) for row in hidden]


def do_x(features, queue, h, g, classifier, tau, batch_tau):
    """Eq. 2 and 5 to 7."""
    p_x = softmax(torch.stack([sum(m_cs(x, y, batch_tau) for y in features) for x in features]))
    h_z, h_x = _mlp(h, queue), _mlp(h, features)
    pairs = iter(_mlp(g, [torch.cat([z, x]) for z in h_z for x in h_x]))
    given_z = [sum(p * softmax(classifier(next(pairs))) for p in p_x) for _ in queue]
    rows = []
    for x in features:
        p_z = softmax(torch.stack([m_cs(x, z, tau) for z in queue]))
        rows.append(sum(p * p_y for p, p_y in zip(p_z, given_z, strict=True)))
    return rows


def l_learn(features, labels, queue, h, g, classifier, tau):
    """Eq. 8."""
    return cross_entropy(do_x(features, queue, h, g, classifier, tau, tau), labels)


def l_cs(features, labels, queue, queue_labels, tau):
    terms = []
    for x, y in zip(features, labels, strict=True):
        for z, y_z in zip(queue, queue_labels, strict=True):
            same = 1 / (1 + (-m_cs(x, z, tau)).exp())
            terms.append(-(same if y == y_z else 1 - same).log())
    return sum(terms) / len(terms)


# The baselines


def mixstyle(features, partners, lam):
    """Zhou et al. (2021), where the statistics pass no gradient."""
    mixed = torch.empty_like(features)
    for i, c in np.ndindex(features.shape[:2]):
        mu, sigma = mean_and_deviation(features[i, c].detach())
        other_mu, other_sigma = mean_and_deviation(features[partners[i], c].detach())
        gamma_mix = lam[i] * sigma + (1 - lam[i]) * other_sigma
        beta_mix = lam[i] * mu + (1 - lam[i]) * other_mu
        mixed[i, c] = gamma_mix * (features[i, c] - mu) / sigma + beta_mix
    return mixed


def softened_divergence(student, teacher, temperature):
    """Xu et al. (2021): the mean over images of KL(teacher ‖ student)."""
    total = 0
    for s, t in zip(student, teacher, strict=True):
        p, q = softmax(t / temperature), softmax(s / temperature)
        total = total + sum(p[c] * (p[c] / q[c]).log() for c in range(len(p)))
    return total / len(student)


def coral(features_by_domain):
    """DomainBed's form of Sun and Saenko's penalty."""
    gaps = []
    for i, a in enumerate(features_by_domain):
        for b in features_by_domain[:i]:
            means, covariances = a.mean(0) - b.mean(0), torch.cov(a.T) - torch.cov(b.T)
            gaps.append((means**2).mean() + (covariances**2).mean())
    return sum(gaps) / len(gaps)
