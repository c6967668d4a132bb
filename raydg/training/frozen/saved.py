"""What a saved frozen model holds beyond its method, and how it reads new images."""

from collections.abc import Callable

import torch
from torch import Tensor

from raydg.data.cache.usable import usable_data
from raydg.data.feed.features import FeatureArray
from raydg.data.feed.images import ImageSet, Query
from raydg.spec.bank import View
from raydg.spec.run import RunConfig
from raydg.style.draws import pixel_hashes
from raydg.training.frozen.extractor import Extractor, style_images
from raydg.training.frozen.parts import extraction_of, views_of


def style_pools(run: RunConfig, extractor: Extractor) -> dict[str, Tensor]:
    """What the run's views are rendered from, by `pool_name`."""
    source, dataset = extraction_of(run), usable_data(run.reading)
    return _pools(run, extractor, lambda domain: style_images(source, dataset, domain))


def restored_pools(
    run: RunConfig, extractor: Extractor, saved: dict[str, Tensor]
) -> dict[str, Tensor]:
    """An older model file holds each source's style images, by its place."""
    if "0" not in saved:
        return saved
    return _pools(run, extractor, lambda domain: saved[str(run.sources.index(domain))])


def pool_name(view: View) -> str:
    return f"{view.kind}/{view.style}"


def _pools(
    run: RunConfig, extractor: Extractor, pixels_of: Callable[[str], Tensor]
) -> dict[str, Tensor]:
    device = next(extractor.parameters()).device
    views = {pool_name(view): view for view in views_of(run)[1:]}
    return {
        name: extractor.styles(view.kind, pixels_of(view.style).to(device), "float32").cpu()
        for name, view in views.items()
    }


def query_of(
    images: Tensor, run: RunConfig, extractor: Extractor, pools: dict[str, Tensor]
) -> Query:
    """The images with their views, as if their features had come from the cache."""
    pools = {name: pool.to(images.device) for name, pool in pools.items()}
    columns = [
        extractor(images, view, pools.get(pool_name(view)), "float32") for view in views_of(run)
    ]
    return query_of_features(images, torch.stack(columns, dim=1))


def query_of_features(images: Tensor, features: Tensor) -> Query:
    """`features` is [images, 1 + views, width]."""
    n = images.shape[0]  # `len` would fix an export's batch size.
    rows = torch.arange(n)
    array = FeatureArray(features, pixel_hashes(images), rows)
    unlabelled = ImageSet("", array, rows, torch.zeros_like(rows), torch.full((1,), n))
    return Query(unlabelled.take(rows), unlabelled, rows)
