"""The images of one choice of sources and targets, such that the targets decide nothing."""

import logging
from collections.abc import Sequence
from functools import cache

from raydg.data.cache.prepare import Prepared, prepare_data
from raydg.data.cache.survey import Scale, depth_for
from raydg.data.cache.usable import UsableData, usable_data
from raydg.data.layouts.listing import Listing, list_data
from raydg.errors import InputError
from raydg.spec.run import Fingerprints, Reading
from raydg.spec.schema import DataSpec
from raydg.wording import counted, listed, printable

log = logging.getLogger(__name__)


class StudyData:
    """Decodes a data set once, and again only for sources that need another bit depth."""

    def __init__(self, data: DataSpec, listing: Listing | None = None) -> None:
        self._data, self._listing = data, listing or list_data(data)
        self.whole = prepare_data(data, self._listing)
        self._at_depth = cache(self._decode_at)
        # Many studies would log the same message, so each is logged only once.
        self._log_once = cache(lambda level, message: log.log(level, "%s", printable(message)))

    def reading(self, sources: Sequence[str], targets: Sequence[str]) -> Reading:
        """Check that these domains can make a study, and put all that it reads in the cache."""
        self._refuse_whole_copies({*sources, *targets})
        reading = self._reading(self.whole, sources, targets)
        usable, prepared = usable_data(reading), self.whole
        self._require_images(usable, sources, targets)
        is_source = usable.is_in(sources)
        peaks = [peak for row, peak in prepared.peaks.items() if is_source[row]]
        depth = self._data.bit_depth or depth_for(peaks)
        if depth != prepared.dataset.decoding.bit_depth:
            prepared = self._at_depth(depth)
            reading = self._reading(prepared, sources, targets)
        if peaks:
            self._log_once(logging.INFO, str(Scale(depth, len(peaks), max(peaks))))
        for warning in prepared.warnings:
            self._log_once(logging.WARNING, warning)
        if usable.left_out:
            copies = counted(usable.left_out, "image")
            self._log_once(
                logging.INFO, f"Training on {listed(sources)}, less {copies} held twice."
            )
        return reading

    def _decode_at(self, depth: int) -> Prepared:
        return prepare_data(self._data.model_copy(update={"bit_depth": depth}), self._listing)

    def _reading(
        self, prepared: Prepared, sources: Sequence[str], targets: Sequence[str]
    ) -> Reading:
        fingerprints = Fingerprints(
            data=prepared.dataset.fingerprint,
            copies=prepared.copies,
            bit_depth=None if prepared is self.whole else prepared.dataset.decoding.bit_depth,
        )
        return Reading(data=self._data, fingerprints=fingerprints, sources=sources, targets=targets)

    def _refuse_whole_copies(self, used: set[str]) -> None:
        for copy, original in self.whole.whole_copies:
            if {copy, original} <= used:
                raise InputError(
                    f"Every image of the domain {copy!r} is also in {original!r}, so it is a copy "
                    f"of that domain, or a link to it. Remove one of them from {self._data.root}."
                )

    def _require_images(
        self, usable: UsableData, sources: Sequence[str], targets: Sequence[str]
    ) -> None:
        for source in sources:
            is_val = usable.is_val[usable.is_in([source])]
            if is_val.all() or not is_val.any():
                copies = self.whole.dataset.counts()[source] - len(is_val)
                besides = f", besides {counted(copies, 'copy')} of other images" if copies else ""
                raise InputError(
                    f"The domain {source!r} has {(~is_val).sum()} training and {is_val.sum()} "
                    f"validation images{besides}, and needs at least one of each. A class is split "
                    "only if it has two images or more."
                )
        # DomainBed's split sets part of a target aside.
        fewest = 2 if self._data.split == "domainbed" else 1
        for target in targets:
            count = usable.counts()[target]
            if count < fewest:
                images = counted(count, "readable image")
                raise InputError(f"The target {target!r} has {images}, too few to score.")
