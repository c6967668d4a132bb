"""Building a run's inputs and its method, so that the method is ready for its first step."""

import torch

from raydg.cache import entry_path
from raydg.data.feed.arrays import Arrays, cached_arrays
from raydg.methods import Method, Setup
from raydg.models.recompute import recompute_activations
from raydg.spec.methods import built_in_class
from raydg.spec.plugin import load_method_class
from raydg.spec.run import RunConfig
from raydg.style.files import cached_adain
from raydg.training.frozen.splits import frozen_splits
from raydg.training.head import start_head
from raydg.training.runtime.compiler import compile_backbone
from raydg.training.runtime.device import autocast, place, set_tf32
from raydg.training.runtime.global_state import seed_everything
from raydg.training.splits import RunSplits


def build_splits(config: RunConfig, device: torch.device) -> RunSplits:
    """Return the run's images, as pixels or as a frozen backbone's features."""
    return frozen_splits(config, device) if config.train.frozen else RunSplits.of(config, device)


def method_class(config: RunConfig) -> type[Method]:
    code = config.fingerprints.code
    if not code:
        return built_in_class(config.algorithm)
    # A user's file may draw random numbers as it loads, and must draw the same ones every time.
    seed_everything(0)
    return load_method_class(entry_path("methods", code), afresh=True)


def build_method(config: RunConfig, splits: RunSplits, arrays: Arrays | None = None) -> Method:
    """`arrays` stores the arrays that the method computes, by default in the node's cache."""
    set_tf32(config.train.precision)
    make_method = method_class(config)
    arrays = arrays or cached_arrays(splits.device, config.view_cache_gb)
    seed_everything(0 if config.train.shares_start else config.seed)
    network = splits.network(config)
    network.dropout = config.train.dropout
    if config.train.head_init != "random":
        start_head(network, config, splits.train(), arrays)
        network.train()
    adain = None
    if config.style and config.fingerprints.decoder:
        adain = cached_adain(config.fingerprints.decoder, config.style.size)
        for held_out in config.held_out:
            adain.provenance.refuse_if_seen(held_out, config.sources)
    method = make_method(Setup(config, network, adain))
    if config.train.shares_start:
        seed_everything(config.seed)
    if config.recompute and splits.feature_width is None:
        recompute_activations(method.train().network, config.data.image_size)
    place(method, splits.device)
    if config.train.compile:
        compile_backbone(network.backbone)
    with torch.no_grad(), autocast(splits.device, config.train.precision):
        method.attach(splits.train(), arrays)
    return method
