"""Which samples become rows, and which rows are for validation.

Each choice is seeded by its own domain and class, so no domain's files can affect another's rows.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raydg.data.layouts.samples import Sample, Split
from raydg.hashing import seed_of
from raydg.spec.names import name_key
from raydg.spec.schema import DataSpec


class Rows(NamedTuple):
    """The samples that a data set keeps, and which of them are for validation."""

    samples: list[Sample]
    is_val: NDArray[np.bool_]
    official: set[str]
    """The domains that bring their own validation split."""


def _validation_split(domain: Sequence[Sample]) -> Split | None:
    """The domain's own split that serves for validation, if it has one."""
    splits = {sample.split for sample in domain}
    if "val" in splits and len(splits) > 1:
        return "val"
    return "test" if {"train", "test"} <= splits else None


def choose_rows(samples: Sequence[Sample], data: DataSpec) -> Rows:
    """`samples` are in a listing's order, which the rows keep."""
    kept: list[Sample] = []
    flags, official = [], set()
    for domain, in_domain in groupby(samples, lambda sample: sample.domain):
        own = list(in_domain)
        own_split = _validation_split(own)
        for label, in_class in groupby(own, lambda sample: sample.label):
            group = list(in_class)
            order = _seeded_order(len(group), domain, label, data)
            if own_split:
                official.add(domain)
                is_val = np.array([sample.split == own_split for sample in group])
            else:
                is_val = drawn_for_validation(len(group), domain, label, data)
            sides = [order[is_val[order] == side][: data.max_per_class] for side in (False, True)]
            chosen = np.sort(np.concatenate(sides))
            kept += [group[i] for i in chosen]
            flags.append(is_val[chosen])
    return Rows(kept, np.concatenate(flags), official)


def drawn_for_validation(images: int, domain: str, label: str, data: DataSpec) -> NDArray[np.bool_]:
    """Draw a class's validation images. Both splits get one if the class has two or more."""
    count = min(max(round(images * data.val_fraction), 1), images - 1)
    return _seeded_order(images, domain, label, data).argsort() < count


def _seeded_order(images: int, domain: str, label: str, data: DataSpec) -> NDArray[np.int64]:
    # Unlike Generator's, RandomState's streams are the same in every NumPy version.
    seed = seed_of(data.split_seed, name_key(domain), name_key(label))
    return np.random.RandomState(seed).permutation(images)
