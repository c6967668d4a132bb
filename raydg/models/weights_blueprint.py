"""The blueprint of `train.weights`: the normalisation and timm's arguments that they expect.

Images are normalised as timm's tag, timm's `config.json` or a transformers image processor says,
and for torchvision as ImageNet. A file takes the tag in the backbone's name (`resnet18.tv_in1k`),
or else in its own name, or else the `config.json` beside it. Failing those, a warning says what is
assumed.
"""

import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from raydg.errors import InputError
from raydg.models.backbones import build_backbone, is_timm, timm_name
from raydg.models.blueprint import Blueprint, authors_arguments
from raydg.models.checkpoint import read_about, read_checkpoint
from raydg.models.network import IMAGENET
from raydg.spec.paths import file_and_network, is_weight_file
from raydg.spec.pretraining import members_of
from raydg.spec.schema import TrainSpec

log = logging.getLogger(__name__)

_HEAD = re.compile(r"(^|\.)(head|classifier|fc)\.weight$")


def blueprint_of(train: TrainSpec) -> Blueprint | None:
    """Return None if the weights need only the defaults of the backbone's name."""
    path = Path(file_and_network(train.weights)[0]) if is_weight_file(train.weights) else None
    saved = _of_saved_model(path) if path and path.suffix == ".safetensors" else None
    if saved:
        return saved
    if not is_timm(train):
        return None
    name = timm_name(train)
    own = _of_file(path, name) if path else _of_weights(name)
    return own if own != _of_model(name) else None


def _of_file(path: Path, name: str) -> Blueprint:
    import timm

    tagged = timm.list_pretrained(f"{name}.*")
    if "." in name or path.stem in tagged:
        return _of_weights(name if "." in name else path.stem, path)
    beside = _of_config_beside(path, name)
    if beside:
        return beside
    usual = _of_weights(name, path)
    log.warning(
        "%s does not say how its inputs were normalised, so mean %s and deviation %s are "
        "assumed. To settle it, add the weights' tag to the backbone, as in %s, or put "
        "timm's config.json beside the file.",
        *(path, usual.mean, usual.std, next(iter(tagged), f"{name}.TAG")),
    )
    return usual


def _of_weights(name: str, file: Path | None = None) -> Blueprint:
    """`file` holds the weights ARCHITECTURE[.TAG], or what someone has trained from them."""
    arguments = authors_arguments(name)
    if arguments and file:
        tensors = read_checkpoint(file).tensors
        heads = [len(tensors[key]) for key in tensors if _HEAD.search(key)]
        arguments = authors_arguments(name, max(heads, default=0))
    return _of_model(name).model_copy(update={"timm_arguments": arguments})


def _of_saved_model(path: Path) -> Blueprint | None:
    """A model that a search saved is normalised as it was in its run."""
    blueprints = [_of_member(card) for card in members_of(read_about(path) or "{}")]
    if any(blueprint != blueprints[0] for blueprint in blueprints):
        raise InputError(
            f"The members of {path} have different backbones or normalisations. As train.weights, "
            "name one of the models that it was made from."
        )
    return blueprints[0] if blueprints else None


def _of_member(card: dict[str, Any]) -> Blueprint:
    run = card["config"]
    if card.get("blueprint"):
        return Blueprint(**card["blueprint"])
    network = TrainSpec(backbone=run["train"]["backbone"], weights=run["train"]["weights"])
    normalise = build_backbone(network, run["data"]["image_size"]).normalise
    return Blueprint(mean=normalise.mean.flatten().tolist(), std=normalise.std.flatten().tolist())


def _of_model(name: str) -> Blueprint:
    import timm

    config = timm.get_pretrained_cfg(name)
    mean, std = (config.mean, config.std) if config else IMAGENET
    return Blueprint(mean=mean, std=std)


def _of_config_beside(weights: Path, architecture: str) -> Blueprint | None:
    """Read the config.json that timm saves beside its weights, and ignore any other kind."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = json.loads(weights.with_name("config.json").read_bytes())
        if config["architecture"] == architecture:
            own = config["pretrained_cfg"]
            name, classes = f"{architecture}.{own.get('tag')}", config.get("num_classes", 0)
            arguments = authors_arguments(name, classes)
            return Blueprint(mean=own["mean"], std=own["std"], timm_arguments=arguments)
    return None
