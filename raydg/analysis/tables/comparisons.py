"""Two questions: did a method beat the control, and did tuning beat the paper's setting?"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ACCURACY, Metric, metric_named
from raydg.analysis.scores import cell_scores, require_counts
from raydg.analysis.sources.best import with_best
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.study import StoredStudy, blocks, marked_frame
from raydg.analysis.statistics.differences import COSTS, against_control, against_untuned
from raydg.analysis.statistics.paired import FEWEST_SEEDS
from raydg.analysis.tables import caption
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.errors import InputError
from raydg.spec.names import match_name, name_key
from raydg.spec.resolve import method_and_backbone
from raydg.wording import listed, span

_ANSWERS = {"better": "yes", "worse": "no, worse", "unclear": "cannot tell", "missing": "-"}
_OVER_TARGETS = (
    "Intervals are Bonferroni-corrected, among the averages and among the other cells. "
    "The answer is the average's; it holds for these targets and these training images."
)
_REPORTED = ["mean", "low", "high", "p", "n", "verdict", "selection", "note"]


class Comparison(NamedTuple):
    """One question, `control` or `tuning`, asked of one block of studies."""

    question: str
    against: str
    studies: Sequence[StoredStudy]
    differences: pd.DataFrame
    metric: Metric

    @property
    def measure(self) -> str:
        return self.studies[0].measure(self.metric)

    @property
    def title(self) -> str:
        asked = f"Did the method beat {self.against}"
        if self.question == "tuning":
            asked = "Did tuning beat the paper's setting"
        metric = "" if self.metric == ACCURACY else f", in {self.metric.title}"
        return caption.titled(f"{asked} on {self.studies[0].block}{metric}?", self.studies)

    @property
    def costs_differ(self) -> bool:
        """Whether some prediction takes other passes, or another image size, than its rival's."""
        own, other = (self.differences[COSTS[side::2]].to_numpy() for side in (0, 1))
        return bool((abs(own - other) > 0).any())

    def as_table(self) -> Table:
        columns = [Column(self.studies[0].heading(t)) for t in self.differences.target.unique()]
        headings: list[Column | str] = ["Method", *columns, "Answer"]
        rows: list[list[Cell | str]] = []
        costs_differ = self.costs_differ
        for arm, row in grouped(self.differences.itertuples(), lambda gap: gap.arm).items():
            label = caption.arm_label(arm, [row[0].passes])
            rows.append([label, *map(_cell, row), answer(row[-1])])
            rows[-1] += [_passes(row)] if costs_differ else []
        headings += ["Passes per image"] if costs_differ else []
        return Table(self.title, headings, [rows], self._caption())

    def _caption(self) -> list[str]:
        tests = self.differences[self.differences.tested & (self.differences.n > 0)]
        sentences = [f"{self.measure.capitalize()} minus that of {self.against}, in points."]
        sentences.append(self.metric.meaning)
        if (tests.n > 1).any():
            sentences += [
                "Mean ± half the 95% t-interval of the differences, paired over "
                f"{span(tests.n, 'seed')}; a star marks an interval without zero.",
                caption.coverage(tests.images[tests.n > 1]),
                _OVER_TARGETS if self.studies[0].scored else "Intervals are Bonferroni-corrected.",
            ]
        elif len(tests):
            sentences.append("One seed, so no interval.")
        if tests[tests.n > 1].high.isna().any():
            sentences.append("A difference that is the same on a few seeds has no interval.")
        if (tests.n < FEWEST_SEEDS).any():
            sentences.append(f"A star or an answer takes {FEWEST_SEEDS} seeds.")
        if not self.differences.tested.all():
            sentences += [caption.combined(self.studies), "It is set against a mean, with no test."]
        if self.question == "control" and any(study.backbone_label for study in self.studies):
            sentences.append("For another control, add --control and an arm's label.")
        if self.question == "tuning":
            sentences.append(
                "Trial 0 is the paper's setting, or a method's default. Both sides use the seeds "
                "that the winner was chosen on, which can favour it."
            )
        return sentences + caption.provenance(self.studies)


def compare_methods(
    results: Results,
    control: str | None = None,
    selection: str | None = None,
    *,
    metric: str = "accuracy",
) -> pd.DataFrame:
    """One row per difference, in percentage points, with its corrected interval and p-value.

    `question` is `control` or `tuning`. The control is by default ERM, or else the first method.
    """
    studies = load_choices(results, selection)
    require_comparable(studies)
    return comparison_frame(comparisons(studies, control, metric))


def require_comparable(studies: Sequence[StoredStudy]) -> None:
    for why in filter(None, map(caption.why_incomparable, blocks(studies).values())):
        raise InputError(why)


def comparisons(
    choices: Sequence[StoredStudy], control: str | None = None, metric: str = "accuracy"
) -> list[Comparison]:
    """For each data set, both questions, where it has the methods, trials and images for them."""
    measure = metric_named(metric)
    cells = cell_scores(with_best(choices), measure)
    require_counts(cells, measure.title)
    if control is not None:
        control = _control_named(control, list(dict.fromkeys(c.arm for c in cells)), choices)
    found = []
    for name, block in blocks(choices).items():
        rows = [cell for cell in cells if cell.block == name]
        arm = control or _default_control(block)
        if not caption.why_incomparable(block):
            found.append(Comparison("control", arm, block, against_control(rows, arm), measure))
        found.append(Comparison("tuning", "trial 0", block, against_untuned(rows), measure))
    return [comparison for comparison in found if len(comparison.differences)]


def _control_named(typed: str, arms: Sequence[str], studies: Sequence[StoredStudy]) -> str:
    """A method's name alone stands for one of its arms on `backbones`."""
    on_backbones = [study for study in studies if study.backbone_label]
    if not on_backbones or name_key(typed) in map(name_key, arms):
        return match_name(typed, arms, "control")
    own = [s for s in on_backbones if name_key(method_and_backbone(s.method)[0]) == name_key(typed)]
    if not own:
        raise InputError(f"Unknown control {typed!r}. Give --control one of {listed(arms)}.")
    return _default_control(own)


def _default_control(studies: Sequence[StoredStudy]) -> str:
    """ERM, or else the first method. Of those, the arm that the search dropped least often."""

    def unsuited(arm: Sequence[StoredStudy]) -> tuple[bool, bool, int]:
        dropped = sum(study.dropped for study in arm)
        return dropped == len(arm), name_key(arm[0].algorithm) != "erm", dropped

    return min(grouped(studies, lambda study: study.method).values(), key=unsuited)[0].method


def comparison_frame(found: Sequence[Comparison]) -> pd.DataFrame:
    """The differences of `comparisons` as one frame."""
    if not found:
        raise InputError("There is nothing to compare: that takes two methods, or two trials.")
    combining, records = any(one.differences.passes.any() for one in found), []
    costs = COSTS if any(one.costs_differ for one in found) else []
    for question, against, (study, *_), differences, metric in found:
        for row in differences.to_dict("records"):
            record = {"question": question, "dataset": study.dataset, "method": row["arm"]}
            record |= {"against": against, "target": study.target_name(row["target"])}
            record |= {name: row[name] for name in _REPORTED} | study.marks(metric)
            record |= {"passes": row["passes"] or 1} if combining else {}
            records.append(record | {name: row[name] for name in costs})
    return marked_frame(records)


def answer(average: Any) -> str:
    """The answer to the question, from an arm's `OVERALL` row of the differences."""
    words = "no, the same" if average.mean == average.high == 0 else _ANSWERS[average.verdict]
    if average.n and not average.tested:
        words = "not tested"
    elif 0 < average.n < FEWEST_SEEDS:
        words = "too few seeds"
    return f"{words} (provisional)" if average.provisional else words


def _passes(row: Sequence[Any]) -> str:
    """What one arm's predictions cost over the targets, against those of its rival."""
    costs = [[getattr(gap, name) for name in COSTS] for gap in row[:-1] or row]
    costs = [cost for cost in costs if not math.isnan(sum(cost))]
    sized = any(size != other for _, _, size, other in costs)
    sides = (caption.cost([cost[side::2] for cost in costs], sized) for side in (0, 1))
    return " against ".join(sides) if costs else "-"


def _cell(difference: Any) -> Cell:
    mean = number(difference.mean, "+.1f")
    reach = number(difference.high - difference.mean, missing="")
    if difference.verdict in ("better", "worse"):
        return Cell(f"{mean}*", reach, "best", difference.note)
    return Cell(mean, reach, note=difference.note)
