"""Warning, as a search on CPUs starts, that it would take days.

A generous upper bound rules most searches out, so that only a long one imports torch and is timed.
"""

import logging
from collections.abc import Callable

from raydg.data.cache.dataset import open_dataset
from raydg.spec.run import RunConfig
from raydg.spec.size import trained_and_validated
from raydg.wording import counted

log = logging.getLogger(__name__)

_DAY_SECONDS = 24 * 3600
# A slow core trains on one pixel in less time than this.
_SMALL_SECONDS = 5e-6  # This holds for the ConvNet at width 64, and for the tiny style encoder.
_LARGE_SECONDS = 2e-4  # This holds for a ViT-L, and for VGG-19.

PerImage = Callable[[RunConfig], float]


def warn_if_long(runs_left: list[tuple[RunConfig, int]], workers: int) -> None:
    """Only the training of backbones and decoders is counted, so the search takes longer still."""
    if _days(runs_left, _backbone_at_most, _decoder_at_most) <= workers:
        return
    import torch

    from raydg.training.cost.timing import backbone_seconds, style_seconds
    from raydg.training.runtime.device import CPU
    from raydg.training.runtime.global_state import fresh_globals

    # The driver may be a user's own program, which keeps its threads and random numbers.
    with fresh_globals(), torch.random.fork_rng(devices=[]):
        days = _days(runs_left, backbone_seconds, lambda run: style_seconds(run, 0, CPU)) / workers
    if days > 1:
        log.warning(
            "With no GPU, this search would take about %s if no trial stopped early. With "
            "train.frozen=true the backbone's features are computed once, and a run takes "
            "seconds. The recipe general-frozen sets that, with a light style encoder; "
            "`raydg plan --measure` shows what it costs.",
            counted(round(days), "day"),
        )


def _days(runs_left: list[tuple[RunConfig, int]], backbone: PerImage, decoder: PerImage) -> float:
    """The days on one worker. `backbone` and `decoder` give the seconds to train on one image."""
    per_image: dict[object, float] = {}
    decoders: dict[object, float] = {}
    total = 0.0
    for run, count in runs_left:
        if not count:
            continue
        if not run.train.frozen:
            network = (run.train.backbone, run.train.width, run.train.precision)
            per_image[network] = per_image.get(network) or backbone(run)
            total += count * _images_trained_on(run) * per_image[network]
        if run.style and run.style.steps:
            model = repr(run.style)
            per_image[model] = per_image.get(model) or decoder(run)
            images = run.style.steps * run.style.batch_size
            decoders[model, *run.sources] = images * per_image[model]
    return (total + sum(decoders.values())) / _DAY_SECONDS


def _images_trained_on(run: RunConfig) -> int:
    """Count the images and views that a run's steps take, without building its splits."""
    counts = open_dataset(run.fingerprints.data).counts()
    training = round(sum(counts[source] for source in run.sources) * (1 - run.data.val_fraction))
    views = int(run.params.get("k", 0)) * len(run.params.keys() & {"alpha", "eta"})
    return trained_and_validated(run.train, training, len(run.sources))[0] * (1 + views)


def _backbone_at_most(run: RunConfig) -> float:
    convnet = _SMALL_SECONDS * max(1, run.train.width / 64) ** 2
    return run.data.image_size**2 * (convnet if run.train.backbone == "convnet" else _LARGE_SECONDS)


def _decoder_at_most(run: RunConfig) -> float:
    assert run.style
    side = run.style.size or run.data.image_size
    return side**2 * (_SMALL_SECONDS if run.style.encoder == "tiny" else _LARGE_SECONDS)
