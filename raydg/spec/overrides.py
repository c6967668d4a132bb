"""Overrides of a spec's keys: `KEY=VALUE` on the command line, or a dictionary in Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from raydg.errors import InputError
from raydg.spec.document import Document, KeyPath, SpecError, copy_value, key_name, parse_value
from raydg.spec.limits import MAX_SPEC_BYTES, MAX_SPEC_DEPTH

Overrides = Sequence[str] | Mapping[str, Any]
COMMAND_LINE = "command line"
_ALTERNATIVES = {"epochs": "steps", "steps": "epochs"}


def apply_overrides(document: Document, overrides: Overrides) -> None:
    if isinstance(overrides, Mapping):
        for parts, value in _leaves(overrides, []):
            _assign(document, parts, partial(copy_value, value))
    else:
        for assignment in overrides:
            _apply_assignment(document, assignment)


def _leaves(values: Mapping[str, Any], above: list[str]) -> Iterator[tuple[list[str], Any]]:
    """Each value with its path, for dotted or nested keys. A range counts as one value."""
    for dotted, value in values.items():
        parts = [*above, *str(dotted).split(".")]
        if len(parts) > MAX_SPEC_DEPTH or not all(parts):
            raise InputError(f"{'.'.join(parts)!r} is not a key, such as search.trials.")
        if isinstance(value, Mapping) and value and parts[-2:-1] != ["space"]:
            yield from _leaves(value, parts)
        else:
            yield parts, value


def _apply_assignment(document: Document, assignment: str) -> None:
    """Apply one `dotted.key=value`."""
    dotted, equals, text = assignment.partition("=")
    parts = [part.strip() for part in dotted.split(".")]
    if len(assignment) > MAX_SPEC_BYTES:
        raise InputError(f"An override is over the limit of {MAX_SPEC_BYTES:,} characters.")
    if not (equals and all(parts) and dotted.isprintable()) or len(parts) > MAX_SPEC_DEPTH:
        hint = "" if equals else " If it is part of a path with spaces, put the path in quotes."
        raise InputError(f"{assignment!r} is not KEY=VALUE, as in search.trials=40.{hint}")
    _assign(document, parts, partial(parse_value, text, f"{dotted}=…"))


def _assign(document: Document, parts: list[str], value_at: Callable[[KeyPath], Any]) -> None:
    """Set the key that `parts` spell, adding the sections on the way to it. `value_at` gives the
    value once the key is known, since the spelling of the keys inside it depends on that."""
    key: KeyPath = ()
    holder: Any = document.values
    for part in parts[:-1]:
        key = (*key, _slot(holder, key, part))
        if isinstance(holder, dict) and holder.get(key[-1]) is None:
            holder[key[-1]], document.places[key] = {}, COMMAND_LINE
        if not isinstance(holder[key[-1]], dict | list):
            holder[key[-1]] = _long_form(key, holder[key[-1]])
        holder = holder[key[-1]]
    key = (*key, _slot(holder, key, parts[-1]))
    document.places = {k: v for k, v in document.places.items() if k[: len(key)] != key}
    document.places[key] = COMMAND_LINE
    holder[key[-1]] = value_at(key)
    # A length that an override gives replaces the other kind of length in the file.
    if key[-2:-1] == ("train",) and key[-1] in _ALTERNATIVES and holder[key[-1]] is not None:
        other = _ALTERNATIVES[str(key[-1])]
        if document.places.get((*key[:-1], other)) != COMMAND_LINE:
            holder.pop(other, None)


def _long_form(key: KeyPath, short: Any) -> Any:
    """What a single value stands for, once an override reaches inside it."""
    short_keys: dict[KeyPath, str] = {("methods",): "name", ("backbones",): "backbone"}
    if key in short_keys:
        return [short]
    return {short_keys[key[:-1]]: short} if key[:-1] in short_keys else {}


def _slot(holder: Any, key: KeyPath, part: str) -> str | int:
    if isinstance(holder, dict):
        return key_name(key, part)
    if part not in map(str, range(len(holder))):
        raise SpecError(key, f"this is a list of {len(holder)}, and {part!r} is no index in it.")
    return int(part)
