"""Small phrases that captions and notes share."""

from collections.abc import Iterable, Mapping
from typing import Any

DEMO = "Demo data: these numbers show the tool, not the methods."


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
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
