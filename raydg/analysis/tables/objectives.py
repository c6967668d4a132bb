"""How well each objective picks for the target: rank correlation, and regret.

Racing leaves a study with two imperfect pools of trials, so both are measured. Complete trials
have all their seeds, but are only those that the search's own objective liked. All trials together
are free of that filter, but are on an equal footing only on the few seeds that they share.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from raydg.analysis.grouping import split
from raydg.analysis.measures import ACCURACY, ORACLE, RULES, Metric, Rule, metric_named
from raydg.analysis.sources.loading import Results, load_studies
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import (
    ALL_OTHERS,
    Record,
    StoredStudy,
    marked_frame,
    require_rule,
)
from raydg.analysis.statistics import paired
from raydg.analysis.tables.caption import DEMO, sampled
from raydg.analysis.tables.table import Column, Table, number
from raydg.errors import InputError
from raydg.results.trials import Trial, best_trial
from raydg.wording import counted, span

_POOLS = {"complete": "Complete trials", "all": "All trials, shared seeds"}
_HEADINGS = ["Studies", "Rank corr.", "Target (%)", "Regret", "Gain"]
_LABELS = {name: rule.title for name, rule in RULES.items()}
_LABELS |= {"first": "none: trial 0", "random": "none: a random trial"}


def objective_quality(results: Results, metric: str = "accuracy") -> pd.DataFrame:
    """One row per study, pool of trials and objective, with accuracies in per cent.

    `spearman` is positive where a better score goes with a better target accuracy. `regret` is
    the oracle's accuracy minus that of the objective's pick. The objectives `first` (trial 0) and
    `random` (the mean of the trials) show what choosing nothing gives, and `gain` is the pick's
    accuracy minus trial 0's. `metric` is what counts as accuracy on the target.
    """
    studies = load_studies(results)
    frame = quality_frame(studies, metric_named(metric))
    if frame.empty:
        require_rule(studies, ORACLE, "measure the objectives")
        raise InputError("No study of a raydg search has two finished trials to choose between.")
    return frame


def quality_frame(studies: Sequence[StoredStudy], metric: Metric = ACCURACY) -> pd.DataFrame:
    records: list[Record] = []
    for study in searches(studies):
        records += _records(study, "complete", study.having("complete"), metric)
        records += _records(study, "all", study.scored_trials, metric)
    return marked_frame(records)


def _records(
    study: SearchStudy, pool: str, trials: Sequence[Trial], metric: Metric
) -> Iterator[Record]:
    by_rule = {
        rule: {trial.number: trial.by_seed(rule.score) for trial in trials}
        for rule in RULES.values()
        if not study.lacks(rule)
    }
    # A trial that racing stopped never gets the runs that `search.lodo: true` adds afterwards.
    rules = [rule for rule, by_trial in by_rule.items() if all(by_trial.values())]
    if len(trials) < 2 or ORACLE not in rules:
        return
    seeds = paired.shared_seeds([by_seed for rule in rules for by_seed in by_rule[rule].values()])

    def signed_means(rule: Rule) -> dict[int, float]:
        return {
            number: rule.score.sign * fmean(by_seed[seed] for seed in seeds)
            for number, by_seed in by_rule[rule].items()
        }

    def mean_on_targets(trial: Trial) -> float:
        by_seed = paired.seed_averages([study.on_target(trial, t, metric) for t in study.scored])
        return fmean(by_seed[seed] for seed in seeds)

    accuracy = {trial.number: mean_on_targets(trial) for trial in trials}
    picks: dict[str, tuple[int | None, float]] = {}
    for rule in (rule for rule in rules if rule != ORACLE):
        scores = signed_means(rule)
        picks[rule.name] = best_trial(scores), paired.spearman(scores.values(), accuracy.values())
    picks |= {"first": (0, math.nan)} if 0 in accuracy else {}
    for objective, (trial, spearman) in (picks | {"random": (None, math.nan)}).items():
        picked = fmean(accuracy.values()) if trial is None else accuracy[trial]
        yield {
            "dataset": study.dataset,
            "method": study.method,
            "target": study.target,
            "pool": pool,
            "trials": len(trials),
            "seeds": len(seeds),
            "objective": objective,
            "spearman": spearman,
            "trial": trial,
            "test_acc": picked,
            "oracle_acc": max(accuracy.values()),
            "regret": max(0.0, max(accuracy.values()) - picked),
            "raced": bool(study.having("pruned")),
            "demo": study.demo,
            "max_per_class": study.protocol["data.max_per_class"],
            "gain": picked - accuracy.get(0, math.nan),
            "metric": metric.name,
        } | study.marks()


def quality_tables(frame: pd.DataFrame) -> list[Table]:
    """Per data set and choice of sources, the means over its studies and over each method's."""
    if frame.empty:
        return []
    found = split(frame.assign(sources=frame.get("sources", ALL_OTHERS)), ["dataset", "sources"])
    return [
        _table(dataset if sources == ALL_OTHERS else f"{dataset} from {sources}", block)
        for (dataset, sources), block in found.items()
    ]


def _table(name: str, block: pd.DataFrame) -> Table:
    raced, methods = block.raced.any(), split(block, "method")
    pools = [pool for pool in _POOLS if (block.pool == pool).any() and (raced or pool != "all")]
    sections = []
    for method, rows in [("all methods", block)] * (len(methods) > 1) + list(methods.items()):
        section: list[list[str]] = []
        for objective in (name for name in _LABELS if (rows.objective == name).any()):
            own = rows[rows.objective == objective]
            means = [mean for pool in pools for mean in _means(own[own.pool == pool])]
            section.append(["" if section else method, _LABELS[objective], *means])
        sections.append(section)
    columns = [Column(h, _POOLS[pool] if raced else "") for pool in pools for h in _HEADINGS]
    title = f"How well each objective picks on {name} (against the oracle)"
    return Table(title, ["Method", "Objective", *columns], sections, _caption(block, pools))


def _means(rows: pd.DataFrame) -> list[str]:
    spearman, ranked = number(rows.spearman.mean(), "+.2f"), rows.spearman.count()
    spearman += f" ({ranked})" if 0 < ranked < len(rows) else ""
    accuracy, regret = number(rows.test_acc.mean()), number(rows.regret.mean(), ".2f")
    # The methods on one target share its images and its shift, so a target counts once.
    gains = rows.groupby("target").gain.mean().dropna()
    reach = paired.spread(gains, "ci")
    gain = number(gains.mean(), "+.2f") + (f" ± {reach:.2f}" if reach > 0 else "")
    return [str(len(rows)), spearman, accuracy, regret, gain]


def _caption(block: pd.DataFrame, pools: Sequence[str]) -> list[str]:
    sentences = [
        "Means over studies.",
        "The rank correlation is Spearman's, between a trial's mean score and its mean target "
        "accuracy, signed so that positive is good. It takes three trials that differ; where some "
        "studies lack those, brackets count the rest.",
        "Regret is the points lost against the oracle, which picks on the target itself; the "
        "oracle also picks lucky noise, so no objective can expect zero.",
        "Gain is the points won over trial 0, as a mean over the targets; ± is its 95% interval.",
        *filter(None, [metric_named(block.metric.iloc[0]).meaning]),
    ]
    for pool in pools:
        rows = block[block.pool == pool]
        sizes = f"{span(rows.trials, 'trial')} on {span(rows.seeds, 'seed')}"
        sentences.append(f"{_POOLS[pool]}: {sizes}.")
    raced = len(block[block.raced].groupby(["method", "target"]))
    if raced:
        sentences.append(
            f"Racing stopped trials in {counted(raced, 'study')}, so the complete trials are those "
            "that the search's own objective liked; all trials are free of that, but noisier."
        )
    sentences.append("Every objective picks among trials proposed for the search's own.")
    caps = block[["dataset", "max_per_class"]].dropna().drop_duplicates()
    sentences += [sampled(dataset, int(cap)) for dataset, cap in caps.to_numpy()]
    return [*sentences, DEMO] if block.demo.any() else sentences
