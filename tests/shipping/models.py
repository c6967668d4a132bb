"""Tiny trained models, as files."""

import json
from functools import cache, partial

import torch
from PIL import Image

from raydg.data.feed.images import to_bytes
from raydg.models.weights import serialise
from raydg.training.run import run
from raydg.training.saved import cache_model
from raydg.training.saved.combine import combine
from tests.methods.runs import CPU, configured, file_of, target_images, trained

SMALL = ("train.width=8", "style.steps=3", "train.head_init=zero")
FROZEN = ("train.frozen=true", "style.alphas=[1.0]", "train.precision=float32")


@cache
def member(name, *overrides, seed=0):
    return trained(configured(name, *SMALL, *overrides, seed=seed))


@cache
def combined(way, name, *overrides):
    methods = [member(name, *overrides, seed=seed) for seed in (0, 1)]
    members = [cache_model(method, {})[0] for method in methods]
    outcome = run(methods[0].config, CPU, partial(combine, way, members))
    assert outcome.method, outcome.measured
    return outcome


@cache
def model_path(name, *overrides, way=None):
    if way:
        outcome = combined(way, name, *overrides)
        return file_of(outcome.method, outcome.measured)
    return file_of(member(name, *overrides), {"val_acc": 0.5})


def write_older(path, card, tensors, **changes):
    """As files were before they had members: the card is the one run's."""
    own = card.members[0].model_dump(mode="json", exclude={"weight", "backbone", "styles"})
    about = card.model_dump(exclude={"members"}) | own | changes
    path.write_bytes(serialise(tensors, json.dumps(about)))
    return path


def images(n=7):
    return target_images(configured("erm", *SMALL), n)


def write_image(path, image=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = images(1)[0] if image is None else image
    Image.fromarray(to_bytes(image[None])[0].numpy()).save(path, "PNG")
    return path


@torch.no_grad()
def probabilities(method, image_set):
    return torch.cat([method.eval().predict(query) for query in image_set.chunks()]).exp()
