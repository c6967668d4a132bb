"""What was wrong with the runs of a format 1 folder, which had no guard against these faults.

These are copies of images, classes or a bit scale that came from a target, starting weights that
had seen it, MMD's biased estimator, and MixStyle or ARM under `train.compile`. The first are found
from the data and the weights, if those are still in place. A cell with such a fault carries a note,
and its study cannot be extended or replayed.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from raydg.data.cache.for_study import StudyData
from raydg.data.cache.usable import usable_data
from raydg.errors import InputError, RaydgError
from raydg.results.manifest import Manifest
from raydg.spec.pretraining import domains_seen, has_seen
from raydg.spec.schema import DataSpec
from raydg.spec.studies import StudyPlan
from raydg.wording import counted, listed

_BUILT_ON_HOOKS = {"mixstyle", "arm"}


class OldFaults:
    """Finds the faults of a folder's studies. Faults of the images need the data to be at hand."""

    def __init__(self, manifest: Manifest, root: str | None = None) -> None:
        """`root` says where the data is now."""
        self._manifest, self._root = manifest, root

    @property
    def lacks_data(self) -> bool:
        return self._manifest.format == 1 and not self._data

    def faults(self, study: StudyPlan) -> list[str]:
        if self._manifest.format > 1:
            return []
        with _quietly():
            return [*self._of_images(study), *self._of_weights(study), *self._of_method(study)]

    def require_sound(self, studies: Sequence[StudyPlan], folder: object) -> None:
        """Refuse to add to a faulty study, since new runs would not match its stored ones."""
        for study in studies:
            if faults := self.faults(study):
                raise InputError(
                    f"The runs of {study.method} on {study.target} in {folder} cannot be repeated "
                    f"or extended: {'; '.join(faults)}. Search again, with another --out."
                )

    @cached_property
    def _data(self) -> StudyData | None:
        stored = self._manifest.spec["data"]
        if not self._root and stored["root"].startswith("hf://"):
            return None  # Making a table must not download a data set.
        # A folder that predates the key read 16 bits.
        data = DataSpec(**{"bit_depth": 16} | stored | {"root": self._root or stored["root"]})
        with _quietly(), suppress(RaydgError, OSError):
            found = StudyData(data)
            if found.whole.fingerprint == self._manifest.data.fingerprint:
                return found
        return None

    def _of_images(self, study: StudyPlan) -> Iterator[str]:
        if not self._data:
            return
        try:
            reading = self._data.reading(study.sources, study.scored)
        except InputError as refusal:
            yield str(refusal).partition(". ")[0].replace("Every", "every", 1)
            return
        if copies := usable_data(reading).left_out:
            yield f"its sources held {counted(copies, 'copy')} of their own or the target's images"
        if reading.fingerprints.bit_depth:
            yield "a domain that is no source set the bit depth"
        for holdout in [None, *study.holdouts(self._manifest.search)]:
            sources = tuple(source for source in study.sources if source != holdout)
            usable = usable_data(reading.model_copy(update={"sources": sources}))
            if extra := [c for c in self._manifest.data.classes if c not in usable.classes]:
                yield f"its head had classes that its sources lack ({listed(extra[:3])})"
                return

    def _of_weights(self, study: StudyPlan) -> Iterator[str]:
        files = [study.train.weights, (study.style and study.style.encoder_weights) or ""]
        seen = {domain for file in files for domain in domains_seen(file)}
        held_out = [*study.scored, *study.holdouts(self._manifest.search)]
        if leaked := listed(one for one in held_out if has_seen(seen, one, study.sources)):
            yield f"its starting weights had been trained on {leaked}"

    def _of_method(self, study: StudyPlan) -> Iterator[str]:
        if study.file:
            return
        if study.algorithm == "mmd" and self._manifest.spec["recipe"].startswith("general"):
            yield "MMD's estimator had a floor that keeps it from learning on small batches"
        if study.algorithm in _BUILT_ON_HOOKS and study.train.compile:
            yield "train.compile could leave out the method's hooks"


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the data's warnings, which the search has already given."""
    log = logging.getLogger("raydg.data")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
