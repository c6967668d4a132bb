"""A frozen backbone's worth and speed, from a sample of a run's sources."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.cache.usable import UsableData, usable_data
from raydg.data.feed.images import CHUNK, ImageArray, generator_for
from raydg.spec.bank import View
from raydg.spec.run import RunConfig
from raydg.training.frozen.extractor import cached_extractor, features_of_pixels
from raydg.training.frozen.parts import PART_IMAGES, extraction_of
from raydg.training.head import fit_probe
from raydg.training.runtime.device import CPU, claim_device, seconds

SAMPLE = 400
_LEAST_PER_CLASS = _FOLDS = 5
_TIMED_ON_A_CPU = 16


def screen(run: RunConfig, device: torch.device | None) -> tuple[dict[int, bool], float]:
    """Return whether a probe gets each sampled image right, and the seconds of one image's pass."""
    device, data = claim_device(run.threads, device), usable_data(run.reading)
    size = math.ceil(max(SAMPLE, _LEAST_PER_CLASS * len(data.classes)) / len(run.sources))
    rows = torch.cat([_sample(data, source)[:size] for source in run.sources])
    fingerprints = run.fingerprints.model_copy(update={"decoder": None})
    source = extraction_of(run.model_copy(update={"fingerprints": fingerprints}))
    extractor, pixels = cached_extractor(source, device), ImageArray(data.images, CPU)
    features = [
        features_of_pixels(torch.from_numpy(data.images[some.numpy()]), source, device)
        for some in rows.split(PART_IMAGES)
    ]
    timed = pixels.take(rows[: _TIMED_ON_A_CPU if device == CPU else CHUNK]).to(device)
    extractor(timed[:8], View())  # The first pass of a process is slow.
    per_image = seconds(lambda: extractor(timed, View())) / len(timed)
    labels = torch.from_numpy(data.labels)[rows]
    right = _cross_validated(torch.cat(features), labels, len(data.classes))
    return dict(zip(rows.tolist(), right.tolist(), strict=True)), per_image


def _sample(data: UsableData, domain: str) -> Tensor:
    """The domain's rows in a seeded order, in which the classes take turns."""
    rows = torch.from_numpy(np.flatnonzero(data.is_in([domain])))
    rows = rows[torch.randperm(len(rows), generator=generator_for("screen", domain))]
    labels, turns = torch.from_numpy(data.labels)[rows], torch.empty_like(rows)
    for label in labels.unique():
        turns[labels == label] = torch.arange(int((labels == label).sum()))
    return rows[turns.argsort(stable=True)]


def _cross_validated(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    folds = labels.argsort(stable=True).argsort() % _FOLDS  # Every fold gets its share of a class.
    right = torch.zeros(len(labels), dtype=torch.bool)
    for out in (folds == fold for fold in folds.unique()):
        probe = fit_probe(features[~out], labels[~out], classes, balanced=True)
        right[out] = F.linear(features[out], probe[:, :-1], probe[:, -1]).argmax(1) == labels[out]
    return right
