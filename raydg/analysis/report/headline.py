"""The top of the report: how much ran, and what came out."""

from collections.abc import Sequence
from typing import NamedTuple

from raydg.analysis.selection.search_study import searches
from raydg.analysis.selection.study import Choice
from raydg.analysis.statistics.contrasts import Contrast
from raydg.analysis.tables.caption import row_label
from raydg.analysis.tables.comparisons import Comparison, answer
from raydg.wording import counted


class Finding(NamedTuple):
    """One method's answer to one question, for the top of the report."""

    method: str
    verdict: str
    answer: str
    gap: str
    measure: str = "average target accuracy"


def facts(choices: Sequence[Choice]) -> list[str]:
    studies = [choice.study for choice in choices]
    own = searches(studies)
    runs = [run for study in own for run in study.runs]
    counts = {
        "method": len({study.method for study in studies}),
        "target": len({(study.dataset, target) for study in studies for target in study.scored}),
        "raydg trial" if len(own) < len(studies) else "trial": sum(len(s.trials) for s in own),
        "raydg run" if len(own) < len(studies) else "run": len(runs),
        "failed run": sum(run.status != "ok" for run in runs),
    }
    return [counted(number, noun) for noun, number in counts.items() if number]


def findings(found: Sequence[Comparison]) -> dict[str, list[Finding]]:
    """For each question, every method's answer on average."""
    return {
        comparison.title: [
            _finding(one, comparison) for one in comparison.contrasts if one.target is None
        ]
        for comparison in found
    }


def _finding(average: Contrast, comparison: Comparison) -> Finding:
    words, points = "no result", ""
    if gap := average.difference:
        reach = f" ± {gap.reach:.1f}" if gap.bounded else ""
        words, points = answer(average), f"{gap.mean:+.1f}{reach}"
    measure = f"average {comparison.measure}" if comparison.setting.held_out else comparison.measure
    return Finding(
        row_label(average.method, [average.passes]), average.verdict, words, points, measure
    )
