"""How frozen backbones did on a sample of a target's sources, before any made a full pass."""

from statistics import fmean, stdev
from typing import Self

from pydantic import BaseModel

from raydg.hashing import fingerprint_of
from raydg.results.files import screen_file
from raydg.results.folder import Folder
from raydg.results.manifest import StudyRecord
from raydg.spec.schema import NOT_OF_THE_BACKBONE

_CLEARLY = 1.645  # A backbone that is as good trails by this many errors one time in twenty.


class Screen(BaseModel):
    """A linear probe's cross-validated answers on the sample."""

    right: dict[int, bool]
    """By the image's number in the data set."""
    seconds_per_image: float

    @property
    def accuracy(self) -> float:
        return fmean(self.right.values())

    def clearly_leads(self, other: Self) -> bool:
        """The comparison is paired by image."""
        gaps = [self.right[image] - other.right[image] for image in self.right.keys() & other.right]
        return len(gaps) > 1 and fmean(gaps) > _CLEARLY * stdev(gaps) / len(gaps) ** 0.5


def screen_name(plan: StudyRecord) -> str:
    """The arms of one backbone, size and target have the same name."""
    backbone = plan.train.model_dump(exclude={*NOT_OF_THE_BACKBONE, "backbone", "weights"})
    read = plan.fingerprints.model_dump(include={"data", "copies", "weights"})
    return fingerprint_of([backbone, read, plan.sources, plan.target])


def read_screen(folder: Folder, plan: StudyRecord) -> Screen | None:
    """A screen that is missing or damaged is None, and a search makes it again."""
    try:
        return Screen.model_validate_json(folder.read(screen_file(screen_name(plan))))
    except (OSError, ValueError):
        return None
