"""A search folder's runs and trials, read without its lock, even while it is being written."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from raydg.results.check import check_folder
from raydg.results.folder import Folder
from raydg.results.manifest import Budget, Manifest, read_manifest
from raydg.results.schema import TRIAL_KEY, TRIALS
from raydg.results.segments import read_table
from raydg.results.trials import Run, Trial

TRIAL_COLUMNS = [*TRIAL_KEY, *Run._fields, "params"]
"""The columns of `runs/` that `read_trials` needs."""
StudyKey = tuple[str, str]
"""A method and a target."""
Columns = Mapping[str, list[Any]]


def read_runs(folder: Folder, columns: Sequence[str]) -> dict[str, list[Any]]:
    """Check the folder, and return these columns of its runs."""
    return dict(check_folder(folder, columns).to_pydict())


def read_trials(
    folder: Folder, runs: Columns, budget: Budget | None = None
) -> tuple[Manifest, dict[StudyKey, list[Trial]]]:
    """Each study's trials in the order of their numbers, with the `runs` that `read_runs` gave.

    The trials are those within `budget`, which by default is that of the latest command.
    """
    runs_of = defaultdict(list)
    columns = (runs[name] for name in (*TRIAL_KEY, *Run._fields))
    for method, target, number, *run in zip(*columns, strict=True):
        runs_of[method, target, number].append(Run(*run))
    rows = read_table(folder, "trials", TRIALS, [*TRIAL_KEY, "params", "pruned_after"]).to_pylist()
    proposals = {(row["method"], row["target"], row["trial"]): row for row in rows}
    manifest = read_manifest(folder)
    if budget:
        manifest = manifest.under(budget)

    trials: dict[StudyKey, list[Trial]] = {}
    for plan in manifest.studies:
        search = plan.adapted_search(manifest.search)
        own = trials[plan.method, plan.target] = []
        for number in range(plan.trials):
            key = (plan.method, plan.target, number)
            if key not in proposals:
                break
            # A stored trial may predate a parameter.
            params = plan.first | json.loads(proposals[key]["params"])
            pruned_after = proposals[key]["pruned_after"]
            if pruned_after and pruned_after >= search.seeds:
                pruned_after = None  # Racing stopped it under a budget with more seeds.
            holdouts, images = len(plan.holdouts(search)), plan.judged_on
            own.append(Trial(number, params, search, holdouts, pruned_after, runs_of[key], images))
    return manifest, trials
