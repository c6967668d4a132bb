"""Fourier views (Nguyen et al., Eq. 19)."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Generator, Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query, generator_for, to_device, to_float
from raydg.spec.bank import View, ViewBank
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN
from raydg.style.bank import BankedViews, picked_styles
from raydg.style.draws import HASHES, InferenceDraws, draw_styles, pixel_hashes
from raydg.style.views import Kind, Views

_POOL_PER_SOURCE = 64


def fourier_views(content: Tensor, styles: Tensor, lam: Tensor) -> Tensor:
    """Eq. 19. `content` is [n, 3, h, w], `styles` and the result [k, n, 3, h, w], `lam` [k, n]."""
    return with_amplitudes(content, amplitudes_of(styles), lam)


def amplitudes_of(images: Tensor) -> Tensor:
    """Return [..., h, w // 2 + 1] amplitudes, which are all that Eq. 19 reads of a style image."""
    return _amplitude(torch.fft.rfft2(images))


def with_amplitudes(content: Tensor, amplitudes: Tensor, lam: Tensor) -> Tensor:
    """Compute `fourier_views` from the styles' amplitudes."""
    spectrum = torch.fft.rfft2(content)
    own = _amplitude(spectrum)
    mixed = own.lerp(amplitudes, lam[:, :, None, None, None])
    # Real arithmetic is several times faster than complex. A zero coefficient has phase 0.
    blank = own == 0
    safe = own + blank
    cosine, sine = (spectrum.real + blank) / safe, spectrum.imag / safe
    return torch.fft.irfft2(torch.complex(mixed * cosine, mixed * sine), s=content.shape[-2:])


def _amplitude(spectrum: Tensor) -> Tensor:
    return torch.addcmul(spectrum.real.square(), spectrum.imag, spectrum.imag).sqrt_()


class Fourier(Kind):
    """The image's phase, with amplitudes that are mixed with a source image's by up to η."""

    def fresh(self, config: RunConfig, params: dict[str, Any], adain: AdaIN | None) -> Views:
        own = {name: params[name] for name in ("eta", "k", "sampling")}
        return FourierViews(**own, sources=len(config.sources), size=config.data.image_size)

    def banked(self, config: RunConfig, params: dict[str, Any]) -> Views:
        assert config.bank
        drawn = config.sources, params["k"], params["sampling"]
        return BankedFourierViews(config.bank, *drawn, eta=params["eta"])

    def styles_of(self, images: Tensor, adain: AdaIN | None) -> Tensor:
        return amplitudes_of(images)

    def render(
        self, view: View, images: Tensor, pool: Tensor | None, per_source: int, adain: AdaIN | None
    ) -> Tensor:
        hashes = pixel_hashes(images)
        lam = to_device(_lambdas(view, per_source), images.device)[hashes]
        return with_amplitudes(images, picked_styles(view, pool, hashes), lam[None])[0]


class FourierViews(Views):
    """This module renders K views of each image. Prediction uses a fixed pool of amplitudes."""

    pool: Tensor

    def __init__(self, *, eta: float, k: int, sampling: str, sources: int, size: int) -> None:
        super().__init__()
        self.eta, self.k, self.sampling = eta, k, sampling
        self.draws = InferenceDraws(_POOL_PER_SOURCE, k)
        self.register_buffer(
            "pool", torch.zeros(sources * _POOL_PER_SOURCE, 3, size, size // 2 + 1)
        )
        self.register_load_state_dict_pre_hook(_convert_pixels)

    def attach(self, train: ImageSet, arrays: Arrays, config: RunConfig) -> None:
        self._train = train
        pool = self.draws.draw(train, self.sampling, generator_for("fourier", config.seed))
        self.pool.copy_(amplitudes_of(train.take(pool)))

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        index = draw_styles(self._train, len(batch.images), self.k, self.sampling, generator)
        styles = self._train.take(index.flatten()).unflatten(0, index.shape)
        lam = self.eta * torch.rand(index.shape, generator=generator)
        return fourier_views(batch.images, styles, to_device(lam, styles.device))

    def in_styles(self, batch: Batch, styles: Tensor, generator: Generator) -> Tensor:
        """As in the released code, a whole batch of styles has one λ."""
        lam = self.eta * torch.rand(len(styles), 1, generator=generator)
        return fourier_views(batch.images, styles, to_device(lam, styles.device))

    def for_prediction(self, query: Query) -> Tensor:
        index, uniforms = self.draws(query.images)
        return with_amplitudes(query.images, self.pool[index], self.eta * uniforms)


def _convert_pixels(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """The pool in an older model file holds the style images themselves."""
    pool = state.get(f"{prefix}pool")
    if pool is not None and pool.dtype == torch.uint8:
        state[f"{prefix}pool"] = amplitudes_of(to_float(pool))


@cache
def _lambdas(view: View, per_source: int) -> Tensor:
    """Return a banked view's λ for each hash of an image. The slots cover [0, 1] evenly."""
    within = torch.rand(HASHES, generator=generator_for("lambda", view.style, view.slot))
    return (view.slot + within) / per_source


class BankedFourierViews(BankedViews):
    """λ is drawn from U(0, η). The nearest view with λ ≤ η is used, or else the image itself."""

    lams: Tensor

    def __init__(
        self, bank: ViewBank, sources: Sequence[str], k: int, sampling: str, *, eta: float
    ) -> None:
        super().__init__(bank, sources, k, sampling)
        self.eta = eta
        lams = torch.zeros(HASHES, len(sources), 1 + bank.fourier_slots)
        for place, source in enumerate(sources):
            for slot in range(bank.fourier_slots):
                lams[:, place, 1 + slot] = _lambdas(View("fourier", source, slot), bank.per_source)
        self.register_buffer("lams", lams, persistent=False)

    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        sources = styles // self.bank.per_source
        lams = self.lams[hashes, sources]
        gaps = (lams - self.eta * uniforms[:, :, None]).abs().masked_fill(lams > self.eta, 2)
        gaps[:, :, 0] = 1.5  # The image itself serves only if every view is too strong.
        nearest = gaps.argmin(dim=2)
        return torch.where(nearest > 0, sources * self.bank.fourier_slots + nearest, 0)
