"""The one tidy frame that lies between every kind of input and every table."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, TypeAlias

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
CellScores: TypeAlias = Any
"""A named tuple from `cell_scores`."""
_UNKNOWN = dict.fromkeys(["trial", "seed", "score", "per_image", "images"], math.nan)
_NO_SCORE = _UNKNOWN | {"counts": None, "passes": 0, "name": None}


def score_frame(
    studies: Sequence[StoredStudy], metric: Metric = ACCURACY, published: bool = False
) -> pd.DataFrame:
    """One row per score of a run on a target. Tables read it through `cell_scores`.

    block      The data set and the sources. Only the arms of one block are compared.
    arm        The row of a table: a method, its ensemble or soup, `best`, or a paper's row.
    target     A domain, or `OVERALL`.
    runs       `search` or `fresh` for the winner on those seeds, `untuned` for trial 0, or
               `ensemble`, `soup` or `published`. Each has all of its seeds, or else no score.
    shown      Whether these runs are the ones that the cell shows.
    trial      The trial that the run belongs to.
    seed       The run's seed. It is null in a paper's row, and where there is no score.
    name       The run's name, under which its predictions are stored. An old run has none.
    metric     What `score` measures.
    images     The variance that the sample of images gives a cell, once a table has asked for it.
    score      The metric in per cent. Where it is null, `note` says why.
    note       What a reader must know of these runs.
    counts     The run's confusion counts on the target, if the metric needs them.
    passes     For an ensemble or soup, the networks that one prediction runs. Otherwise 0.
    per_image  The backbone's passes for one image, views included. It is null where unknown.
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
    own["metric"] = metric
    hidden = ["untuned", "search"] if study.fresh_runs else ["untuned"]
    for target in study.columns:
        for record in study.scores(target, metric):
            # A user may have given some other method the name of this one's ensemble or soup.
            if record.get("arm") in methods:
                record["arm"] += " (combined)"
            shown = record["runs"] not in hidden
            yield _NO_SCORE | own | {"target": target, "shown": shown} | record


def cell_scores(
    studies: Sequence[StoredStudy], metric: Metric = ACCURACY, published: bool = False
) -> list[CellScores]:
    """`score_frame` with one named tuple for each cell and kind of runs.

    `score` is now the runs' mean, `seeds` and `names` map each seed to its score and its run, and
    `counts` is a list.
    `trial` is the latest trial, since each seed of a DomainBed sweep has a winner of its own.
    """
    groups = score_frame(studies, metric, published).groupby([*CELL, "runs"], sort=False)
    seeds, scores, counts, names = (
        groups[c].agg(list) for c in ("seed", "score", "counts", "name")
    )
    cells = groups.head(1).assign(
        trial=groups.trial.max().to_numpy(),
        score=list(map(fmean, scores)),
        seeds=list(map(_by_seed, seeds, scores)),
        names=list(map(_by_seed, seeds, names)),
        counts=[list(filter(None, runs)) for runs in counts],
    )
    return list(cells.itertuples(index=False))


def _by_seed(seeds: list[float], values: list[Any]) -> dict[int, Any]:
    pairs = zip(seeds, values, strict=True)
    return {int(seed): value for seed, value in pairs if not math.isnan(seed)}


def shown_cells(
    studies: Sequence[StoredStudy], metric: Metric = ACCURACY, published: bool = False
) -> list[CellScores]:
    """For each cell, the runs that a table shows."""
    return [cell for cell in cell_scores(studies, metric, published) if cell.shown]


def require_counts(cells: Iterable[CellScores], what: str) -> None:
    """Refuse a table in which there are winners, but none with the counts that its metric needs."""
    winners = [cell for cell in cells if cell.shown and not math.isnan(cell.trial)]
    if winners and not any(cell.seeds for cell in winners):
        raise InputError(f"Cannot show {what} of {winners[0].study.folder}: {winners[0].note}.")


def why_dropped(row: Iterable[CellScores]) -> str:
    """The note of a row's cells that the search dropped, unless others lack a score too."""
    missing = [cell for cell in row if not cell.seeds]
    return missing[0].note if missing and all(cell.study.dropped for cell in missing) else ""


def flattered_cells(studies: Sequence[StoredStudy]) -> list[tuple[str, str, float, float]]:
    """The arm, target, accuracy and balanced accuracy of each winner whose accuracy misleads."""
    try:
        balanced = shown_cells(studies, BALANCED)
    except InputError as damage:  # The accuracies lie in other files, and can still be shown.
        log.warning("Balanced accuracy was not checked. %s", damage)
        return []
    if not any(cell.seeds for cell in balanced):
        return []
    return [
        (plain.arm, plain.target, plain.score, by_class.score)
        for plain, by_class in zip(shown_cells(studies), balanced, strict=True)
        if not plain.passes and is_well_below(by_class.score / 100, plain.score / 100)
    ]


def log_notes(cells: Iterable[CellScores]) -> None:
    """Log each cell's note, for the formats that have no place for one."""
    for cell in cells:
        if cell.note:
            place = f"{cell.block}, {cell.arm}, {cell.study.target_name(cell.target)}"
            log.warning("%s", printable(f"{place}: {cell.note}"))
