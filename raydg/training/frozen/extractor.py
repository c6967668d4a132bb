"""Computing a frozen backbone's features, and keeping them in the node's cache."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor, nn

from raydg.cache import cached, entry_path
from raydg.data.cache.usable import UsableData, usable_data
from raydg.data.feed.corruptions import corrupt
from raydg.data.feed.images import CHUNK, ImageArray, generator_for, to_bytes, to_float
from raydg.data.feed.splits import Splits
from raydg.errors import RaydgError
from raydg.models.backbones import build_network
from raydg.models.blueprint import Blueprint
from raydg.models.weights import cached_blueprint, load_cached_weights, serialise
from raydg.spec.bank import View
from raydg.spec.plugin import load_method_class
from raydg.style.adain import AdaIN
from raydg.style.bank import pool_rows
from raydg.style.draws import pixel_hashes
from raydg.style.files import cached_adain
from raydg.style.kinds import KINDS
from raydg.style.views import Kind
from raydg.training.frozen.parts import Extraction, Part, covered_rows
from raydg.training.runtime.device import (
    CPU,
    autocast,
    claim_device,
    convolutions_in,
    has_fast_bfloat16,
    place,
)

_CPU_BATCH = 8  # Larger batches fall out of a CPU's caches.


class Extractor(nn.Module):
    """The frozen backbone, with the AdaIN model that renders its views."""

    images_passed = 0
    """The images that this process has put through a backbone. A cached feature adds none."""

    def __init__(
        self, source: Extraction, blueprint: Blueprint | None, adain: AdaIN | None = None
    ) -> None:
        super().__init__()
        self.source, self.adain = source, adain
        network = build_network(source.train, source.data.image_size, 2, blueprint)
        self.normalise, self.backbone = network.normalise, network.backbone
        self.width = network.classifier.in_features

    @torch.no_grad()
    def forward(self, images: Tensor, view: View, pool: Tensor | None = None) -> Tensor:
        """Return the features of a view. `pool` holds the `styles` of its style images."""
        kind = _kind_of(view)
        Extractor.images_passed += len(images)

        def of_view(batch: Tensor) -> Tensor:
            if kind:
                batch = kind.render(view, batch, pool, self.source.per_source, self.adain)
            return self.features(batch)

        return self.in_batches(of_view, images)

    @torch.no_grad()
    def styles(self, kind: str, pixels: Tensor) -> Tensor:
        """Return what views of this kind read of the style images in `pixels`."""
        read = KINDS[kind].styles_of
        return self.in_batches(lambda batch: read(to_float(batch), self.adain), pixels)

    def in_batches(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, precision: str | None = None
    ) -> Tensor:
        """Apply `function` to a few rows at a time, by default in the run's precision."""
        device, precision = rows.device, precision or self.source.train.precision
        if precision == "mixed" and has_fast_bfloat16(device):
            precision = "bfloat16"  # No gradient is needed, so this is precise enough on a CPU too.
        results = []
        for batch in rows.split(_CPU_BATCH if device == CPU else CHUNK):
            with convolutions_in(device, precision), autocast(device, precision):
                results.append(function(batch))
        return torch.cat(results)

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(self.normalise(images)).float()


def _kind_of(view: View) -> Kind | None:
    """The image itself has no kind."""
    kinds = load_method_class(entry_path("methods", view.code)).kinds if view.code else KINDS
    return kinds.get(view.kind)


@lru_cache(maxsize=1)
def cached_extractor(source: Extraction, device: torch.device) -> Extractor:
    """A worker keeps the extractor from one part to the next."""
    decoder, weights = source.fingerprints.decoder, source.fingerprints.weights
    adain = cached_adain(decoder, source.style_size) if decoder else None
    with torch.random.fork_rng(devices=[]):
        extractor = Extractor(source, cached_blueprint(weights), adain)
    load_cached_weights(extractor.backbone, str(weights))
    place(extractor.eval(), device)
    return extractor


def style_images(source: Extraction, dataset: UsableData, domain: str) -> Tensor:
    """Style images come from a domain's training split, or seed 0's if each seed has its own."""
    training_rows = Splits(dataset, source.data, [], 0, CPU).split(domain)[0]
    return torch.from_numpy(dataset.images[pool_rows(domain, training_rows).numpy()])


def compute_part(part: Part, device: torch.device | None = None) -> dict[str, Tensor]:
    """Return the part's tensors, which are computed only if this node's cache lacks them."""
    return cached(part, lambda: [serialise(_extracted(part, device))])


def _extracted(part: Part, device: torch.device | None) -> dict[str, Tensor]:
    fingerprints = part.fingerprints.model_copy(update={"code": None})
    source = part.extraction.model_copy(update={"fingerprints": fingerprints})
    device = claim_device(source.threads, device)
    extractor = cached_extractor(source, device)
    # The data is opened anew, so that the pages of earlier parts leave this process's memory.
    dataset = usable_data(part.reading)
    pool = None
    if part.view.style:
        pixels = style_images(source, dataset, part.view.style)
        pool = extractor.styles(part.view.kind, pixels.to(device))
    features, hashes = [], []
    for images in _images(part, dataset):
        images = images.to(device)
        features.append(extractor(images, part.view, pool))
        hashes.append(pixel_hashes(images))
    computed = {"features": torch.cat(features), "hashes": torch.cat(hashes)}
    if not computed["features"].isfinite().all():
        raise RaydgError("The backbone's features are not finite. Try train.precision=float32.")
    return computed


def _images(part: Part, dataset: UsableData) -> Iterator[Tensor]:
    rows = torch.from_numpy(covered_rows(part.reading, part.domain, part.shifted))
    pixels = ImageArray(dataset.images, CPU)
    for first in range(part.first, part.first + part.images, CHUNK):
        images = pixels.take(rows[first : first + CHUNK])
        if part.shifted:
            generator = generator_for("shift", part.domain, first)
            images = to_float(to_bytes(corrupt(images, first, generator)))
        yield images
