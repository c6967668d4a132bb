"""`search.json`, which holds a search's spec, a summary of its data and the plan of each study."""

import json
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.segments import RESTORE, has_tables
from raydg.spec.run import Fingerprints
from raydg.spec.schema import SearchSpec
from raydg.spec.space import space_size
from raydg.spec.studies import StudyPlan

MANIFEST = "search.json"
FORMAT = 2
"""Format 1 has the same files. Its runs may have the faults that `old_faults.py` looks for."""
OUT_OF_TIME = "search.max_hours left no time for it"


class DataRecord(BaseModel):
    """The data that a search ran on."""

    name: str
    fingerprint: str
    domains: dict[str, int]
    classes: list[str]
    skipped: list[str] = []
    demo: bool = False
    identity: str | None = None
    """A hash of the images, domains and labels, whatever their size, scale and split."""


class StudyRecord(StudyPlan):
    """A study's plan, with what its runs read."""

    fingerprints: Fingerprints
    """Here `decoder` is the AdaIN model that decoder training starts from."""
    closed: str | None = None
    """Why the latest command gave the study fewer trials than its budget. Its winner is final."""

    @model_validator(mode="before")
    @classmethod
    def _without_gained_parameters(cls, stored: Any) -> Any:
        """Format 1 kept the parameters that a method had gained, and listed them as `predates`."""
        if not isinstance(stored, dict) or "predates" not in stored:
            return stored
        values = dict(stored)
        gained = values.pop("predates")
        for key in ("paper", "first"):
            values[key] = {name: v for name, v in dict(values[key]).items() if name not in gained}
        return values


class Budget(BaseModel):
    """How much a search was to run."""

    search: dict[str, Any]
    """The `search` section of its spec."""
    trials: dict[str, dict[str, int]] = {}
    """Each study's number of trials, by method and target. A time limit may have lowered it."""


class Manifest(BaseModel):
    """The content of `search.json`."""

    format: int = FORMAT
    spec: dict[str, Any]
    data: DataRecord
    studies: list[StudyRecord]
    dropped: list[StudyRecord] = []
    """Studies that a later command left out while they were unfinished. Their rows stay."""
    earlier: list[dict[str, Any]] = []
    """The `search` sections of earlier commands. Their rows stay, even beyond today's budget."""
    standing: Budget | None = None
    """The budget whose results stood when the latest command began, if that command changed it."""
    awaits: SearchSpec | None = Field(None, exclude=True)
    """If results are still shown under `standing`, this is the budget that has yet to take over."""

    @property
    def search(self) -> SearchSpec:
        return SearchSpec(**self.spec["search"])

    @property
    def all_studies(self) -> list[StudyRecord]:
        """Each study that the folder may hold rows of."""
        return [*self.studies, *self.dropped]

    @property
    def searches(self) -> list[SearchSpec]:
        """The `search` section of every command so far, ending with the latest."""
        return [*(SearchSpec(**search) for search in self.earlier), self.search]

    def under(self, budget: Budget) -> Self:
        """This manifest as it would be with another budget."""
        most, studies = SearchSpec(**budget.search).trials, []
        for plan in self.studies:
            trials = budget.trials.get(plan.method, {}).get(plan.target, most)
            studies.append(
                plan.model_copy(update={"trials": int(min(trials, space_size(plan.space)))})
            )
        spec = self.spec | {"search": budget.search}
        return self.model_copy(update={"spec": spec, "studies": studies})


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    folder.write(MANIFEST, manifest.model_dump_json(indent=2).encode())


def read_manifest(folder: Folder) -> Manifest:
    try:
        if not folder.exists(MANIFEST):
            if not folder.exists():
                raise InputError(f"{folder} does not exist.")
            remedy = f" {RESTORE}." if has_tables(folder) else ""
            raise InputError(f"{folder} is not a search folder: it has no {MANIFEST}.{remedy}")
        values = json.loads(folder.read(MANIFEST))
        if values["format"] > FORMAT:
            raise InputError(
                f"{folder}/{MANIFEST} has format {values['format']}, and this raydg reads formats "
                f"up to {FORMAT}. Upgrade raydg."
            )
        manifest = Manifest.model_validate(values)
        # Every reader needs these parts of the spec, so damage to them is reported here.
        _ = manifest.searches, manifest.spec["recipe"], dict(manifest.spec["data"])
        _ = manifest.standing and manifest.under(manifest.standing)
        return manifest
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {folder}/{MANIFEST}: {error}") from None
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{folder}/{MANIFEST} is damaged or not raydg's: {reason}. {RESTORE}."
        ) from None
