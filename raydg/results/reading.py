"""A search folder's trials, read without its lock, even while it is being written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from raydg.results.check import check_folder
from raydg.results.folder import Folder
from raydg.results.manifest import Budget, Manifest, read_manifest
from raydg.results.proposals import Columns, Proposal, caught_up, read_proposals
from raydg.results.schema import TRIAL_KEY
from raydg.results.trials import Run, Trial

TRIAL_COLUMNS = [*TRIAL_KEY, *Run._fields, "params"]
"""The columns of `runs/` that `read_trials` needs."""
StudyKey = tuple[str, str]
"""A method and a target."""


def read_runs(folder: Folder, columns: Sequence[str]) -> dict[str, list[Any]]:
    """By column, from a folder that has passed its check."""
    return dict(check_folder(folder, columns).runs.to_pydict())


def read_trials(
    folder: Folder, runs: Columns, budget: Budget | None = None
) -> tuple[Manifest, dict[StudyKey, list[Trial]]]:
    """`runs` come from `read_runs`. A study's trials are numbered from 0, with none left out.

    They are those of the present budget, or of `budget`.
    """
    by_trial, judged = defaultdict(list), (runs[name] for name in (*TRIAL_KEY, *Run._fields))
    for method, target, number, *run in zip(*judged, strict=True):
        by_trial[method, target, number].append(Run(*run))
    proposals = read_proposals(folder, runs)
    manifest = caught_up(read_manifest(folder), proposals, runs)
    manifest = manifest.under(budget) if budget else manifest
    counts = {(method, target): number + 1 for method, target, number in sorted(proposals)}
    trials: dict[StudyKey, list[Trial]] = {}
    for plan in manifest.studies:
        search = plan.judged_by(manifest.search)
        study, holdouts = (plan.method, plan.target), len(plan.holdouts(search))
        trials[study] = []
        for number in range(min(counts.get(study, 0), plan.trials)):
            # One that left no trace in a copy is open, and a resumed search proposes it anew.
            proposal = proposals.get(key := (*study, number)) or Proposal({})
            params = plan.first | proposal.params  # It may predate a parameter.
            trial = Trial(number, params, search, holdouts, proposal.pruned_after, by_trial[key])
            # A copy may hold racing's verdict and lack the runs that it was based on. Nor does
            # a verdict count that took all of this budget's seeds, or more.
            if trial.pruned_after and trial.pruned_after > min(len(trial.scores), search.seeds - 1):
                trial = replace(trial, pruned_after=None)
            trials[study].append(trial)
    return manifest, trials
