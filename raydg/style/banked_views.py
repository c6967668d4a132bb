"""On a frozen backbone, a front door draws its views from the bank of cached features."""

import bisect
from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from raydg.data.feed.batches import Batch
from raydg.data.feed.images import FeatureArray, ImageSet, Query, generator_for, to_device
from raydg.spec.bank import View, ViewBank
from raydg.style.bank import lambdas
from raydg.style.draws import HASHES, InferenceDraws, draw_slots


class BankedViews(nn.Module):
    """For each view this draws a source, one of its slots, and a number in [0, 1)."""

    def __init__(self, bank: ViewBank, sources: Sequence[str], k: int, sampling: str) -> None:
        super().__init__()
        self.bank, self.sources, self.k, self.sampling = bank, sources, k, sampling
        self.draws = InferenceDraws(bank.per_source, k)

    def attach(self, train: ImageSet, seed: int) -> None:
        self._train = train
        self.draws.draw(train, self.sampling, generator_for(type(self).__name__, seed))

    def for_training(self, batch: Batch, generator: Generator) -> Tensor:
        train, n = self._train, len(batch.index)
        styles = draw_slots(train.sizes, n, self.k, self.sampling, self.bank.per_source, generator)
        draws = (styles, torch.rand(self.k, n, generator=generator))
        features, rows = _features(train), train.rows[batch.index]
        on_device = (to_device(draw, features.device) for draw in draws)
        return features.views(rows, self.columns(features.hashes(rows), *on_device))

    def for_prediction(self, query: Query) -> Tensor:
        assert query.origin is not None and query.index is not None
        features, rows = _features(query.origin), query.origin.rows[query.index]
        hashes = features.hashes(rows)
        return features.views(rows, self.columns(hashes, *self.draws.of_hashes(hashes)))

    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        """Return the column of features that each draw stands for, as [k, n]."""
        raise NotImplementedError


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
                lams[:, place, 1 + slot] = lambdas(View("fourier", source, slot), bank.per_source)
        self.register_buffer("lams", lams, persistent=False)

    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        sources = styles // self.bank.per_source
        lams = self.lams[hashes, sources]
        gaps = (lams - self.eta * uniforms[:, :, None]).abs().masked_fill(lams > self.eta, 2)
        gaps[:, :, 0] = 1.5  # The image itself serves only if every view is too strong.
        nearest = gaps.argmin(dim=2)
        return torch.where(nearest > 0, sources * self.bank.fourier_slots + nearest, 0)


class BankedAdaINViews(BankedViews):
    """Each draw takes the bank's α just below the trial's or just above, so that their mean is the
    trial's. The image itself has α = 0."""

    def __init__(
        self, bank: ViewBank, sources: Sequence[str], k: int, sampling: str, *, alpha: float
    ) -> None:
        super().__init__(bank, sources, k, sampling)
        levels = [0.0, *bank.alphas]
        self._below = bisect.bisect_right(levels, alpha) - 1
        low, high = levels[self._below], levels[min(self._below + 1, len(levels) - 1)]
        self._share_above = (alpha - low) / (high - low) if high > low else 0.0

    def columns(self, hashes: Tensor, styles: Tensor, uniforms: Tensor) -> Tensor:
        level = self._below + (uniforms < self._share_above).long()
        fourier = len(self.sources) * self.bank.fourier_slots
        per_level = len(self.sources) * self.bank.per_source
        return torch.where(level > 0, 1 + fourier + (level - 1) * per_level + styles, 0)


def _features(images: ImageSet) -> FeatureArray:
    assert isinstance(images.pixels, FeatureArray)
    return images.pixels
