"""Reading a model's file, which is safetensors with the card as its metadata.

The tensors of member N are named `members.N.…`, and under `train.centre: domain` its means are in
`centring.N.…`. What it knows of its training images is in `likeness.N.…`. Frozen backbones and the
styles of frozen front doors are *frozen parts*, named by a hash of their content, so members that
share one store it once.
A part's tensors are in the file as `frozen.NAME.…`. In a search folder, whose models all share the
parts, they are in `models/frozen.parts/NAME.safetensors` instead.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch

from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.models.checkpoint import State
from raydg.models.weights import read_weights
from raydg.training.saved.card import ModelCard


class ModelFile(NamedTuple):
    """A model's file, opened."""

    path: Path
    card: ModelCard
    tensors: State

    def member(self, number: int) -> State:
        return below(f"members.{number}.", self.tensors)

    def frozen_part(self, name: str | None) -> State:
        if not name:  # The members of older ensembles were stored without their backbone.
            raise InputError(f"{self.path} lacks its frozen backbone: it is only for combining.")
        return below(f"frozen.{name}.", self.tensors) or _read_shared_part(self.path, name)


def read_model(path: Path) -> ModelFile:
    tensors, about = read_weights(path)
    try:
        card = json.loads(about or "")
        if "members" not in card:
            card, tensors = _as_members(card, tensors)
        return ModelFile(Path(path), ModelCard.model_validate(card), tensors)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a model that a raydg search saved.") from None


def below(prefix: str, tensors: State) -> State:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}


def prefixed(prefix: str, tensors: State) -> State:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def _read_shared_part(model: Path, name: str) -> State:
    """Read a frozen part from `frozen.parts/`, beside the model or in a folder above it.

    The cache is not asked, or a copied model would work here and fail for a colleague.
    """
    stored_as = f"frozen.parts/{name}.safetensors"
    above = [*model.absolute().parents, *model.resolve().parents]  # The model may be a link.
    places = (folder / stored_as for folder in above)
    path = next((place for place in places if place.is_file()), None)
    if not path:
        raise InputError(
            f"{model} needs {stored_as}, which its search folder keeps under models/ for all the "
            "models that share that frozen backbone. For one file that works alone, run\n"
            "  raydg export DIR/models/METHOD/TARGET --out model.safetensors\n"
            f"Or copy the folder DIR/models/frozen.parts into {model.absolute().parent}. If the "
            "search folder has lost that file, delete the model there and run the search again."
        )
    content = path.read_bytes()
    if fingerprint_of(content) != name:
        raise InputError(
            f"{path} is damaged. Copy it again, or delete it and {model} and run the search again."
        )
    return safetensors.torch.load(content)


def _as_members(card: dict[str, Any], tensors: State) -> tuple[dict[str, Any], State]:
    """Convert an older file, whose card describes one run and lists an ensemble's seeds."""
    backbone = below("frozen/backbone.", tensors)
    pools = below("styles/", tensors)
    styles = prefixed("adain.", below("frozen/adain.", tensors)) | prefixed("pools.", pools)
    parts = {"backbone": "backbone" if backbone else None, "styles": "styles" if pools else None}
    seeds = card.get("ensemble_seeds") or [card["config"]["seed"]]
    members = [
        card | parts | {"config": card["config"] | {"seed": seed}, "weight": 1 / len(seeds)}
        for seed in seeds
    ]
    # An ensemble's tensors already have its members' numbers in their names.
    number = "" if card.get("ensemble_seeds") else "members.0."
    renamed = prefixed(number, below("method/", tensors))
    renamed |= prefixed("frozen.backbone.", backbone) | prefixed("frozen.styles.", styles)
    return card | {"members": members}, renamed
