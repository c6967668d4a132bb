"""Fill a spec in from its recipe, and lay a method's own settings over it.

A value comes from the last of these that sets it: the default, the recipe, the top level of the
spec, an entry of `backbones`, the method's long form, and its `per_target` entry. A key in `space`
wins over the same key in `train`.
"""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from raydg.spec.document import KeyPath, SpecError, blaming
from raydg.spec.methods import BUILT_IN, PUBLISHED_ONLY
from raydg.spec.names import match_name, name_key, spelling_key
from raydg.spec.recipes import RECIPES, SUITED_TO_THE_DATA, Recipe
from raydg.spec.schema import BackboneSpec, MethodSpec, Settings, Spec, StyleSpec, TrainSpec

BEST = "best"
"""Under `search.across`, the label of each target's winner over all arms."""


def resolve(spec: Spec) -> Spec:
    """Choose the recipe, fill in its values, and give each method its standard name and a label.

    `backbones` is written out as one method for each arm, so that nothing later knows of it.
    """
    name = _recipe_for(spec, [spec])
    recipe = RECIPES[name]
    methods: list[MethodSpec] = []
    for i, typed in enumerate(spec.methods):
        for arm in _arms(spec, _named(typed, ("methods", i))):
            label = name_key(str(arm.label))
            if label in (name_key(str(other.label)) for other in methods):
                problem = f"{arm.label!r} is listed twice. Give one of them its own `label`."
                raise SpecError(("methods", i), problem)
            if label == BEST and spec.search.across:
                raise SpecError(("methods", i), f"{BEST!r} labels the winner over all arms.")
            methods.append(arm)
    data = recipe.data | spec.data.explicit_values()
    # No image is decoded at a size that is unused.
    if all(method.image_size for method in methods):
        data["image_size"] = methods[0].image_size
    return spec.model_copy(
        update={
            "recipe": name,
            "data": spec.data.model_copy(update=data),
            "train": layered_train(recipe, [spec]),
            "style": layered_style(recipe, [spec]),
            "methods": methods,
            "backbones": None,
        }
    )


def _recipe_for(spec: Spec, layers: Sequence[Settings]) -> str:
    """The spec's recipe, or else the general one that suits these layers' backbone."""
    train = {key: one for layer in layers for key, one in layer.train.explicit_values().items()}
    general = "general-convnet" if train.get("backbone", "").lower() == "convnet" else "general"
    general = "general-frozen" if train.get("frozen") else general
    with blaming("recipe"):
        return match_name(spec.recipe or general, list(RECIPES), "recipe")


def _arms(spec: Spec, method: MethodSpec) -> list[MethodSpec]:
    if not spec.backbones or "backbone" in method.train.model_fields_set:
        return [method]
    return [_on_backbone(spec, method, backbone) for backbone in spec.backbones]


def method_and_backbone(label: str) -> tuple[str, str]:
    """The two parts of an arm's label. The second is empty in a spec without `backbones`."""
    method, _, backbone = label.partition("@")
    return method, backbone


def _on_backbone(spec: Spec, method: MethodSpec, backbone: BackboneSpec) -> MethodSpec:
    """The arm has the recipe that suits its backbone, and holds all that was typed over that."""
    own = backbone.model_dump(exclude_unset=True, include=set(TrainSpec.model_fields))
    layers = [*([] if method.recipe else [spec]), Settings(train=TrainSpec(**own)), method]
    name = method.recipe or _recipe_for(spec, layers)
    recipe = RECIPES[name]
    size = method.image_size or backbone.image_size
    size = size or (recipe.data | spec.data.explicit_values())["image_size"]
    train = layered_train(recipe, layers)
    words = [PurePath(train.backbone).name, "frozen" if train.frozen else "", str(size)]
    style = {key: one for layer in layers for key, one in layer.style.explicit_values().items()}
    arm = {
        "label": f"{method.label}@{backbone.label or '-'.join(filter(None, words))}",
        "recipe": name,
        "image_size": size,
        "train": TrainSpec(**_laid_over({"backbone": recipe.train["backbone"]}, layers)),
        "style": StyleSpec(**style),
    }
    if resources := backbone.resources.explicit_values() | method.resources.explicit_values():
        arm["resources"] = method.resources.model_copy(update=resources)
    return method.model_copy(update=arm)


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
    named = {"name": name, "label": method.label or name}
    if method.recipe:
        with blaming(*key, "recipe"):
            named["recipe"] = match_name(method.recipe, list(RECIPES), "recipe")
    return method.model_copy(update=named)


def layered_train(recipe: Recipe, layers: Sequence[Settings]) -> TrainSpec:
    """Lay each layer's `train` keys over the recipe's, later over earlier."""
    values = _laid_over(recipe.train, layers)
    if values["backbone"].lower() == "convnet":
        values = {"weights": "none"} | values | {"backbone": "convnet"}
    elif values["backbone"] in ("resnet18", "resnet50"):
        values.setdefault("weights", recipe.resnet_weights)
    return TrainSpec(**values)


def _laid_over(start: dict[str, Any], layers: Sequence[Settings]) -> dict[str, Any]:
    """A new length replaces the old one, and a new backbone drops the old backbone's weights."""
    values = dict(start)
    for layer in layers:
        given = layer.train.explicit_values()
        if given.get("epochs") or given.get("steps") is not None:
            given = {"epochs": None, "steps": None} | given
        else:
            given = {key: value for key, value in given.items() if key not in ("epochs", "steps")}
        if given.get("backbone", values["backbone"]) != values["backbone"]:
            values.pop("weights", None)
        values |= given
    return values


def layered_style(recipe: Recipe, layers: Sequence[Settings]) -> StyleSpec:
    values = dict(recipe.style)
    for layer in layers:
        values |= layer.style.explicit_values()
    return StyleSpec(**values)


def spec_values(spec: Spec) -> dict[str, Any]:
    """A resolved spec as plain values, which load again as the same spec."""
    values = spec.model_dump(mode="json", exclude={"backbones"})
    values["methods"] = [method.explicit_values() for method in spec.methods]
    values["targets"] = spec.targets or "all"
    for key, value in values["resources"].items():
        if value is None and key != "max_run_minutes":
            values["resources"][key] = "auto"
    values["train"] |= {key: "auto" for key in SUITED_TO_THE_DATA if values["train"][key] is None}
    order = ["name", "data", "recipe", "methods", "sources", "targets"]
    return {key: values[key] for key in order} | values
