"""What every stored study offers to the tables, whether raydg or DomainBed ran it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ACCURACY, Metric, Rule
from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.trials import Run
from raydg.training.calibration import Estimate

Record = dict[str, Any]
"""One row of a frame."""
OVERALL = ""
"""In place of a target: the average over the targets or, with no target, source validation."""
ALL_OTHERS = "all others"


class StoredStudy(ABC):
    """The trials of one method on one choice of sources, and a rule that chooses among them."""

    folder: Folder
    dataset: str
    method: str
    """The name of its arm. Where two folders share a label, this also names the folder."""
    algorithm: str
    target: str
    """This is only a label if the study has several targets, or none."""
    scored: list[str]
    """The study's targets."""
    domains: list[str]
    sources: Sequence[str] = ()
    """This is empty if the sources are all domains but the one target."""
    classes: Sequence[str] = ()
    protocol: dict[str, Any]
    """The data and the recipe, which all arms of a fair table have in common."""
    variant: dict[str, Any]
    """Whatever else two studies must share to form one arm."""
    own_rule: Rule
    rule: Rule
    """The rule that chooses the winner: `own_rule`, unless the user has named another."""
    budget: int
    searched_params: list[str]
    demo: bool = False
    is_best = False
    """The study repeats the one that leads its target's arms, as the row `best`."""
    won_by: str | None = None
    """In the row `best`, the arm that leads."""
    backbone_label = ""
    """For an arm of `backbones`, what follows the `@` in its label."""

    @abstractmethod
    def lacks(self, rule: Rule) -> str:
        """Why `rule` cannot be applied to this study, if it cannot."""

    @abstractmethod
    def winners(self) -> list[Record]:
        """Each winner's `trial`, `params` and `score`, with its other means as far as it has them:
        `val_acc`, `test_acc`, `fresh_score` and `fresh_test_acc`. Accuracies are fractions."""

    @abstractmethod
    def scores(self, target: str, metric: Metric) -> Iterator[Record]:
        """This study's rows of `score_frame` on one target."""

    @property
    @abstractmethod
    def note(self) -> str:
        """Why there is no winner, or what a reader must know about it."""

    @abstractmethod
    def is_provisional(self) -> bool:
        """Whether runs that are still due may change the winner."""

    def answers(self, run: str | None, target: str) -> pd.DataFrame | None:
        """Each image's `label` and whether the run got it `right`, if that was stored."""
        return None

    @property
    def estimate(self) -> Estimate | None:
        """How the winner scored on each source while that was held out."""
        return None

    @property
    def fresh_runs(self) -> list[Run]:
        """The winner's runs on fresh seeds, if the tables are to show those."""
        return []

    @property
    def dropped(self) -> bool:
        """Whether the search closed this study before it had a result, and with no failure."""
        return False

    @property
    def columns(self) -> list[str]:
        return self.scored or [OVERALL]

    @property
    def place(self) -> str:
        return self.target if self.scored else "no target"

    @property
    def block(self) -> str:
        """The name of the data set and the sources. Only the studies of one block are compared."""
        names = "+".join(self.sources)
        if not self.scored:
            return f"the sources {names}{names and ' '}of {self.dataset}"
        return f"{self.dataset} from {names}" if names else self.dataset

    def measure(self, metric: Metric = ACCURACY) -> str:
        return f"{'target' if self.scored else 'validation'} {metric.title}"

    def heading(self, target: str) -> str:
        return target or ("Average" if self.scored else "Source validation")

    def target_name(self, target: str) -> str:
        """A target as CSV and JSON name it, where `average` always means the average."""
        if not self.scored:
            return "none"
        return "average (domain)" if target == "average" else target or "average"

    def marks(self, metric: Metric | None = None) -> Record:
        """The columns that CSV and JSON gain for other sources, no target or another metric."""
        marks = {"sources": "+".join(self.sources)} if self.sources else {}
        if metric and (metric != ACCURACY or not self.scored):
            warning = "" if self.scored else ", not target accuracy"
            marks["measure"] = self.measure(metric) + warning
        return marks


def require_rule(studies: Iterable[StoredStudy], rule: Rule, task: str) -> None:
    """Refuse `task` with the reason of the first study that lacks `rule`, if any does."""
    for study in studies:
        if study.lacks(rule):
            raise InputError(f"Cannot {task}: {study.lacks(rule)}.")


def marked_frame(records: Iterable[Record]) -> pd.DataFrame:
    """If some records have `marks`, the others get them too, since `groupby` drops nulls."""
    return pd.DataFrame(records).fillna({"sources": ALL_OTHERS, "measure": "target accuracy"})


def blocks(studies: Iterable[StoredStudy]) -> dict[str, list[StoredStudy]]:
    return grouped(studies, lambda study: study.block)


def targets_of(studies: Iterable[StoredStudy]) -> list[str]:
    """The targets of one block, in the order of its domains."""
    distinct = dict.fromkeys(studies)
    held_out = {target for study in distinct for target in study.scored}
    domains = dict.fromkeys(domain for study in distinct for domain in study.domains)
    return [domain for domain in domains if domain in held_out]


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
