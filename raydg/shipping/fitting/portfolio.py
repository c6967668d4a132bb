"""The spec that `fit` runs, as pure functions of the data's size, the machine and the time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from raydg.training.frozen.screening import SAMPLE

Values = dict[str, Any]

SMALL, LARGE = "hf://facebook/dinov2-small", "hf://facebook/dinov2-base"
SIZES = (112, 224)
FIRST_CHOICES: list[Values] = [
    {"backbone": SMALL, "frozen": True, "image_size": SIZES[0]},
    {"backbone": "resnet50", "frozen": True, "image_size": SIZES[0]},
    {"backbone": "convnet", "image_size": 32, "epochs": 10},
]
"""The portfolio starts with the first of these that can be had. The last needs no download."""
_LARGE_COST = 3.8  # DINOv2-B has this many times the arithmetic of DINOv2-S.
_VALIDATION_IMAGES = 200
_EPOCHS = 10

_LR = {"low": 1e-4, "high": 1e-2, "log": True}
PROBE: Values = {
    "name": "erm",
    "label": "probe",
    "train": {"frozen": True, "neck": 0, "head_init": "probe", "steps": 0},
    "space": {},
}
_TUNED: list[Values] = [
    {"name": "erm", "space": {"lr": _LR, "weight_decay": {"low": 1e-3, "high": 10.0, "log": True}}},
    # Every set is a part of the default one, so that no later trial costs a pass.
    {
        "name": "multiview",
        "space": {
            "lr": _LR,
            "beta": {"low": 0.0, "high": 0.9},
            "kinds": ["camera+zoom+levels", "camera", "zoom", "levels"],
        },
    },
]
LABELS = [method.get("label", method["name"]) for method in [PROBE, *_TUNED]]


class Means(NamedTuple):
    """What `fit` has to work with."""

    images: int
    domains: int
    seconds: float
    seconds_per_image: float
    """A pass of the first backbone, on the whole machine."""
    has_gpu: bool


def skeleton(root: str, images: int, domains: int) -> Values:
    """All of the spec that does not depend on the machine."""
    # The model is trained on the validation images in the end, so a large share costs it nothing.
    share = min(max(round(_VALIDATION_IMAGES / images, 2), 0.1), 0.3)
    search = {"across": True, "cautious": True, "refit": True, "trials": 100}
    # With many domains, their folds repeat a trial often enough.
    search["seeds"] = min(max(12 // domains, 1), 3)
    # Source validation favours weak views, so where it can, a trial is judged on unseen sources.
    judged = {"objective": "lodo_balanced", "lodo": True} if domains > 1 else {}
    return {
        "data": {"root": root, "val_fraction": share},
        "targets": "none",
        "methods": [PROBE, *_TUNED],
        # The next site's shares of the classes are unknown, so each class counts equally.
        "train": {"balance_classes": True, "checkpoint": "last"},
        "search": search | {"objective": "val_balanced"} | judged,
    }


def affordable_images(means: Means) -> int:
    """The most images on which the first backbone's pass leaves two thirds of the time."""
    return max(SAMPLE, int(means.seconds / 3 / means.seconds_per_image))


def further_backbones(first: Values, means: Means, sizes: Sequence[int] = SIZES) -> list[Values]:
    """The larger sizes and models whose pass takes half of the time, and all screens a quarter."""
    if not first.get("frozen"):
        return []
    costs = {first["backbone"]: 1.0} | ({LARGE: _LARGE_COST} if first["backbone"] == SMALL else {})
    by_cost = sorted(
        (cost * (size / sizes[0]) ** 2, name, size)
        for name, cost in costs.items()
        for size in sizes
    )
    chosen, screened = [], 1.0
    for cost, name, size in by_cost[1:]:
        screened += cost
        # Every backbone is screened, though only the best make a full pass. The first one at a
        # larger size usually is the best, and its screen then counts towards that pass.
        screens = 0 if name == first["backbone"] else 4 * screened * min(means.images, SAMPLE)
        passes = max(2 * cost * means.images, screens)
        if passes * means.seconds_per_image <= means.seconds:
            chosen.append(first | {"backbone": name, "image_size": size})
    return chosen


def fine_tuning(
    first: Values, means: Means, seeds: int, sizes: Sequence[int] = SIZES
) -> list[Values]:
    """ERM on the first backbone unfrozen, at the largest size that takes half of the time."""
    if not first.get("frozen"):
        return []
    # A step costs three passes. On a CPU it is in float32, which may be half as fast as features.
    per_image = means.seconds_per_image * (3 if means.has_gpu else 6)
    # Together, the folds of a seed see each image once for every other domain.
    trained = means.images * _EPOCHS * (seeds * means.domains + 1)
    largest = sizes[0] * math.sqrt(means.seconds / 2 / (trained * per_image))
    train = {"backbone": first["backbone"], "epochs": _EPOCHS, "average": True}
    train["lr"] = 1e-5 if first["backbone"] == SMALL else 1e-4
    return [
        {
            "name": "erm",
            "label": f"fine-tuned-{size}",
            "image_size": size,
            "train": train,
            "space": {},
        }
        for size in sizes
        if size <= largest
    ][-1:]
