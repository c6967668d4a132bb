"""A data set as one run may use it: each image once, and nothing of what the run is scored on.

Copies are images with the same pixels at their own size, under any name and in any format. A
source's copy of a target's image is left out. Of copies among the sources one is kept: that of the
first source by name, and in an official split the validation copy. A domain that is wholly a copy
is refused. The head has no output for a class that no source has, so the target's images of it
count as wrong. Rows count both, as `copies_left_out` and `unknown_class_images`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raydg.data.cache.copies import Copies, open_copies
from raydg.data.cache.dataset import Dataset, open_dataset
from raydg.data.cache.rows import drawn_for_validation
from raydg.spec.run import Reading

LEFT_OUT = -1


@dataclass(frozen=True, kw_only=True)
class UsableData(Dataset):
    """A data set whose `classes` are those of the sources, and whose copies are left out.

    A label beyond `classes` is of a class that only other domains have. A row that is left out
    keeps its place and gets the domain `LEFT_OUT`, so that all runs share one array of pixels.
    """

    stored_labels: NDArray[np.int64]
    """For each label, that class's number in the whole data set, by which results name it."""

    @property
    def left_out(self) -> int:
        return int((self.domain_ids == LEFT_OUT).sum())

    def is_in(self, domains: Sequence[str]) -> NDArray[np.bool_]:
        return _is_in(self, self.domain_ids, domains)

    def of_unknown_classes(self, domains: Sequence[str]) -> int:
        return int((self.labels[self.is_in(domains)] >= len(self.classes)).sum())


def usable_data(reading: Reading) -> UsableData:
    whole = open_dataset(reading.fingerprints.data)
    domain_ids, is_val = whole.domain_ids, whole.is_val
    if reading.fingerprints.copies:
        copies = open_copies(reading.fingerprints.copies)
        is_out = _is_left_out(whole, copies, reading)
        domain_ids = np.where(is_out, LEFT_OUT, domain_ids)
        is_val = _split_without(is_out, whole, copies, reading)
    known = np.unique(whole.labels[_is_in(whole, domain_ids, reading.sources)])
    stored_labels = np.concatenate([known, np.setdiff1d(np.arange(len(whole.classes)), known)])
    return UsableData(
        fingerprint=whole.fingerprint,
        domains=whole.domains,
        classes=[whole.classes[label] for label in known],
        images=whole.images,
        labels=stored_labels.argsort()[whole.labels],
        domain_ids=domain_ids,
        is_val=is_val,
        decoding=whole.decoding,
        stored_labels=stored_labels,
    )


def _is_in(data: Dataset, domain_ids: NDArray[np.int64], names: Sequence[str]) -> NDArray[np.bool_]:
    return np.isin(domain_ids, [data.domains.index(name) for name in names])


def _is_left_out(whole: Dataset, copies: Copies, reading: Reading) -> NDArray[np.bool_]:
    """For each row, whether the run must leave it out as a copy.

    An image belongs to the targets if they have it, and the targets stay whole. Otherwise it
    belongs to the holdout, or else to the first source that has it, which keeps one copy.
    """
    in_order = [*filter(None, [reading.holdout]), *reading.sources]
    ranks = dict.fromkeys(reading.targets, -1) | {name: i for i, name in enumerate(in_order)}
    rank = np.array([ranks.get(name, len(in_order)) for name in whole.domains])
    is_claimed = rank[copies.shared_with] < rank[whole.domain_ids[copies.shared_rows]]
    claimed = copies.shared_rows[is_claimed]
    is_out = _is_in(whole, whole.domain_ids, reading.sources)
    rows = np.setdiff1d(np.flatnonzero(is_out), claimed)
    is_out[claimed] = _is_in(whole, whole.domain_ids[claimed], in_order)
    # A split that is not drawn again keeps its validation image, and loses the training copy.
    is_preferred = whole.is_val[rows] & ~copies.is_drawn[whole.domain_ids[rows]]
    rows = np.concatenate([rows[is_preferred], rows[~is_preferred]])
    is_out[rows[np.unique(copies.first_row[rows], return_index=True)[1]]] = False
    return is_out


def _split_without(
    is_out: NDArray[np.bool_], whole: Dataset, copies: Copies, reading: Reading
) -> NDArray[np.bool_]:
    """Each class that lost images is split as it would be in a folder that never held them."""
    is_val = whole.is_val.copy()
    groups = whole.domain_ids * len(whole.classes) + whole.labels
    for group in np.unique(groups[is_out & copies.is_drawn[whole.domain_ids]]):
        domain, label = divmod(group, len(whole.classes))
        rows = np.flatnonzero((groups == group) & ~is_out)
        if len(rows):
            names = whole.domains[domain], whole.classes[label]
            is_val[rows] = drawn_for_validation(len(rows), *names, reading.data)
    return is_val
