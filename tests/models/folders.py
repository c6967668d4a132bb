"""Tiny transformers models, in folders that `save_pretrained` writes."""

import numpy as np
import torch
import transformers as hf

from raydg.data.feed.images import to_float
from raydg.models.backbones import build_network
from raydg.models.weights import cache_weights, cached_blueprint, load_cached_weights
from raydg.spec.schema import TrainSpec

PIXELS = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
IMAGES = to_float(torch.from_numpy(PIXELS))
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
PATCHES = SMALL | {"intermediate_size": 16, "image_size": 32, "patch_size": 8}
HALVES = {"vision_config": PATCHES, "text_config": SMALL | {"vocab_size": 9}}
OWN = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.7, 0.6, 0.5], "do_resize": False}


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4)
    return hf.ResNetForImageClassification(config)


def trained_a_little(model):
    """No two layers or tokens are alike, as they may be in a fresh model."""
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model.eval()


def saved(folder, build=resnet, processor=None):
    model = trained_a_little(build())
    model.save_pretrained(folder)
    (processor or hf.ViTImageProcessor(**OWN)).save_pretrained(folder)
    return model


def network_of(backbone, size=32, weights="pretrained"):
    train = TrainSpec(backbone=str(backbone), weights=str(weights))
    fingerprint = cache_weights(train, size)
    network = build_network(train, size, 7, cached_blueprint(fingerprint))
    load_cached_weights(network.backbone, fingerprint)
    return network.eval()
