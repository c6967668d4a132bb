"""Small phrases that messages, captions and notes share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def counted(number: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    plural = f"{noun[:-1]}ies" if re.search("[^aeiou]y$", noun) else noun + ending
    return f"{number:,} {noun if number == 1 else plural}"


def span(numbers: Iterable[int], noun: str) -> str:
    """`10 seeds`, or `3 to 10 seeds`."""
    ordered = sorted(numbers)
    most = counted(ordered[-1], noun)
    return most if ordered[0] == ordered[-1] else f"{ordered[0]} to {most}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={short(value)}" for name, value in values.items())


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """On one line, and without terminal codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
