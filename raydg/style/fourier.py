"""Fourier views (Nguyen et al., Eq. 19)."""

from typing import Any

import torch
from torch import Generator, Tensor, nn

from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query, generator_for, to_device, to_float
from raydg.style.draws import InferenceDraws, draw_styles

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


class FourierViews(nn.Module):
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

    def attach(self, train: ImageSet, seed: int) -> None:
        self._train = train
        pool = self.draws.draw(train, self.sampling, generator_for("fourier", seed))
        self.pool.copy_(amplitudes_of(train.take(pool)))

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        index = draw_styles(self._train, len(batch.images), self.k, self.sampling, generator)
        styles = self._train.take(index.flatten()).unflatten(0, index.shape)
        lam = self.eta * torch.rand(index.shape, generator=generator)
        return fourier_views(batch.images, styles, to_device(lam, styles.device))

    def for_prediction(self, query: Query) -> Tensor:
        index, uniforms = self.draws(query.images)
        return with_amplitudes(query.images, self.pool[index], self.eta * uniforms)


def _convert_pixels(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """The pool in an older model file holds the style images themselves."""
    pool = state.get(f"{prefix}pool")
    if pool is not None and pool.dtype == torch.uint8:
        state[f"{prefix}pool"] = amplitudes_of(to_float(pool))
