"""Sorting things into groups, and finding what they disagree on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import pandas as pd

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def split(frame: pd.DataFrame, columns: str | list[str]) -> dict[Any, pd.DataFrame]:
    """The groups of `frame.groupby(columns)` by their keys, in the order of the rows."""
    return dict(iter(frame.groupby(columns, sort=False)))


def differing_keys(mappings: Sequence[dict[str, Any]]) -> list[str]:
    """The keys that all of `mappings` have, and on which they disagree."""
    shared = [key for key in mappings[0] if all(key in other for other in mappings)]
    return [key for key in shared if any(other[key] != mappings[0][key] for other in mappings)]
