"""The time and disk of a search's features, from a few timed images."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import torch

from raydg.cache import look_up
from raydg.data.feed.images import CHUNK
from raydg.spec.bank import View
from raydg.spec.run import DecoderKey, RunConfig, configure_decoder, with_decoder
from raydg.style.bank import POOL_SIZE
from raydg.training.device import CPU, claim_device, seconds
from raydg.training.frozen.extractor import cached_extractor
from raydg.training.frozen.parts import extraction_of, parts_of
from raydg.training.timing import affordable, warm_seconds

log = logging.getLogger(__name__)


def estimate_features(runs: Sequence[RunConfig], device: torch.device) -> dict[str, float]:
    """Of those that the cache lacks. `runs` has one for each choice of sources of each study."""
    seen: set[str] = set()
    total: dict[str, float] = defaultdict(int)
    costs: dict[object, tuple[float, int]] = {}
    for run in runs:
        trained = run
        if decoder := configure_decoder(run):  # Until it is trained, its key stands in for it.
            trained = with_decoder(run, look_up(DecoderKey(decoder)) or decoder.key)
        for part in parts_of(trained):
            if part.name in seen or part.path.exists():
                continue
            seen.add(part.name)
            alike = (run.fingerprints.weights, run.train.precision, part.view.kind)
            if alike not in costs:
                costs[alike] = _per_image(run, part.view, device)
            image_seconds, width = costs[alike]
            total["images"] += part.images
            total["hours"] += part.images * image_seconds / 3600
            total["disk_gb"] += part.images * (4 * width + 8) / 1e9
    return {key: total[key] for key in ("images", "hours", "disk_gb")}


def _per_image(run: RunConfig, view: View, device: torch.device) -> tuple[float, int]:
    extractor = cached_extractor(extraction_of(run), claim_device(run.threads, device))
    side = run.data.image_size
    pixels = torch.zeros(POOL_SIZE, side, side, 3, dtype=torch.uint8, device=device)
    pool = extractor.styles(view.kind, pixels) if view.style else None

    def extraction(n: int) -> Callable[[], object]:
        images = torch.rand(n, 3, side, side, device=device)
        return partial(extractor, images, view, pool)

    log.info("Timing the features of %s views.", view.kind)
    n = affordable(extraction, 1, 8 if device == CPU else CHUNK, device)
    seconds(extract := extraction(n))  # cuDNN's warm-up
    return warm_seconds(extract, 2) / n, extractor.width
