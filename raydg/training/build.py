"""A run's method, ready for its first step."""

from typing import cast

import torch

from raydg.cache import entry_path
from raydg.data.cache.usable import usable_data
from raydg.data.feed.arrays import Arrays, cached_arrays
from raydg.data.feed.splits import Splits
from raydg.methods import Method, Setup
from raydg.models.backbones import build_network
from raydg.models.neck import Standardise, frozen_network
from raydg.models.network import Network
from raydg.models.recompute import recompute_activations
from raydg.models.weights import cached_blueprint, load_cached_weights
from raydg.spec.methods import built_in_class
from raydg.spec.plugin import load_method_class
from raydg.spec.run import RunConfig
from raydg.style.files import cached_adain
from raydg.training.compiler import compile_backbone
from raydg.training.device import autocast, place, set_tf32
from raydg.training.frozen.splits import frozen_splits
from raydg.training.global_state import seed_everything
from raydg.training.head import start_head


def build_splits(config: RunConfig, device: torch.device) -> Splits:
    if config.train.frozen:
        return frozen_splits(config, device)
    return Splits(usable_data(config.reading), config.data, config.sources, config.seed, device)


def method_class(config: RunConfig) -> type[Method]:
    if not (code := config.fingerprints.code):
        return built_in_class(config.algorithm)
    seed_everything(0)  # What the file draws as it loads is the same for each run and prediction.
    return load_method_class(entry_path("methods", code), afresh=True)


def build_method(config: RunConfig, splits: Splits, arrays: Arrays | None = None) -> Method:
    set_tf32(config.train.precision)
    make_method, adain = method_class(config), None
    arrays = arrays or cached_arrays(splits.device, config.view_cache_gb)
    seed_everything(0 if config.train.shares_start else config.seed)
    network = _frozen_network(config, splits) if config.train.frozen else _network(config, splits)
    network.dropout = config.train.dropout
    if config.train.head_init != "random":
        start_head(network, config, splits.train(), arrays)
        network.train()
    if config.style and config.fingerprints.decoder:
        adain = cached_adain(config.fingerprints.decoder, config.style.size)
        for held_out in config.held_out:
            adain.provenance.refuse_if_seen(held_out, config.sources)
    method = make_method(Setup(config, network, adain))
    if config.train.shares_start:
        seed_everything(config.seed)
    if config.recompute and not config.train.frozen:
        recompute_activations(method.train().network, config.data.image_size)
    place(method, splits.device)
    if config.train.compile:
        compile_backbone(network.backbone)
    with torch.no_grad(), autocast(splits.device, config.train.precision):
        method.attach(splits.train(), arrays)
    return method


def _network(config: RunConfig, splits: Splits) -> Network:
    classes, blueprint = len(splits.dataset.classes), cached_blueprint(config.fingerprints.weights)
    network = build_network(config.train, config.data.image_size, classes, blueprint)
    if config.fingerprints.weights:
        load_cached_weights(network.backbone, config.fingerprints.weights)
    return network


def _frozen_network(config: RunConfig, splits: Splits) -> Network:
    train = splits.train()
    features = train.take(torch.arange(len(train)))
    network = frozen_network(features.shape[1], config.train.neck, len(splits.dataset.classes))
    cast(Standardise, network.normalise).fit(features)
    return network
