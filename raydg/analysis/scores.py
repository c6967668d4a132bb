"""The one tidy frame that lies between every kind of input and every table."""

import logging
import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.measures import ACCURACY, BALANCED, Metric
from raydg.analysis.sources.published import published_scores
from raydg.analysis.sources.study import Record, StoredStudy, blocks
from raydg.confusion import is_well_below
from raydg.errors import InputError
from raydg.wording import printable

log = logging.getLogger(__name__)

CELL = ["block", "arm", "target"]
"""The columns that say in which cell of a table a score belongs."""
_NO_SCORE = dict.fromkeys(["trial", "seed", "score"], math.nan) | {"counts": None, "passes": 0}


def score_frame(
    studies: Sequence[StoredStudy], metric: Metric = ACCURACY, published: bool = False
) -> pd.DataFrame:
    """One row per score of a run on a target. Tables group it by `CELL`.

    block      The data set and the sources. Only the arms of one block are compared.
    arm        The row of a table: a method, or its ensemble or soup, or a paper's row.
    target     A domain, or `OVERALL`.
    runs       `search` or `fresh` for the winner on those seeds, `untuned` for trial 0, or
               `ensemble`, `soup` or `published`. Each has all of its seeds, or else no score.
    shown      Whether these runs are the ones that the cell shows.
    trial      The trial that the run belongs to.
    seed       The run's seed. It is null in a paper's row, and where there is no score.
    score      The metric in per cent. Where it is null, `note` says why.
    note       What a reader must know of these runs.
    counts     The run's confusion counts on the target, if the metric needs them.
    passes     For an ensemble or soup, the networks that one prediction runs. Otherwise 0.
    selection  The name of the rule that chose the winner.
    study      The `StoredStudy` that the row comes from, or that a paper's row stands beside.
    """
    records: list[Record] = []
    by_block = blocks(studies)
    for study in studies:
        records += _records(study, metric, {other.method for other in by_block[study.block]})
    for name, block in by_block.items() if published else []:
        own = _NO_SCORE | {"study": block[0], "block": name, "shown": True}
        records += [own | record for record in published_scores(block)]
    return pd.DataFrame(records)


def _records(study: StoredStudy, metric: Metric, methods: set[str]) -> Iterator[Record]:
    own = {"study": study, "block": study.block, "arm": study.method, "selection": study.rule.name}
    hidden = ["untuned", "search"] if study.fresh_runs else ["untuned"]
    for target in study.columns:
        for record in study.scores(target, metric):
            # A user may have given some other method the name of this one's ensemble or soup.
            if record.get("arm") in methods:
                record["arm"] += " (combined)"
            shown = record["runs"] not in hidden
            yield _NO_SCORE | own | {"target": target, "shown": shown} | record


def by_seed(rows: pd.DataFrame) -> dict[int, float]:
    """The scores of one cell's runs of one kind."""
    pairs = zip(rows.seed, rows.score, strict=True)
    return {int(seed): score for seed, score in pairs if not math.isnan(seed)}


def require_counts(scores: pd.DataFrame, what: str) -> None:
    """Refuse a table in which there are winners, but none with the counts that its metric needs."""
    winners = scores[scores.shown & scores.trial.notna()]
    if len(winners) and winners.seed.isna().all():
        first = winners.iloc[0]
        raise InputError(f"Cannot show {what} of {first.study.folder}: {first.note}.")


def flattered_cells(studies: Sequence[StoredStudy]) -> list[tuple[str, str, float, float]]:
    """The arm, target, accuracy and balanced accuracy of each winner whose accuracy misleads."""

    def means(metric: Metric) -> pd.Series:
        winners = score_frame(studies, metric).query("shown and passes == 0")
        return winners.groupby(CELL, sort=False).score.agg(fmean).dropna()

    try:
        balanced = means(BALANCED)
    except InputError as damage:  # The accuracies lie in other files, and can still be shown.
        log.warning("Balanced accuracy was not checked. %s", damage)
        return []
    plain = means(ACCURACY) if len(balanced) else balanced
    return [
        (arm, target, plain[block, arm, target], mean)
        for (block, arm, target), mean in balanced.items()
        if is_well_below(mean / 100, plain[block, arm, target] / 100)
    ]


def log_notes(rows: pd.DataFrame) -> None:
    """Log each cell's note, for the formats that have no place for one."""
    for cell in rows[rows.note != ""].drop_duplicates(CELL).itertuples():
        place = f"{cell.block}, {cell.arm}, {cell.study.target_name(cell.target)}"
        log.warning("%s", printable(f"{place}: {cell.note}"))
