"""Pretrained weights, from a name or a user's file into the node's cache."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from raydg.cache import add_entry, entry_path
from raydg.errors import InputError
from raydg.models.backbones import build_backbone, build_network
from raydg.spec.paths import is_weight_file
from raydg.spec.schema import TrainSpec

_HEADS = ("fc.", "head.", "heads.", "classifier.", "aux1.", "aux2.", "AuxLogits.")


def serialise(tensors: Mapping[str, Tensor], about: str | None = None) -> bytes:
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain, {"raydg": about} if about else None)


def read_weights(path: str | Path) -> tuple[dict[str, Any], str | None]:
    """A file's tensors, and what `serialise` recorded about them. No code in the file runs."""
    if not Path(path).is_file():
        raise InputError(f"The weights file {path} does not exist.")
    try:
        if str(path).endswith(".safetensors"):
            with safetensors.safe_open(path, "pt") as file:
                about = (file.metadata() or {}).get("raydg")
            return safetensors.torch.load_file(path), about
        state = dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(f"{path} is not a file of plain tensors: {reason}") from None
    for wrapper in ("state_dict", "model"):
        state = state[wrapper] if isinstance(state.get(wrapper), dict) else state
    return {str(name).removeprefix("module."): value for name, value in state.items()}, None


def load_matching(module: nn.Module, state: Mapping[str, Any], what: str) -> None:
    """Fill all of `module`. Only a classification head may be left over."""
    expected = module.state_dict()
    missing = [key for key in expected if key not in state and "num_batches_tracked" not in key]
    extra = [key for key in state if key not in expected and not key.startswith(_HEADS)]
    reshaped = [
        key
        for key in expected
        if key in state and getattr(state[key], "shape", None) != expected[key].shape
    ]
    for keys, fault in (
        (missing, "lacks"),
        (extra, "also has"),
        (reshaped, "has another shape of"),
    ):
        if keys:
            raise InputError(f"{what}: the file {fault} {keys[0]} ({len(keys)} such tensors).")
    module.load_state_dict({key: state[key] for key in expected if key in state}, strict=False)


@contextmanager
def downloading(what: str, key: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot download {what} ({type(error).__name__}: {str(error).partition('.')[0]}). "
            f"Set {key} to a file that you have."
        ) from None


def pretrained_backbone(train: TrainSpec, image_size: int, key: str) -> nn.Module:
    """`key` is the spec key that errors point to."""
    if is_weight_file(train.weights):
        module = build_backbone(train, image_size).module
        what = f"{train.weights} does not fit {train.backbone}"
        load_matching(module, read_weights(train.weights)[0], what)
        return module
    with downloading(f"the {train.weights} weights of {train.backbone}", key):
        return build_backbone(train, image_size, download=True).module


def cache_weights(train: TrainSpec, image_size: int) -> str | None:
    """Check the backbone, put its weights in the cache and return their fingerprint."""
    build_network(train, image_size, classes=2)
    if train.weights == "none":
        return None
    backbone = pretrained_backbone(train, image_size, "train.weights")
    return add_entry("weights", serialise(backbone.state_dict()))


def load_cached_weights(backbone: nn.Module, fingerprint: str) -> None:
    backbone.load_state_dict(safetensors.torch.load_file(entry_path("weights", fingerprint)))
