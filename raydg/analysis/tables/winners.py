"""Each study's winner, and the trials that cannot be told apart from it."""

from collections.abc import Sequence

import pandas as pd

from raydg.analysis.grouping import grouped
from raydg.analysis.sources.best import with_best
from raydg.analysis.sources.loading import Results, load_choices
from raydg.analysis.sources.search import SearchStudy
from raydg.analysis.sources.study import Record, StoredStudy, blocks, marked_frame
from raydg.analysis.statistics import paired
from raydg.analysis.tables.caption import provenance, shrinkage, titled
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.wording import listed, settings, some_of

_TIES_SHOWN = 8


def best_configs(results: Results, selection: str | None = None) -> pd.DataFrame:
    """One row per study, with accuracies as fractions, unlike `domain_table`'s per cent.

    `test_acc` is the mean over a study's targets, and null without any. With no winner, `note`
    says why. Under `search.across` each target has a row `best` too, whose arm is `won_by`.
    """
    return best_frame(load_choices(results, selection))


def best_frame(studies: Sequence[StoredStudy]) -> pd.DataFrame:
    records = [
        {
            "dataset": study.dataset,
            "method": study.method,
            "target": study.target,
            "trial": won.get("trial"),
            "params": won.get("params"),
            "val_acc": won.get("val_acc"),
            "test_acc": won.get("fresh_test_acc", won.get("test_acc")),
            "selection": study.rule.name,
            "score": won.get("score"),
            "confirmed_score": won.get("fresh_score"),
            "seed": won.get("seed"),
            "search_test_acc": won.get("test_acc"),
            "confirm_seeds": len(study.fresh_runs),
            "tied_trials": tied_trials(study),
            "note": study.note,
            "demo": study.demo,
        }
        | study.marks()
        | ({"won_by": study.won_by} if study.is_best else {})
        for study in with_best(studies)
        for won in study.winners() or [{}]
    ]
    return marked_frame(records).astype({"trial": "Int64", "seed": "Int64"})


def tied_trials(study: StoredStudy) -> list[int]:
    """The complete trials whose score a corrected paired test cannot tell from the winner's."""
    if not isinstance(study, SearchStudy) or not study.winner:
        return []
    scores = {t.number: t.by_seed(study.rule.score) for t in study.having("complete")}
    best = scores.pop(study.winner.number)
    return [
        trial
        for trial, rival in scores.items()
        if not paired.t_test(paired.gaps(best, rival), len(scores)).is_clear
    ]


def best_table(choices: Sequence[StoredStudy]) -> Table:
    """The winners, with their parameters and the trials that tie with them."""
    names = list(blocks(choices))
    columns = ["Data set"] * (len(names) > 1) + ["Method", "Target", "Trial", "Parameters"]
    sections = [
        [[s.block] * (len(names) > 1) + _row(s, won) for s in arm for won in s.winners() or [{}]]
        for arm in grouped(with_best(choices), lambda study: (study.block, study.method)).values()
    ]
    sentences = [
        "Parameters are the searched ones, and the score is what the winner was chosen by.",
        "Tied trials cannot be told from the winner by a paired t-test over seeds "
        f"(5%, Bonferroni). Under {paired.FEWEST_SEEDS} seeds, all tie.",
    ]
    if any({"fresh_score", "fresh_test_acc"} & set(won) for s in choices for won in s.winners()):
        sentences.append("An arrow leads from the search's seeds to the fresh ones.")
    if any(len(study.scored) > 1 for study in choices):
        sentences.append("Target accuracy is the mean over a study's targets.")
    return Table(
        titled(f"Best configurations on {listed(names)}", choices),
        [*columns, Column("Score"), Column("Target (%)"), "Tied trials"],
        sections,
        [*sentences, shrinkage(choices), *provenance(choices)],
    )


def _row(study: StoredStudy, won: Record) -> list[Cell | str]:
    if not won:
        return [study.method, study.target, Cell("-", note=study.note), "", "", "", ""]
    trial = str(won["trial"]) + (f" (seed {won['seed']})" if "seed" in won else "")
    params = settings({name: won["params"][name] for name in study.searched_params}) or "-"
    score = " → ".join(study.rule.show(won[key]) for key in ("score", "fresh_score") if key in won)
    accuracies = [100 * won[key] for key in ("test_acc", "fresh_test_acc") if key in won]
    accuracy = " → ".join(map(number, accuracies)) or "-"
    tied = some_of([str(trial) for trial in tied_trials(study)], _TIES_SHOWN)
    return [
        f"{study.method}: {study.won_by}" if study.is_best else study.method,
        study.target,
        Cell(trial, note=study.note),
        params,
        score,
        accuracy,
        tied,
    ]
