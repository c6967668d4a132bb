"""A search folder's trials, as the studies that tables are made from."""

from collections.abc import Mapping
from typing import Any

from raydg.analysis.selection.rules import rule_of
from raydg.analysis.selection.search_study import SearchStudy
from raydg.results.audit import Audit
from raydg.results.details import Details
from raydg.results.folder import Folder
from raydg.results.manifest import Manifest, StudyRecord
from raydg.results.reading import StudyKey
from raydg.results.trials import Trial
from raydg.spec.methods import TRAIN_PARAMS


def search_studies(
    folder: Folder, manifest: Manifest, trials: Mapping[StudyKey, list[Trial]]
) -> list[SearchStudy]:
    details, audit = Details(folder), Audit(manifest)
    return [
        _study(folder, manifest, plan, trials[plan.method, plan.target], details, audit)
        for plan in manifest.studies
    ]


def _study(
    folder: Folder,
    manifest: Manifest,
    plan: StudyRecord,
    trials: list[Trial],
    details: Details,
    audit: Audit,
) -> SearchStudy:
    given, search = manifest.spec["data"], plan.judged_by(manifest.search)
    data = {f"data.{key}": given[key] for key in given if key not in ("root", "name")}
    train = {f"train.{key}": value for key, value in _train_that_ran(plan).items()}
    # Methods set these for themselves, so rows may differ in them and still be comparable.
    own = {key: train.pop(f"train.{key}") for key in ("freeze_bn", "average", *TRAIN_PARAMS)}
    # Each target's sources settle this for themselves, and captions name the rows that have it.
    del train["train.balance_classes"]
    # Weights are told apart by content, not by where they were kept.
    train["train.weights"] = plan.fingerprints.weights
    if plan.train.backbone.startswith("/"):
        train["train.backbone"] = "a model's folder"
    return SearchStudy(
        folder=folder,
        dataset=manifest.data.name,
        method=plan.method,
        algorithm=plan.algorithm,
        target=plan.target,
        domains=list(manifest.data.domains),
        protocol={
            "tool": "raydg",
            "recipe": manifest.spec["recipe"],
            "images": manifest.data.fingerprint,
        }
        | data
        | train,
        variant={
            "algorithm": (plan.algorithm, plan.fingerprints.code),
            "objective": manifest.search.objective,
            "style": plan.style,
            "bank": plan.bank,
            "fixed": {key: plan.first[key] for key in plan.first if key not in plan.space},
            **own,
        },
        own_rule=rule_of(search.objective),
        budget=plan.trials,
        demo=manifest.data.demo,
        manifest=manifest,
        plan=plan,
        search=search,
        trials={trial.number: trial for trial in trials},
        details=details,
        audit=audit,
    )


def _train_that_ran(plan: StudyRecord) -> dict[str, Any]:
    """A key that a space names takes its values from there."""
    named = {
        key: f"searched ({plan.space[key]})" if key in plan.space else plan.first[key]
        for key in plan.train_keys
        if key not in TRAIN_PARAMS
    }
    return plan.train.model_dump() | named | ({"steps": None} if "epochs" in named else {})
