"""Which budget a folder's results are shown under.

Raising the seeds makes every trial unfinished again, and raising the trials can change a winner.
So the results that stood before are shown, for all studies alike, until the new budget has given
every result that the old one had.
"""

from raydg.results.details import Details
from raydg.results.files import model_file
from raydg.results.folder import Folder
from raydg.results.manifest import Budget, Manifest, StudyRecord, write_manifest
from raydg.results.reading import TRIAL_COLUMNS, Columns, StudyKey, read_runs, read_trials
from raydg.results.trials import ON_TARGET, Trial, own_winner
from raydg.spec.schema import SearchSpec
from raydg.wording import counted, listed

Trials = dict[StudyKey, list[Trial]]


def read_standing(folder: Folder, runs: Columns) -> tuple[Manifest, Trials]:
    """Like `read_trials`, under the budget whose results stand. Tables and `predict` use this."""
    manifest, trials = read_trials(folder, runs)
    budget = manifest.standing
    if not budget:
        return manifest, trials
    before, trials_before = read_trials(folder, runs, budget)
    details = Details(folder)
    for plan, plan_before in zip(manifest.studies, before.studies, strict=False):
        if plan.target in budget.trials.get(plan.method, {}):
            key = (plan.method, plan.target)
            had = _results(folder, details, before.search, plan_before, trials_before[key])
            due = _results(folder, details, manifest.search, plan, trials[key])
            if any(had.get(result) and not is_there for result, is_there in due.items()):
                return before.model_copy(update={"awaits": manifest.search}), trials_before
    return manifest, trials


def _results(
    folder: Folder, details: Details, search: SearchSpec, plan: StudyRecord, trials: list[Trial]
) -> dict[str, bool]:
    """Each result that the budget is to give the study, and whether the folder has it."""
    best = own_winner(trials)
    decided = _have_ended(trials, len(trials) if plan.closed else plan.trials)
    if not best:  # Once its trials have ended, their failures are the study's result.
        decided |= bool(plan.closed)
        return {"winner": decided, "decision": decided}
    results, members = {"winner": True, "decision": decided}, search.confirm_seeds
    results["scores"] = best.has(ON_TARGET)
    if members:
        results["confirmation"] = len(best.confirmations) == members
    if plan.keeps_model(search):
        results["model"] = folder.exists(model_file(plan.method, plan.target, best.number))
    if all(run.status == "ok" for run in best.confirmations):
        for way in search.combine:
            row = details.combination(plan.method, plan.target, best.number, way, members)
            results[way] = bool(row)
    return results


def _have_ended(trials: list[Trial], due: int) -> bool:
    return sum(trial.state != "open" for trial in trials) >= due


def finished_studies(folder: Folder, manifest: Manifest) -> set[StudyKey]:
    """The studies whose trials have all ended under some budget that the search has had."""
    runs, finished = read_runs(folder, TRIAL_COLUMNS), set()
    for search in [*manifest.earlier, manifest.spec["search"]]:
        under, trials = read_trials(folder, runs, Budget(search=search))
        due = {(plan.method, plan.target): plan.trials for plan in under.studies}
        finished |= {study for study in due if _have_ended(trials[study], due[study])}
    return finished


def with_history(folder: Folder, stored: Manifest, new: Manifest) -> Manifest:
    """The `new` manifest, with the budgets and dropped studies of the search that it resumes."""
    searches = [*stored.earlier, stored.spec["search"]]
    earlier = [
        one for i, one in enumerate(searches) if one not in [*searches[:i], new.spec["search"]]
    ]
    kept = {(plan.method, plan.target) for plan in new.studies}
    dropped = [plan for plan in stored.all_studies if (plan.method, plan.target) not in kept]
    new = new.model_copy(update={"earlier": earlier, "dropped": dropped})
    shown, trials = read_standing(folder, read_runs(folder, TRIAL_COLUMNS))
    standing = _budget_of(shown, trials if shown.search.max_hours or shown.search.across else {})
    return new if standing == _budget_of(new, {}) else new.model_copy(update={"standing": standing})


def retire_standing(folder: Folder, manifest: Manifest) -> None:
    """Forget the old budget once the new one has taken over. Otherwise, moving a model away would
    bring the old results back."""
    if manifest.standing and not read_standing(folder, read_runs(folder, TRIAL_COLUMNS))[0].awaits:
        write_manifest(folder, manifest.model_copy(update={"standing": None}))


def _budget_of(manifest: Manifest, cut_short: Trials) -> Budget:
    budget = Budget(search=manifest.spec["search"])
    for plan in manifest.studies:
        proposed = len(cut_short.get((plan.method, plan.target), []))
        budget.trials.setdefault(plan.method, {})[plan.target] = proposed or plan.trials
    return budget


def awaiting_note(manifest: Manifest) -> str:
    """What a reader must know of results that `read_standing` gave under an earlier budget."""
    if not manifest.awaits:
        return ""
    nouns = {"trials": "trial", "seeds": "seed", "confirm_seeds": "fresh seed"}
    was, now = manifest.search.model_dump(), manifest.awaits.model_dump()
    changed = [key for key in nouns if was[key] != now[key]]
    if not changed:
        return "provisional: as it stood before the search's latest command, which is unfinished"
    before, after = (listed(counted(one[key], nouns[key]) for key in changed) for one in (was, now))
    return f"provisional: with {before}, until the search is finished with {after}"
