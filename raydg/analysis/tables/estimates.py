"""For a search with no target: how its winners scored on each source while that was held out."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from raydg.analysis.measures import ACCURACY, BALANCED, Metric
from raydg.analysis.sources.best import with_best
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import Record, StoredStudy, blocks
from raydg.analysis.tables import caption
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.wording import span


def estimate_columns(study: StoredStudy, metric: Metric) -> Record:
    """What CSV and JSON gain, in per cent."""
    scores = _by_source(study, metric)
    if not scores:
        return {}
    summary = {"estimate": fmean(scores.values()), "estimate_worst": min(scores.values())}
    return summary | {f"held_out_{source}": score for source, score in scores.items()}


def estimate_tables(studies: Sequence[StoredStudy], metric: Metric) -> Iterator[Table]:
    metric = BALANCED if metric == BALANCED else ACCURACY
    known = (
        study for study in with_best(studies) if not study.scored and _by_source(study, metric)
    )
    for block in blocks(known).values():
        yield _table(searches(block), metric)


def _by_source(study: StoredStudy, metric: Metric) -> dict[str, float]:
    if not (estimate := study.estimate):
        return {}
    scores = {ACCURACY: estimate.per_domain, BALANCED: estimate.per_domain_balanced}
    return {source: 100 * score for source, score in scores.get(metric, {}).items()}


def _table(arms: Sequence[SearchStudy], metric: Metric) -> Table:
    sources = list(_by_source(arms[0], metric))
    adds_balanced = metric == ACCURACY and all(_by_source(arm, BALANCED) for arm in arms)

    def row(arm: SearchStudy) -> list[Cell]:
        scores = [*estimate_columns(arm, metric).values()]
        scores += [fmean(_by_source(arm, BALANCED).values())] if adds_balanced else []
        return [Cell(arm.method, note=arm.note), *(Cell(number(score)) for score in scores)]

    headings = ["Mean", "Worst", *sources, *["Mean, balanced"] * adds_balanced]
    sections = [[row(arm) for arm in arms if arm.is_best == best] for best in (True, False)]
    title = f"Estimate for a new site: {metric.title} (%) on held-out sources of {arms[0].dataset}"
    seeds = span((arm.search.seeds for arm in arms), "seed")
    has_chosen = any(arm.rule.score.phase == "lodo" for arm in arms)
    sentences = [
        f"For each source, a winner's configuration was trained on the others, with {seeds}.",
        *(f"The row {arm.method} is {arm.won_by}." for arm in arms if arm.won_by),
        "These scores also chose the winners." if has_chosen else "",
        "A new site can be far from their mean, so look at their spread.",
    ]
    if any(arm.plan.train.centre == "domain" for arm in arms):
        sentences.append("With train.centre: domain, they hold for a model that has been adapted.")
    columns: list[Column | str] = ["Method", *map(Column, headings)]
    return Table(caption.titled(title, arms), columns, [*filter(None, sections)], sentences)
