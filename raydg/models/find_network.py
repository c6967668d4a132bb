"""Finds one network among a checkpoint's tensors, by its names and shapes.

`train.weights` and `style.encoder_weights` take safetensors or whatever `torch.save` wrote, under
any wrapping keys and prefixes, beside any head or other objects. No code from the file runs. The
whole backbone must be there, and no more of it. Where several networks fit, `FILE#KEY` picks one,
as in `checkpoint.pth#teacher`, and the default is the file's own `state_dict` or `model`. A model
that raydg saved is refused for a target that it has trained on.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from raydg.errors import InputError
from raydg.models.checkpoint import State, WeightsFile, read_checkpoint
from raydg.spec.paths import file_and_network
from raydg.spec.pretraining import members_of
from raydg.wording import counted, one_line, printable, some_of

log = logging.getLogger(__name__)

# DataParallel, torch.compile, FSDP and activation checkpointing add these parts to a name.
_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}


class TensorMatch(NamedTuple):
    """How well some tensors fit a network."""

    tensors: State
    """The tensors that fit, by the network's names."""
    fault: str | None
    """What is wrong, or None if the tensors are the whole network."""
    left_out: Collection[str] = ()
    """The file's other modules, apart from a usual classifier."""


def compare(state: Mapping[str, Any], expected: State, surplus: Iterable[str] = ()) -> TensorMatch:
    """Match `state` by names and shapes. `surplus` are keys that belong to a larger network."""
    missing = [key for key in expected if key not in state and "num_batches_tracked" not in key]
    shapes = {key: getattr(state[key], "shape", ()) for key in expected if key in state}
    fitting = {key: state[key] for key, shape in shapes.items() if shape == expected[key].shape}
    reshaped = [
        f"{key}, {list(shape)} for {list(expected[key].shape)}"
        for key, shape in shapes.items()
        if key not in fitting
    ]
    faults = {"lacks": missing, "also has": list(surplus), "has another shape of": reshaped}
    said = [
        f"{fault} {keys[0]} ({counted(len(keys), 'such tensor')})"
        for fault, keys in faults.items()
        if keys
    ]
    return TensorMatch(fitting, f"the file {', and '.join(said)}" if said else None)


def closest(matches: Iterable[TensorMatch]) -> TensorMatch:
    """The first match without a fault, or else the one with the most tensors that fit."""
    tried = []
    for match in matches:
        if not match.fault:
            return match
        tried.append(match)
    return max(tried, key=lambda match: len(match.tensors))


def find_network(
    weights: str, match: Callable[[State], TensorMatch], expected: State, refusal: str
) -> State:
    """Return the tensors that fit, trying `match` below every prefix of the file's keys.

    `weights` is FILE or FILE#NAME, and `refusal` begins the error if nothing fits.
    """
    file, name = file_and_network(weights)
    checkpoint = read_checkpoint(file)
    places = _places(checkpoint.tensors, at_least=len(expected) // 2)
    matches = {place: match(state) for place, state in places.items()}
    whole = {place: found for place, found in matches.items() if not found.fault}
    if not whole:
        _refuse_if_backbone_is_elsewhere(file, checkpoint)
        fault = closest(matches.values()).fault
        raise InputError(
            f"{refusal}: {one_line(fault)}.\n"
            f"  In the file: {_shown(checkpoint.tensors)}\n  Expected:    {_shown(expected)}"
        )
    place = _choose(whole, file, name, checkpoint)
    left_out = whole[place].left_out
    if left_out:
        log.warning("Not loaded from %s: %s.", file, printable(some_of(list(left_out), 8)))
    if place:
        log.info("Taking the weights under %r in %s.", place, file)
    return whole[place].tensors


def _refuse_if_backbone_is_elsewhere(file: str, checkpoint: WeightsFile) -> None:
    """A search folder keeps a frozen backbone once, apart from the models that share it."""
    is_frozen = any(member.get("backbone") for member in members_of(checkpoint.about or "{}"))
    if is_frozen and not any(key.startswith("frozen.") for key in checkpoint.tensors):
        raise InputError(
            f"{file} does not hold its frozen backbone. For a file that does, run\n"
            "  raydg export DIR/models/METHOD/TARGET --out model.safetensors"
        )


def _places(tensors: State, at_least: int) -> dict[str, State]:
    """The tensors below each prefix of the keys. Shorter prefixes come first."""
    places: dict[str, State] = defaultdict(dict)
    for key, tensor in tensors.items():
        parts = key.split(".")
        for depth in range(len(parts)):
            below, rest = places[".".join(parts[:depth])], parts[depth:]
            plain = [part for part in rest if part not in _WRAPPERS]
            if plain == rest or ".".join(plain) not in below:
                below[".".join(plain)] = tensor
    return {place: state for place, state in places.items() if not place or len(state) >= at_least}


def _choose(
    whole: dict[str, TensorMatch], file: str, name: str | None, checkpoint: WeightsFile
) -> str:
    if name in whole:
        return str(name)
    named = [place for place in whole if name is None or f".{name}." in f".{place}."]
    if not named:
        fitting = ", ".join(map(repr, _distinct(whole, whole)))
        raise InputError(f"{file} has no network {name!r} that fits. These do: {fitting}.")
    first, *others = _distinct(sorted(named, key=lambda p: p != checkpoint.main_place), whole)
    if others and first != checkpoint.main_place:
        choices = "".join(f"\n  {file}#{printable(place)}" for place in [first, *others])
        raise InputError(
            f"{file} holds {len(others) + 1} different networks that fit. Give one of these in "
            f"its place:{choices}"
        )
    if others:
        log.warning(
            "%s holds %d different networks that fit, and the one under %r is taken. For another, "
            "give %s.",
            *(file, len(others) + 1, first),
            " or ".join(f"{file}#{printable(place)}" for place in others),
        )
    return first


def _distinct(places: Iterable[str], matches: dict[str, TensorMatch]) -> list[str]:
    """Keep one place of each network, since a file may hold it twice, as DomainBed's do."""

    def same(one: State, other: State) -> bool:
        return one.keys() == other.keys() and all(
            one[key] is other[key] or torch.equal(one[key], other[key]) for key in one
        )

    kept: list[str] = []
    for place in places:
        if not any(same(matches[place].tensors, matches[other].tensors) for other in kept):
            kept.append(place)
    return kept


def _shown(state: State) -> str:
    return printable(some_of([f"{key} {list(tensor.shape)}" for key, tensor in state.items()], 4))
