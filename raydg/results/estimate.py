"""How a configuration scored on each source while that was held out, as a guide to a new site."""

from collections import defaultdict
from statistics import fmean
from typing import TypedDict

from raydg.results.folder import Folder
from raydg.results.reading import read_runs
from raydg.results.schema import TRIAL_KEY
from raydg.results.trials import Trial


class Estimate(TypedDict):
    """Fractions. Each is a mean over the seeds, and every source counts equally."""

    accuracy: float
    balanced_accuracy: float
    per_domain: dict[str, float]
    per_domain_balanced: dict[str, float]


def estimate_of(folder: Folder, method: str, target: str, trial: Trial) -> Estimate | None:
    """The estimate of a complete trial, or None if it left no source out."""
    runs = read_runs(folder, [*TRIAL_KEY, "seed", "holdout", "holdout_acc", "holdout_balanced"])
    by_source = defaultdict(list)
    for *key, seed, holdout, accuracy, balanced in zip(*runs.values(), strict=True):
        if holdout and key == [method, target, trial.number] and seed < trial.search.seeds:
            by_source[holdout].append((accuracy, balanced))
    if not by_source:
        return None
    plain, by_class = (
        {source: fmean(run[i] for run in by_source[source]) for source in sorted(by_source)}
        for i in range(2)
    )
    return Estimate(
        accuracy=fmean(plain.values()),
        balanced_accuracy=fmean(by_class.values()),
        per_domain=plain,
        per_domain_balanced=by_class,
    )
