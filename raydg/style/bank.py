"""Rendering the bank of views whose features a frozen backbone caches.

A view follows from an image's pixels and from the pool of its style domain, so a saved model
renders for a new image exactly what the cache would have held.
"""

from functools import cache

import torch
from torch import Tensor

from raydg.data.feed.images import generator_for, to_device
from raydg.spec.bank import View
from raydg.style.adain import AdaIN, channel_statistics
from raydg.style.draws import HASHES
from raydg.style.fourier import amplitudes_of, with_amplitudes

POOL_SIZE = 64


def pool_rows(domain: str, training_rows: Tensor) -> Tensor:
    """Pick the rows of a domain's style images, repeating some if the domain has too few."""
    order = torch.randperm(len(training_rows), generator=generator_for("pool", domain))
    return training_rows[order[torch.arange(POOL_SIZE) % len(order)]]


@cache
def _picks(view: View) -> Tensor:
    """The view's style image for each hash. It is cached, since an export cannot trace a draw."""
    generator = generator_for("style", view.kind, view.style, view.slot)
    return torch.randint(POOL_SIZE, (HASHES,), generator=generator)


@cache
def lambdas(view: View, per_source: int) -> Tensor:
    """Return a Fourier view's λ for each hash of an image. The slots cover [0, 1] evenly."""
    within = torch.rand(HASHES, generator=generator_for("lambda", view.style, view.slot))
    return (view.slot + within) / per_source


def styles_of(kind: str, images: Tensor, adain: AdaIN | None) -> Tensor:
    """All that a view of this kind reads of its style images: amplitudes or channel statistics."""
    if kind == "fourier":
        return amplitudes_of(images)
    assert adain
    return channel_statistics(adain.encode(images))


def render(
    view: View, per_source: int, images: Tensor, hashes: Tensor, pool: Tensor, adain: AdaIN | None
) -> Tensor:
    """Render one view of the images. `pool` is what `styles_of` gives for its style images."""
    picks = to_device(_picks(view), images.device)
    styles = pool[picks[hashes]]
    if view.kind == "fourier":
        lam = to_device(lambdas(view, per_source), images.device)[hashes]
        return with_amplitudes(images, styles[None], lam[None])[0]
    assert adain
    return adain.views(images, styles[None], view.alpha)[0]
