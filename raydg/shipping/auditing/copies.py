"""Near copies: pairs of images that are far closer to each other than to any others."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from raydg.analysis.sources.held_out import leaders
from raydg.analysis.sources.search import SearchStudy
from raydg.data.cache.dataset import Dataset, open_dataset
from raydg.errors import InputError
from raydg.search.replay import gather_inputs, stored_run

log = logging.getLogger(__name__)
Vectors = NDArray[np.float32]
Pairs = dict[tuple[int, int], float]

_NEIGHBOURS = 10
_THUMBNAIL = 16
# A pair is a copy if its distance is at most this share of the distance to its tenth neighbour.
_BY_PIXELS, _BY_FEATURES = 0.2, 0.4


def near_copies(data: Dataset, features: Vectors | None, split: str) -> list[tuple[int, int]]:
    """The pairs of rows that lie in different splits or domains, the closest first.

    Thumbnails find an image that was resized or compressed, and features also one that was cropped,
    mirrored or recoloured.
    """
    pairs = _close_pairs(np.stack([*map(_thumbnail, data.images)]), _BY_PIXELS)
    if features is not None:
        pairs = _close_pairs(features, _BY_FEATURES) | pairs
    # DomainBed's split is drawn anew for each seed, so any two images may be parted.
    part = (
        np.arange(len(data.labels)) if split == "domainbed" else 2 * data.domain_ids + data.is_val
    )
    return [(a, b) for a, b in sorted(pairs, key=pairs.__getitem__) if part[a] != part[b]]


def frozen_features(studies: Sequence[SearchStudy], overrides: Sequence[str]) -> Vectors | None:
    """Each image's features, if a leading arm has a frozen backbone. The cache usually has them."""
    study = next((study for study in leaders(studies) if study.plan.train.frozen), None)
    if not study or not study.winner:
        return None
    import torch

    from raydg.training.frozen.extractor import features_of_pixels
    from raydg.training.frozen.parts import PART_IMAGES, extraction_of
    from raydg.training.runtime.device import claim_device

    plan, run = study.plan, study.winner.runs[0]
    holdout = run.holdout if run.phase == "lodo" else None
    config = stored_run(
        study.folder, plan.method, plan.target, study.winner.number, run.seed, holdout
    )
    plain = config.fingerprints.model_copy(update={"decoder": None})
    config = config.model_copy(update={"fingerprints": plain})
    try:
        gather_inputs(study.folder, config, overrides)
    except InputError as error:
        log.warning("Copies are sought by their pixels alone. %s", error)
        return None
    images, device = open_dataset(plain.data).images, claim_device(torch.get_num_threads())
    parts = (np.array(images[i : i + PART_IMAGES]) for i in range(0, len(images), PART_IMAGES))
    source = extraction_of(config)
    return np.concatenate([features_of_pixels(torch.from_numpy(p), source, device) for p in parts])


def _thumbnail(pixels: NDArray[np.uint8]) -> Vectors:
    small = Image.fromarray(pixels).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)
    values = np.asarray(small, np.float32)
    return np.ravel(values - values.mean(axis=(0, 1)))


def _close_pairs(vectors: Vectors, limit: float) -> Pairs:
    """Distances are relative, since cells in a microscope are far more alike than photographs."""
    finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(vectors) - 1))
    distances, neighbours = finder.fit(normalize(vectors)).kneighbors()
    usual = np.minimum(distances[:, -1:], distances[neighbours, -1])
    shares = distances / usual.clip(min=1e-2) / limit
    return {
        (min(row, int(neighbours[row, place])), max(row, int(neighbours[row, place]))): shares[
            row, place
        ]
        for row, place in np.argwhere(shares <= 1).tolist()
    }
