"""Errors that commands print as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RaydgError(Exception):
    """Something stopped the work. Exit status 1."""


class InputError(RaydgError, ValueError):
    """The user's input is at fault. Exit status 2."""


def suggest(word: str, options: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the near miss, or else the choices."""
    by_folded = {option.casefold(): option for option in options}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}."
