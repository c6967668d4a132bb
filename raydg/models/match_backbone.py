"""Matches tensors to a backbone, under any names and image size that its files may have."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from string import digits
from typing import Any

from torch import nn

from raydg.models.checkpoint import State
from raydg.models.find_network import TensorMatch, closest, compare

_HEADS = {"fc", "head", "heads", "classifier", "aux1", "aux2", "AuxLogits"}
# Older files of these models have other names for some tensors.
_OLDER_NAMES = {
    r"(denselayer\d+\.(?:norm|conv))\.([12])": r"\1\2",  # torchvision's DenseNet
    r"mlp\.linear_1": "mlp.0",  # torchvision's ViT
    r"mlp\.linear_2": "mlp.3",
    r"^conv(\d)\.conv\.": r"\1.0.",  # Dassl's ConvNet
}


def match_backbone(module: nn.Module, state: State) -> TensorMatch:
    spellings = _spellings(module, state)
    return closest(_match_as_named(module, resized_positions(one, module)) for one in spellings)


def _match_as_named(module: nn.Module, state: State) -> TensorMatch:
    expected, beside = module.state_dict(), defaultdict[str, State](dict)
    classifier = getattr(module, "pretrained_cfg", {}).get("classifier") or ()
    heads = _HEADS | ({classifier} if isinstance(classifier, str) else set(classifier))
    for key, tensor in state.items():
        if key not in expected and not key.startswith(tuple(f"{head}." for head in heads)):
            beside[key.partition(".")[0]][key] = tensor
    surplus = [key for name, own in beside.items() if _belongs(name, own, module) for key in own]
    return compare(state, expected, surplus)._replace(left_out=list(beside))


def _belongs(name: str, tensors: State, module: nn.Module) -> bool:
    """Whether the tensors belong to a larger backbone, as some of a ResNet-34's do for a ResNet-18.

    Any other tensors that are left over are a head, or the training script's own.
    """
    if hasattr(module, name) or ("token" in name and name != "mask_token"):
        return True
    stems = {child.rstrip(digits) for child, _ in module.named_children()}
    is_linear = max(len(getattr(tensor, "shape", ())) for tensor in tensors.values()) == 2
    return name[-1:].isdigit() and name.rstrip(digits) in stems and not is_linear


def _spellings(module: nn.Module, state: State) -> Iterator[State]:
    yield state
    yield {_renamed(key): tensor for key, tensor in state.items()}
    yield _from_sequential(module, state)
    yield _converted_by_timm(module, state)


def _renamed(key: str) -> str:
    for older, newer in _OLDER_NAMES.items():
        key = re.sub(older, newer, key)
    return key


def _from_sequential(module: nn.Module, state: State) -> State:
    """Give back their names to the children that `nn.Sequential(*model.children())` numbered."""
    children = enumerate(module.named_children())
    names = {str(number): name for number, (name, child) in children if child.state_dict()}
    return {
        re.sub(r"^\d+", lambda number: names.get(number[0], number[0]), key): tensor
        for key, tensor in state.items()
    }


def _converted_by_timm(module: nn.Module, state: State) -> State:
    """Rename the tensors of the authors' own file, as timm does when it downloads that file."""
    try:
        library = inspect.getmodule(type(module))
        converted: State = library.checkpoint_filter_fn(dict(state), module)  # type: ignore[union-attr]
    except Exception:  # There is no converter, or these are not the tensors that it expects.
        return state
    # timm's converter also resamples patch embeddings, which would let another model's file fit.
    patches = converted.get("patch_embed.proj.weight")
    resampled = patches is not None and all(patches.shape != one.shape for one in state.values())
    return state if resampled else converted


def resized_positions(state: dict[str, Any], model: Any) -> dict[str, Any]:
    """Resample a ViT's position embeddings to the model's image size, as its library does."""
    wanted = model.state_dict()
    other_size = [
        key
        for key, tensor in wanted.items()
        if "pos" in key and getattr(state.get(key), "shape", tensor.shape) != tensor.shape
    ]
    if not other_size:
        return state
    library: Any = inspect.getmodule(type(model))
    try:
        if library.__name__.startswith("torchvision"):
            resized = library.interpolate_embeddings(
                model.image_size, model.patch_size, dict(state)
            )
        else:
            resized = library.checkpoint_filter_fn(dict(state), model)
    except (AttributeError, RuntimeError, ValueError, KeyError):
        return state  # The caller names the tensor that does not fit.
    return state | {key: resized[key] for key in other_size}
