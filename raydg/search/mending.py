"""Carrying on from a copy whose files differ in age, so that each trial keeps one meaning."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import safetensors

from raydg.errors import InputError
from raydg.results.check import Checked
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, Manifest, StudyRecord
from raydg.results.proposals import Proposal, TrialKey
from raydg.results.schema import RUNS
from raydg.results.segments import read_table
from raydg.results.strays import MODEL_NAME
from raydg.results.writer import SearchWriter
from raydg.search.proposals import Proposer
from raydg.search.study import read_studies
from raydg.spec.run import RunConfig, Slot, configure_run
from raydg.spec.schema import Spec
from raydg.spec.space import Params, nearest

log = logging.getLogger(__name__)

_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(["algorithm", "targets", "sources", "train", "style", "bank"], True),
    "fingerprints": {"weights", "code"},
}


def check_adoptable(folder: Folder, stored: Checked, spec: Spec, new: Manifest) -> None:
    """A study that an old `search.json` lacks may have rows. Only they tell its settings."""
    plans = {(plan.method, plan.target): plan for plan in new.studies}
    for plan in stored.manifest.all_studies:
        plans.pop((plan.method, plan.target), None)
    trials = [(key[:2], one) for key, one in stored.proposals.items() if key[:2] in plans]
    if not trials:
        return
    unlike = [study for study, one in trials if not _is_in_space(one.params, plans[study])]
    rows = read_table(folder, "runs", RUNS, ["method", "target", "config"]).to_pylist()
    for study, text in {(row["method"], row["target"]): row["config"] for row in rows}.items():
        if study in plans and study not in unlike:
            run = RunConfig.model_validate_json(text)
            if not _is_run_of(run, spec, plans[study]):
                unlike.append(study)
    if unlike:
        raise InputError(
            f"{folder}/{MANIFEST} is older than the rows of {' on '.join(unlike[0])}, which have "
            "other settings than this spec gives. Copy it again from the original folder, or use "
            "the spec that made them."
        )


def mend(writer: SearchWriter, proposals: Mapping[TrialKey, Proposal]) -> None:
    """Store the trials as they were read. `proposals` are those that the check found."""
    _clear_models(writer.folder, proposals)
    for study in read_studies(writer.folder):
        for trial in study.trials:
            key = (study.plan.method, study.plan.target, trial.number)
            if trial.number and key not in proposals:
                trial = replace(trial, params=Proposer(study).propose())
                study.trials[trial.number] = trial
            row = dict(zip(("method", "target", "trial"), key, strict=True))
            if not (stored := writer.trials.get(row)):
                writer.trials.put(row | {"params": json.dumps(trial.params)})
            elif not trial.pruned_after and stored["pruned_after"] in range(1, study.search.seeds):
                writer.trials.put(stored | {"pruned_after": None})


def _clear_models(folder: Folder, proposals: Mapping[TrialKey, Proposal]) -> None:
    """A search trains no model whose file exists, so these files must go first."""
    for name in filter(
        None, map(MODEL_NAME.fullmatch, folder.files("models") + folder.files("features"))
    ):
        path = name[0]
        if (unquote(name["method"]), unquote(name["target"]), int(name["trial"])) not in proposals:
            # Its number may now go to other parameters.
            folder.rename(path, aside := path.replace("/trial-", "/set-aside-trial-"))
            log.warning("%s/%s is of a trial that the folder lacks: now %s.", folder, path, aside)
        elif folder.local:
            try:
                safetensors.safe_open(folder.local / path, "numpy")
            except safetensors.SafetensorError:
                folder.delete(path)
                log.warning("%s/%s was damaged. It is made again if it is needed.", folder, path)


def _is_in_space(params: Params, plan: StudyRecord) -> bool:
    return params.keys() == plan.first.keys() and all(
        value == (nearest(plan.space[name], value) if name in plan.space else plan.first[name])
        for name, value in params.items()
    )


def _is_run_of(run: RunConfig, spec: Spec, plan: StudyRecord) -> bool:
    slot = Slot(run.trial, run.seed, run.phase, run.holdout)
    planned = configure_run(spec, plan, slot, run.params, plan.fingerprints, run.threads)
    return planned.model_dump(include=_SETTINGS) == run.model_dump(include=_SETTINGS)
