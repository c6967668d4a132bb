"""The features of some target images, for the report's t-SNE. They stay out of the model."""

import torch

from raydg.cache import add_entry
from raydg.data.feed.images import CHUNK, generator_for
from raydg.methods import Method
from raydg.models.weights import serialise
from raydg.training.build import build_splits
from raydg.training.runtime.device import device_of
from raydg.training.runtime.global_state import fresh_globals

_MOST_IMAGES = 2000


@fresh_globals()
@torch.no_grad()
def cache_target_sample(method: Method) -> str | None:
    """Put the sample among the cache's `models`, and return its fingerprint, if there is a target.

    The images are in random order. `target/domains` holds indices into the scored domains.
    """
    config = method.eval().config
    splits = build_splits(config, device_of(method))
    targets = [splits.test(domain) for domain in config.scored]
    if not targets:
        return None
    domains = torch.cat([torch.full((len(part),), i) for i, part in enumerate(targets)])
    rows, labels = torch.cat([t.rows for t in targets]), torch.cat([t.labels for t in targets])
    sample = torch.randperm(len(rows), generator=generator_for("features"))[:_MOST_IMAGES]
    features = [method.features(splits.pixels.take(rows[index])) for index in sample.split(CHUNK)]
    tensors = {
        "target/features": torch.cat(features),
        "target/labels": torch.from_numpy(splits.dataset.stored_labels)[labels[sample]],
        "target/domains": domains[sample],
    }
    # Two studies may have the same features, and each moves its own entry out of the cache.
    about = config.model_dump_json(include={"method", "target", "trial"})
    return add_entry("models", serialise(tensors, about))
