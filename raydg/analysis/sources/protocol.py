"""The settings by which tables tell whether two studies can share a row or be compared."""

from typing import Any

from raydg.analysis.sources.study import Record
from raydg.results.manifest import Manifest, StudyRecord
from raydg.spec.data import DataSpec
from raydg.spec.methods import TRAIN_PARAMS


def protocol_and_variant(manifest: Manifest, plan: StudyRecord) -> tuple[Record, Record]:
    """A study's `protocol` and `variant`, which `StoredStudy` describes."""
    train: dict[str, Any] = plan.train.model_dump()
    # A key of `train` that a space names takes its values from the space.
    for key in set(plan.train_keys) - set(TRAIN_PARAMS):
        train[key] = f"searched ({plan.space[key]})" if key in plan.space else plan.first[key]
    if "epochs" in plan.train_keys:
        train["steps"] = None
    # Each target's sources decide this for themselves, and captions name the arms that have it.
    del train["balance_classes"]
    # Weights are told apart by their content, and not by where they were kept.
    train["weights"] = plan.fingerprints.weights
    if plan.train.backbone.startswith("/"):
        train["backbone"] = "a model's folder"
    variant = {
        "algorithm": (plan.algorithm, plan.fingerprints.code),
        "objective": manifest.search.objective,
        "style": plan.style,
        "bank": plan.bank,
        "fixed": {key: value for key, value in plan.first.items() if key not in plan.space},
        # Methods set these for themselves, so arms may differ in them and still be comparable.
        "train": [train.pop(key) for key in ("freeze_bn", "average", *TRAIN_PARAMS)],
    }
    # A key that the folder predates had its default, which other folders may share or differ from.
    data = DataSpec(root=".").model_dump() | manifest.spec["data"]
    data["image_size"] = plan.image_size or data["image_size"]
    protocol = {"tool": "raydg", "recipe": plan.recipe or manifest.spec["recipe"]}
    protocol["images"] = manifest.data.fingerprint
    protocol |= {f"data.{key}": data[key] for key in data if key not in ("root", "name")}
    return protocol | {f"train.{key}": value for key, value in train.items()}, variant
