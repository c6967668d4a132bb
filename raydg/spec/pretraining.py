"""Which domains starting weights have seen. Those domains cannot be held out."""

import json
import os
from collections.abc import Collection, Iterable
from typing import Any

import safetensors

from raydg.errors import InputError
from raydg.spec.names import name_key
from raydg.spec.paths import file_and_network
from raydg.wording import listed


def members_of(about: str) -> list[dict[str, Any]]:
    """The members' cards in a file's metadata, if it is a model. An older card is one member's."""
    card = json.loads(about)
    return list(card.get("members", [card])) if "classes" in card else []


def domains_seen(weights: str) -> list[str]:
    """The domains that a raydg model's members, or their starting weights, were trained on."""
    path = file_and_network(weights)[0]
    try:
        with safetensors.safe_open(os.path.expanduser(path), "numpy") as file:  # noqa: PTH111
            runs = [one["config"] for one in members_of((file.metadata() or {})["raydg"])]
        seen = [name for run in runs for name in [*run["sources"], *run.get("pretrained_on", [])]]
        return list(dict.fromkeys(seen))
    except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError):
        return []  # The file is not a raydg model. If it is damaged, loading it will say so.


def has_seen(seen: Collection[str], domain: str, sources: Collection[str]) -> bool:
    """Whether `domain` is in `seen`, under any spelling that is not the name of a source."""
    return domain in seen or name_key(domain) in {name_key(n) for n in seen if n not in sources}


def refuse_if_seen(
    what: str, seen: Collection[str], held_out: Iterable[str], sources: Collection[str]
) -> None:
    for domain in held_out:
        if has_seen(seen, domain, sources):
            raise InputError(
                f"{what} was trained on {listed(seen)}, so it has seen the held-out domain "
                f"{domain!r}."
            )
