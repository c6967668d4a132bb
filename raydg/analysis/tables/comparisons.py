"""Two questions: did a method beat the control, and did tuning beat the paper's setting?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.images import why_incomparable
from raydg.analysis.selection.metrics import ACCURACY, Metric, metric_named
from raydg.analysis.selection.outcomes import outcomes, require_counts
from raydg.analysis.selection.setting import Setting, filled_marks
from raydg.analysis.selection.study import Choice, blocks, targets_of
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.statistics import paired
from raydg.analysis.statistics.contrasts import Contrast, against_control, against_untuned
from raydg.analysis.tables.caption import combined, provenance, row_label, titled
from raydg.analysis.tables.table import Column, Entry, Table
from raydg.errors import InputError
from raydg.spec.names import match_name, name_key
from raydg.wording import span

_ANSWERS = {"better": "yes", "worse": "no, worse", "unclear": "cannot tell", "missing": "-"}
_OVER_TARGETS = [
    "Intervals are Bonferroni-corrected, among the averages and among the other cells.",
    "The answer is the average's; it holds for these targets and this split.",
]


@dataclass(frozen=True)
class Comparison:
    """One question, asked of one data set and setting."""

    question: Literal["control", "tuning"]
    against: str
    choices: Sequence[Choice]
    contrasts: Sequence[Contrast]
    metric: Metric = ACCURACY

    @property
    def dataset(self) -> str:
        return self.choices[0].study.dataset

    @property
    def block(self) -> str:
        return self.choices[0].study.block

    @property
    def setting(self) -> Setting:
        return self.choices[0].study.setting

    @property
    def measure(self) -> str:
        return self.setting.measure(self.metric)

    @property
    def title(self) -> str:
        where = self.block + ("" if self.metric == ACCURACY else f", in {self.metric.title}")
        if self.question == "control":
            return titled(f"Did the method beat {self.against} on {where}?", self.choices)
        return titled(f"Did tuning beat the paper's setting on {where}?", self.choices)

    def as_table(self) -> Table:
        columns = [Column(self.setting.column(t)) for t in [*targets_of(self.choices), None]]
        table = Table(
            self.title,
            [Column("Method", numeric=False), *columns, Column("Answer", numeric=False)],
            caption=self._caption(),
        )
        table.sections.append(
            [
                [
                    Entry(row_label(method, [row[0].passes])),
                    *(_entry(one, table) for one in row),
                    Entry(answer(row[-1])),
                ]
                for method, row in grouped(self.contrasts, lambda one: one.method).items()
            ]
        )
        return table

    grid = as_table  # The name that released scripts call.

    def _caption(self) -> list[str]:
        seeds = [one.difference.n for one in self.contrasts if one.difference and one.tested]
        sentences = [f"{self.measure.capitalize()} minus that of {self.against}, in points."]
        sentences += filter(None, [self.metric.meaning])
        if seeds and max(seeds) > 1:
            sentences += [
                f"Mean ± half the 95% t-interval of the differences, paired over "
                f"{span(seeds, 'seed')}; a star marks an interval without zero.",
                *(
                    _OVER_TARGETS
                    if self.setting.held_out
                    else ["Intervals are Bonferroni-corrected."]
                ),
            ]
            gaps = [one.difference for one in self.contrasts if one.difference and one.tested]
            if any(gap.n > 1 and not gap.bounded for gap in gaps):
                sentences.append("A difference that is the same on a few seeds has no interval.")
        elif seeds:
            sentences.append("One seed, so no interval.")
        if seeds and min(seeds) < paired.FEWEST_SEEDS:
            sentences.append(f"A star or an answer takes {paired.FEWEST_SEEDS} seeds.")
        if not all(one.tested for one in self.contrasts):
            sentences += [*combined(self.choices), "It is set against a mean, with no test."]
        if self.question == "tuning":
            sentences.append(
                "Trial 0 is the paper's setting, or a method's default. Both sides use the seeds "
                "that the winner was chosen on, which can favour it."
            )
        return sentences + provenance(self.choices)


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
    require_comparable(choices := load_choices(results, selection))
    return comparison_frame(comparisons(choices, control, metric))


def require_comparable(choices: Sequence[Choice]) -> None:
    for why in filter(None, map(why_incomparable, blocks(choices).values())):
        raise InputError(why)


def comparisons(
    choices: Sequence[Choice], control: str | None = None, metric: str = "accuracy"
) -> list[Comparison]:
    """For each data set, both questions, where it has the methods, trials and images for them."""
    measure = metric_named(metric)
    rows = [one for block in blocks(choices).values() for one in outcomes(block, measure)]
    require_counts(rows, measure.title)
    if control is not None:
        methods = list(dict.fromkeys(one.method for one in rows))
        control = match_name(control, methods, "control")
    found = []
    for block in blocks(choices).values():
        name = control or _default_control(block)
        if not why_incomparable(block):
            contrasts = against_control(block, name, measure)
            found.append(Comparison("control", name, block, contrasts, measure))
        found.append(
            Comparison("tuning", "trial 0", block, against_untuned(block, measure), measure)
        )
    return [comparison for comparison in found if comparison.contrasts]


def comparison_frame(found: Sequence[Comparison]) -> pd.DataFrame:
    """The differences of `comparisons` as one frame."""
    if not found:
        raise InputError("There is nothing to compare: that takes two methods, or two trials.")
    missing = paired.Difference(math.nan, math.nan, math.nan, math.nan, 0)
    combining = any(one.passes for comparison in found for one in comparison.contrasts)
    frame = pd.DataFrame(
        {
            "question": comparison.question,
            "dataset": comparison.dataset,
            "method": one.method,
            "against": comparison.against,
            "target": comparison.setting.tidy(one.target),
            **(one.difference or missing)._asdict(),
            "verdict": one.verdict,
            "selection": one.selection,
            "note": one.note,
        }
        | comparison.setting.marks(comparison.metric)
        | ({"passes": one.passes or 1} if combining else {})
        for comparison in found
        for one in comparison.contrasts
    )
    return filled_marks(frame)


def answer(average: Contrast) -> str:
    same = average.difference and average.difference.mean == average.difference.high == 0
    words = "no, the same" if same else _ANSWERS[average.verdict]
    if average.difference and not average.tested:
        words = "not tested"
    elif average.difference and average.difference.n < paired.FEWEST_SEEDS:
        words = "too few seeds"
    return f"{words} (provisional)" if average.provisional else words


def _default_control(block: Sequence[Choice]) -> str:
    return min(block, key=lambda choice: name_key(choice.study.algorithm) != "erm").study.method


def _entry(contrast: Contrast, table: Table) -> Entry:
    note, gap = table.footnote(contrast.note), contrast.difference
    if not gap:
        return Entry("-", note=note)
    reach = f"{gap.reach:.1f}" if gap.bounded else ""
    if contrast.verdict == "unclear":
        return Entry(f"{gap.mean:+.1f}", reach, note=note)
    return Entry(f"{gap.mean:+.1f}*", reach, "best", note)
