"""Each study's winner, and the trials that cannot be told apart from it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.search_study import SearchStudy
from raydg.analysis.selection.setting import filled_marks
from raydg.analysis.selection.study import Choice, Winner, blocks
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.statistics import paired
from raydg.analysis.tables.caption import provenance, shrinkage, titled
from raydg.analysis.tables.table import Column, Entry, Table
from raydg.wording import listed, settings

TIES_SHOWN = 8


def best_configs(results: Results, selection: str | None = None) -> pd.DataFrame:
    """One row per study, with accuracies as fractions, unlike `domain_table`'s per cent.

    `test_acc` is the mean over a study's targets, and null without any. With no winner, `note`
    says why.
    """
    return best_frame(load_choices(results, selection))


def tied_trials(choice: Choice) -> list[int]:
    """The complete trials whose score a corrected paired test cannot tell from the winner's."""
    study = choice.study
    if not isinstance(study, SearchStudy) or not choice.winners:
        return []
    scores = {t.number: study.by_seed(t, choice.rule) for t in study.having("complete")}
    best = scores.pop(choice.winners[0].trial)
    tests = paired.t_tests([paired.gaps(best, rival) for rival in scores.values()], len(scores))
    # One seed gives no p, and so a tie.
    return [n for n, test in zip(scores, tests, strict=True) if not test.is_clear]


def best_frame(choices: Sequence[Choice]) -> pd.DataFrame:
    records = [_record(choice, winner) for choice in choices for winner in _winners(choice)]
    return filled_marks(pd.DataFrame(records).astype({"trial": "Int64", "seed": "Int64"}))


def _winners(choice: Choice) -> Sequence[Winner | None]:
    return choice.winners or [None]


def _record(choice: Choice, winner: Winner | None) -> dict[str, Any]:
    study = choice.study
    test_acc = winner.test_acc if winner and study.scored else None
    fresh = choice.confirmed if study.scored else {}
    return {
        "dataset": study.dataset,
        "method": study.method,
        "target": study.target,
        **{name: getattr(winner, name, None) for name in ("trial", "params", "val_acc")},
        "test_acc": fmean(fresh.values()) if fresh else test_acc,
        "selection": choice.rule.name,
        **{name: getattr(winner, name, None) for name in ("score", "confirmed_score", "seed")},
        "search_test_acc": test_acc,
        "confirm_seeds": len(choice.confirmed),
        "tied_trials": tied_trials(choice),
        "note": choice.note,
        "demo": study.demo,
    } | study.setting.marks()


def best_table(choices: Sequence[Choice]) -> Table:
    """The winners, with their parameters and the trials that tie with them."""
    several = len(datasets := blocks(choices)) > 1
    names = ["Method", "Target", "Trial", "Parameters"]
    if several:
        names.insert(0, "Data set")
    confirmed = any(
        c.confirmed and (c.study.scored or c.winners[0].confirmed_score is not None)
        for c in choices
    )
    arrow = ["An arrow leads from the search's seeds to the fresh ones."] if confirmed else []
    averaged = any(choice.study.scored[1:] for choice in choices)
    mean = ["Target accuracy is the mean over a study's targets."] if averaged else []
    table = Table(
        titled(f"Best configurations on {listed(datasets)}", choices),
        [
            *(Column(name, numeric=False) for name in names),
            Column("Score"),
            Column("Target (%)"),
            Column("Tied trials", numeric=False),
        ],
        caption=[
            "Parameters are the searched ones, and the score is what the winner was chosen by.",
            "Tied trials cannot be told from the winner by a paired t-test over seeds "
            f"(5%, Bonferroni, {paired.FEWEST_SEEDS} seeds or more).",
            *arrow,
            *mean,
            *shrinkage(choices),
            *provenance(choices),
        ],
    )
    for row in grouped(choices, lambda c: (c.study.block, c.study.method)).values():
        table.sections.append([_row(c, w, table, several) for c in row for w in _winners(c)])
    return table


def _row(choice: Choice, winner: Winner | None, table: Table, with_dataset: bool) -> list[Entry]:
    place = [choice.study.method, choice.study.target]
    if with_dataset:
        place.insert(0, choice.study.block)
    trial, *rest = _texts(choice, winner) if winner else ["-", "", "", "", ""]
    return [*map(Entry, place), Entry(trial, note=table.footnote(choice.note)), *map(Entry, rest)]


def _texts(choice: Choice, winner: Winner) -> list[str]:
    searched, tied = choice.study.searched_params(), tied_trials(choice)
    score, accuracy = choice.rule.show(winner.score), f"{100 * winner.test_acc:.1f}"
    if winner.confirmed_score is not None:
        score += f" → {choice.rule.show(winner.confirmed_score)}"
    if choice.confirmed:
        accuracy += f" → {100 * fmean(choice.confirmed.values()):.1f}"
    more = f" and {len(tied) - TIES_SHOWN} more" if len(tied) > TIES_SHOWN else ""
    return [
        str(winner.trial) + ("" if winner.seed is None else f" (seed {winner.seed})"),
        settings({name: winner.params[name] for name in searched}) or "-",
        score,
        accuracy if choice.study.scored else "-",
        listed(map(str, tied[:TIES_SHOWN])) + more,
    ]
