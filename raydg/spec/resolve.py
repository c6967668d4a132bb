"""Fill a spec in from its recipe, and lay a method's own settings over it."""

from collections.abc import Sequence
from typing import Any

from raydg.spec.document import KeyPath, SpecError, blaming
from raydg.spec.methods import BUILT_IN, PUBLISHED_ONLY
from raydg.spec.names import match_name, name_key, spelling_key
from raydg.spec.recipes import RECIPES, SUITED_TO_THE_DATA, Recipe
from raydg.spec.schema import MethodSpec, Settings, Spec, StyleSpec, TrainSpec


def resolve(spec: Spec) -> Spec:
    """Choose the recipe, fill in its values, and give each method its standard name and a label."""
    general = "general-convnet" if spec.train.backbone.lower() == "convnet" else "general"
    general = "general-frozen" if spec.train.frozen else general
    with blaming("recipe"):
        name = match_name(spec.recipe or general, list(RECIPES), "recipe")
    recipe = RECIPES[name]
    methods = [_named(method, ("methods", i)) for i, method in enumerate(spec.methods)]
    labels = [name_key(str(method.label)) for method in methods]
    for i, label in enumerate(labels):
        if label in labels[:i]:
            problem = f"{methods[i].label!r} is listed twice. Give one of them its own `label`."
            raise SpecError(("methods", i), problem)
    return spec.model_copy(
        update={
            "recipe": name,
            "data": spec.data.model_copy(update=recipe.data | spec.data.explicit_values()),
            "train": layered_train(recipe, [spec]),
            "style": layered_style(recipe, [spec]),
            "methods": methods,
        }
    )


def _named(method: MethodSpec, key: KeyPath) -> MethodSpec:
    if not method.file and name_key(method.name) in map(name_key, PUBLISHED_ONLY):
        raise SpecError(
            key,
            f"raydg does not implement {method.name}, since no code of its authors was found to "
            "check it against. `raydg table --published` shows its published row. To run a "
            "version of your own, list its file.",
        )
    with blaming(*key):
        name = method.name if method.file else match_name(method.name, list(BUILT_IN), "method")
    spellings: dict[str, str] = {}
    for target in method.per_target:
        first = spellings.setdefault(spelling_key(target), target)
        if first != target:
            raise SpecError((*key, "per_target", target), f"given twice (first as {first!r}).")
    return method.model_copy(update={"name": name, "label": method.label or name})


def layered_train(recipe: Recipe, layers: Sequence[Settings]) -> TrainSpec:
    """Lay each layer's `train` keys over the recipe's, later over earlier.

    A new length replaces the old one, and a new backbone drops the old backbone's weights.
    """
    values = dict(recipe.train)
    for layer in layers:
        given = layer.train.explicit_values()
        if given.get("epochs") or given.get("steps"):
            given = {"epochs": None, "steps": None} | given
        else:
            given = {key: value for key, value in given.items() if key not in ("epochs", "steps")}
        if given.get("backbone", values["backbone"]) != values["backbone"]:
            values.pop("weights", None)
        values |= given
    if values["backbone"].lower() == "convnet":
        values = {"weights": "none"} | values | {"backbone": "convnet"}
    elif values["backbone"] in ("resnet18", "resnet50"):
        values.setdefault("weights", recipe.resnet_weights)
    return TrainSpec(**values)


def layered_style(recipe: Recipe, layers: Sequence[Settings]) -> StyleSpec:
    values = dict(recipe.style)
    for layer in layers:
        values |= layer.style.explicit_values()
    return StyleSpec(**values)


def spec_values(spec: Spec) -> dict[str, Any]:
    """A resolved spec as plain values, which load again as the same spec."""
    values = spec.model_dump(mode="json")
    values["methods"] = [method.explicit_values() for method in spec.methods]
    values["targets"] = spec.targets or "all"
    for key, value in values["resources"].items():
        if value is None and key != "max_run_minutes":
            values["resources"][key] = "auto"
    values["train"] |= {key: "auto" for key in SUITED_TO_THE_DATA if values["train"][key] is None}
    order = ["name", "data", "recipe", "methods", "sources", "targets"]
    return {key: values[key] for key in order} | values
