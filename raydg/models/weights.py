"""Pretrained weights, from a name or a user's file into the node's cache."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from raydg.cache import add_entry, entry_path
from raydg.errors import InputError, hub_refusal
from raydg.models.backbones import build_backbone, build_network
from raydg.models.blueprint import Blueprint
from raydg.models.checkpoint import State, read_about, read_checkpoint
from raydg.models.find_network import find_network
from raydg.models.match_backbone import match_backbone, resized_positions
from raydg.models.weights_blueprint import blueprint_of
from raydg.spec.paths import is_weight_file, transformers_source
from raydg.spec.schema import TrainSpec
from raydg.wording import listed


def serialise(tensors: Mapping[str, Tensor], about: str | None = None) -> bytes:
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain, {"raydg": about} if about else None)


def read_weights(path: str | Path) -> tuple[dict[str, Any], str | None]:
    """A file's tensors, and what `serialise` recorded about them. No code in the file runs."""
    checkpoint = read_checkpoint(path)
    state = {str(name).removeprefix("module."): value for name, value in checkpoint.main.items()}
    return state, checkpoint.about


def _fill(module: nn.Module, tensors: State) -> None:
    # The module's own state dict carries its layers' versions, which MNASNet needs to load.
    state = module.state_dict()
    for key in [key for key in state if "num_batches_tracked" not in key]:
        del state[key]
    state.update(tensors)
    module.load_state_dict(state)


@contextmanager
def downloading(what: str, key: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        remedy = hub_refusal(error, "model")
        if remedy:
            raise InputError(f"Cannot download {what}. {remedy}") from None
        raise InputError(
            f"Cannot download {what} ({type(error).__name__}: {str(error).partition('.')[0]}). "
            f"Set {key} to a file that you have, or run `raydg fetch` where there is internet."
        ) from None


def _fill_from_file(module: nn.Module, weights: str, backbone: str) -> None:
    match, what = partial(match_backbone, module), f"{weights} does not fit {backbone}"
    _fill(module, find_network(weights, match, module.state_dict(), what))


def pretrained_backbone(train: TrainSpec, image_size: int, key: str) -> nn.Module:
    """Build the backbone with the weights that `train` names. Errors name the spec key `key`."""
    if is_weight_file(train.weights):
        module = build_backbone(train, image_size).module
        _fill_from_file(module, train.weights, train.backbone)
        return module
    with downloading(f"the {train.weights} weights of {train.backbone}", key):
        module = build_backbone(train, image_size, download=True).module
    if train.backbone.startswith("torchvision/vit_"):  # torchvision built it at its weights' size.
        state, module = module.state_dict(), build_backbone(train, image_size).module
        _fill(module, resized_positions(state, module))
    return module


def cache_weights(train: TrainSpec, image_size: int) -> str | None:
    """Check the backbone, put its weights in the cache and return their fingerprint."""
    if source := transformers_source(train.backbone):
        return _cache_transformers_model(source, train, image_size)
    build_network(train, image_size, classes=2)
    if train.weights == "none":
        return add_entry("weights", serialise(_seeded(train, image_size))) if train.frozen else None
    state = pretrained_backbone(train, image_size, "train.weights").state_dict()
    blueprint = blueprint_of(train)
    return add_entry("weights", serialise(state, blueprint.as_cached() if blueprint else None))


def _cache_transformers_model(source: str, train: TrainSpec, image_size: int) -> str:
    from raydg.models.hugging_face import Repository, build_model, pretrained_model, read_blueprint

    if train.weights not in ("pretrained", "none"):
        raise InputError(
            f"{train.backbone} brings its own weights, so train.weights can only be `pretrained` "
            "or `none`. For other weights, set train.backbone to their save_pretrained folder."
        )
    try:
        repository = Repository.named(source)
        blueprint = read_blueprint(repository, image_size)
        build_network(train, image_size, 2, blueprint)
        if train.weights == "none":
            state = _seeded(train, image_size, blueprint) if train.frozen else {}
        elif blueprint.is_timm_repository:
            # The file is read as any timm file is, so that it may be of another image size.
            file = repository.first_file("model.safetensors", "pytorch_model.bin")
            if not file:
                raise InputError(f"{source} has no model.safetensors or pytorch_model.bin.")
            backbone = build_model(blueprint)
            _fill_from_file(backbone.model.timm_model, file, "its config.json")
            state = backbone.state_dict()
        else:
            backbone, blueprint = pretrained_model(repository, blueprint, image_size)
            state = backbone.state_dict()
    except InputError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        reason = hub_refusal(error, "model") or f"{type(error).__name__}: {first_line}."
        raise InputError(f"Cannot load {train.backbone}. {reason}") from None
    return add_entry("weights", serialise(state, blueprint.as_cached()))


def _seeded(
    train: TrainSpec, image_size: int, blueprint: Blueprint | None = None
) -> dict[str, Any]:
    """A frozen backbone is the same in every run, even if it is random."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return build_backbone(train, image_size, blueprint=blueprint).module.state_dict()


def cached_blueprint(fingerprint: str | None) -> Blueprint | None:
    if not fingerprint:
        return None
    about = read_about(entry_path("weights", fingerprint))
    return Blueprint.model_validate_json(about) if about else None


def load_cached_weights(backbone: nn.Module, fingerprint: str) -> None:
    """An entry with only a blueprint leaves the weights random."""
    state = safetensors.torch.load_file(entry_path("weights", fingerprint))
    if state:
        _fill(backbone, state)


def why_weights_differ(backbone: str, fingerprint: str | None) -> str:
    """Explain why a stored search has another fingerprint for this backbone than `fingerprint`."""
    blueprint = cached_blueprint(fingerprint)
    if blueprint and blueprint.as_classifier:
        reading = "take the features that its own classifier reads"
    elif blueprint and blueprint.timm_arguments:
        arguments = listed(f"{name}={value}" for name, value in blueprint.timm_arguments.items())
        reading = f"build it with {arguments}, as its authors do"
    elif blueprint and blueprint.is_timm_repository:
        reading = "follow its config.json"
    else:
        return f"{backbone} has other weights or another normalisation than it had then"
    return f"the weights of {backbone} have changed, or raydg did not yet {reading}"
