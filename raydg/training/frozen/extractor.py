"""Computing a frozen backbone's features, and keeping them in the node's cache."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from raydg.cache import cached, entry_path
from raydg.data.cache.usable import UsableData, usable_data
from raydg.data.feed.corruptions import corrupt
from raydg.data.feed.images import CHUNK, generator_for, to_bytes, to_float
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
from raydg.training.frozen.attention import fast_attention
from raydg.training.frozen.parts import Extraction, Part, covered_rows
from raydg.training.frozen.passes import Passes, digest_of
from raydg.training.runtime.device import (
    CPU,
    autocast,
    claim_device,
    convolutions_in,
    half_type,
    has_fast_bfloat16,
    place,
)

_CPU_BATCH = 8  # Larger batches fall out of a CPU's caches.
_ITSELF = View()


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
        device = rows.device
        precision = _precision_on(device, precision or self.source.train.precision)
        results = []
        for batch in rows.split(_batch_size(device)):
            with (
                convolutions_in(device, precision),
                autocast(device, precision),
                fast_attention(device, precision),
            ):
                results.append(function(batch))
        return torch.cat(results)

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(self.normalise(images)).float()


def _precision_on(device: torch.device, precision: str) -> str:
    """No gradient is needed, so bfloat16 is precise enough on a CPU too."""
    return "bfloat16" if precision == "mixed" and has_fast_bfloat16(device) else precision


def _batch_size(device: torch.device) -> int:
    return _CPU_BATCH if device == CPU else CHUNK


def in_whole_batches(images: int, device: torch.device) -> int:
    """The number of images that go through the backbone, once the last batch is filled up."""
    return math.ceil(images / _batch_size(device)) * _batch_size(device)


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


def new_images(part: Part, device: torch.device) -> int:
    """Count the images of a part that would go through the backbone on this node."""
    dataset = usable_data(part.reading)
    passes = _passes(part.extraction, part.view, _styles(part, dataset), device)
    if not passes.path.exists():
        return part.images
    digests = [digest_of(image) for pixels in _pixels(part, dataset) for image in pixels.numpy()]
    return len(set(digests) - passes.find(digests).keys())


def features_of_pixels(
    pixels: Tensor,
    source: Extraction,
    device: torch.device,
    view: View = _ITSELF,
    styles: Tensor | None = None,
) -> Tensor:
    """Return a view's features, on the CPU, and compute only those of images that are new.

    `pixels` and the view's style images, `styles`, are uint8 [n, h, w, 3].
    """
    passes = _passes(source, view, styles, device)
    digests = [digest_of(image) for image in pixels.numpy()]
    found = passes.find(digests)
    new = {digest: row for row, digest in enumerate(digests) if digest not in found}
    if new:
        extractor = cached_extractor(source, device)
        pool = None if styles is None else extractor.styles(view.kind, styles.to(device))
        # A kernel's rounding can depend on the size of its batch, so the last batch is filled up.
        # A feature is then the same whichever other images were new.
        places = torch.arange(in_whole_batches(len(new), device)).clamp_max(len(new) - 1)
        chunks = torch.tensor(list(new.values()))[places].split(CHUNK)
        images = (to_float(pixels[rows]).to(device) for rows in chunks)
        computed = torch.cat([extractor(some, view, pool) for some in images])[: len(new)]
        if not computed.isfinite().all():
            raise RaydgError("The backbone's features are not finite. Try train.precision=float32.")
        features = computed.cpu().numpy()
        passes.add(list(new), features)
        found |= dict(zip(new, features, strict=True))
    return torch.from_numpy(np.stack([found[digest] for digest in digests]))


def _passes(source: Extraction, view: View, styles: Tensor | None, device: torch.device) -> Passes:
    numbers = half_type(device, _precision_on(device, source.train.precision))
    pool = "" if styles is None else digest_of(styles.numpy()).hex()
    return Passes(source, view, pool, f"{device.type} {numbers or torch.float32}")


def _extracted(part: Part, device: torch.device | None) -> dict[str, Tensor]:
    fingerprints = part.fingerprints.model_copy(update={"code": None})
    source = part.extraction.model_copy(update={"fingerprints": fingerprints})
    device = claim_device(source.threads, device)
    # The data is opened anew, so that the pages of earlier parts leave this process's memory.
    dataset = usable_data(part.reading)
    pixels = torch.cat(list(_pixels(part, dataset)))
    return {
        "features": features_of_pixels(pixels, source, device, part.view, _styles(part, dataset)),
        "hashes": torch.cat([pixel_hashes(to_float(some)) for some in pixels.split(_CPU_BATCH)]),
    }


def _styles(part: Part, dataset: UsableData) -> Tensor | None:
    return style_images(part.extraction, dataset, part.view.style) if part.view.style else None


def _pixels(part: Part, dataset: UsableData) -> Iterator[Tensor]:
    """The pixels that enter. A shifted image is known by its corrupted ones."""
    rows = covered_rows(part.reading, part.domain, part.shifted)
    for first in range(part.first, part.first + part.images, CHUNK):
        pixels = torch.from_numpy(dataset.images[rows[first : first + CHUNK]])
        if part.shifted:
            generator = generator_for("shift", part.domain, first)
            pixels = to_bytes(corrupt(to_float(pixels), first, generator))
        yield pixels
