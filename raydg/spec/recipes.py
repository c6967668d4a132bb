"""Named protocols. A paper's recipe is frozen: a different protocol gets a different name."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """The values that a recipe gives the sections of a spec."""

    data: dict[str, Any]
    train: dict[str, Any]
    style: dict[str, Any] = field(default_factory=dict)
    resnet_weights: str = "pretrained"
    """The default of `train.weights` for `resnet18` and `resnet50`."""


_SGD = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 5e-4, "epochs": 50}
_NGUYEN_RESNET = _SGD | {
    "backbone": "resnet18",
    "batch_size": 32,
    "lr": 0.001,
    "schedule": "cosine",
    "augment": "standard",
}
_NGUYEN_CONVNET = _SGD | {
    "backbone": "convnet",
    "batch_size": 64,
    "lr": 0.03,
    "schedule": "step",
    "augment": "translate",
}
_DOMAINBED_DATA = {"image_size": 224, "split": "domainbed", "val_fraction": 0.2}
_DOMAINBED = {
    "backbone": "resnet50",
    "optimizer": "adam",
    "lr": 5e-5,
    "weight_decay": 0.0,
    "steps": 5001,
    "batch_size": 32,
    "batching": "per_domain",
    "schedule": "constant",
    "augment": "domainbed",
    "freeze_bn": True,
    "eval_every": 300,
}
SUITED_TO_THE_DATA = dict.fromkeys(["head_init", "keep_probe", "balance_classes"])
"""The keys of `train` that the general recipes leave at `auto`."""

RECIPES = {
    "fast-pacs": Recipe({"image_size": 224}, _NGUYEN_RESNET, resnet_weights="tv_in1k"),
    "fast-office-home": Recipe({"image_size": 224}, _NGUYEN_RESNET, resnet_weights="tv_in1k"),
    "fast-digits": Recipe({"image_size": 32, "val_fraction": 0.2}, _NGUYEN_CONVNET, {"size": 224}),
    "fast-released": Recipe(
        {"image_size": 224},
        _NGUYEN_RESNET
        | {"schedule": "cosine_by_epoch", "view_passes": "separate", "precision": "float32"},
        resnet_weights="tv_in1k",
    ),
    "domainbed": Recipe(_DOMAINBED_DATA, _DOMAINBED, resnet_weights="tv_in1k"),
    "ccm-released": Recipe(
        _DOMAINBED_DATA, _DOMAINBED | {"precision": "float32"}, resnet_weights="tv_in1k"
    ),
    "general": Recipe(
        {"image_size": 224},
        _NGUYEN_RESNET | SUITED_TO_THE_DATA | {"optimizer": "adamw", "lr": 1e-4, "epochs": 30},
    ),
    "general-convnet": Recipe(
        {"image_size": 32}, _NGUYEN_CONVNET | SUITED_TO_THE_DATA | {"schedule": "cosine"}
    ),
    "general-frozen": Recipe(
        {"image_size": 224},
        {
            "backbone": "hf://facebook/dinov2-small",
            "frozen": True,
            "optimizer": "adamw",
            "lr": 0.001,
            "weight_decay": 0.01,
            "steps": 300,
            "batch_size": 32,
            "schedule": "cosine",
            "augment": "none",
            **SUITED_TO_THE_DATA,
        },
        {"encoder": "resnet18", "steps": 500},
    ),
}
