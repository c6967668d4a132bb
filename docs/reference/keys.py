"""A spec's keys, recipes and limits."""

import inspect
from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo

from docs.reference.markdown import attribute_docs, table
from raydg.spec import limits
from raydg.spec.fields import Auto, Section
from raydg.spec.load import load_spec
from raydg.spec.recipes import RECIPES
from raydg.spec.resolve import spec_values
from raydg.spec.schema import MethodSpec, Settings, Spec

MINIMAL = {"data": {"root": "images"}, "methods": ["erm"]}
SECTIONS: dict[str, Any] = {
    name: Spec.model_fields[name].annotation
    for name in ("data", "train", "style", "search", "resources")
}
HEADER = ["Key", "Default", "Meaning"]
INTRO = """[Make a table](search.md) shows how these fit together. The defaults are
those of a spec that names no recipe and no backbone.
"""
RECIPES_INTRO = """## Recipes

A recipe is a frozen set of values, and any key of the spec overrides it. The `fast-*` recipes
follow Nguyen et al. (2023), and `domainbed` follows Gulrajani and Lopez-Paz (2020).
`fast-released` and `ccm-released` follow [the authors' code](methods.md) where it departs from
their papers. A recipe can also change a [method's defaults](method-reference.md).
`train.momentum` acts only under `sgd`.
"""


def page() -> str:
    values = spec_values(load_spec(MINIMAL))
    parts = [INTRO, table(HEADER, _keys(Spec, "", values))]
    for name, section in SECTIONS.items():
        keys = _keys(section, f"{name}.", values[name])
        parts += [f"## {name}\n\n{inspect.getdoc(section)}\n", table(HEADER, keys)]
    long_form = {"train": {}, "style": {}, "per_target": {}}
    keys = _keys(MethodSpec, "methods.N.", long_form)
    parts += [f"## methods\n\n{inspect.getdoc(MethodSpec)}\n", table(HEADER, keys)]
    recipes = table(["Set by the recipe", *(f"`{name}`" for name in RECIPES)], _recipes())
    most = ([what, f"{getattr(limits, name):,}"] for name, what in attribute_docs(limits).items())
    parts += [RECIPES_INTRO, recipes, "## Limits\n", table(["Limit on", "At most"], most)]
    return "\n".join(parts)


def _keys(section: type[Section], prefix: str, values: dict[str, Any]) -> Iterator[list[str]]:
    meanings = attribute_docs(Settings) | attribute_docs(section)
    for name, field in sorted(section.model_fields.items(), key=lambda item: item[0] == "space"):
        if prefix or name not in SECTIONS:
            default = "required" if field.is_required() else _typed(field, values.get(name))
            yield [f"`{prefix}{name}`", default, meanings[name]]


def _typed(field: FieldInfo, value: Any) -> str:
    if value is None:
        return "`auto`" if Auto in field.metadata else "`null`"
    return f"`{str(value).lower()}`"


def _recipes() -> Iterator[list[str]]:
    resolved = [spec_values(load_spec(MINIMAL | {"recipe": name})) for name in RECIPES]
    for name in ("data", "train", "style"):
        given = {key for recipe in RECIPES.values() for key in getattr(recipe, name)} | {"weights"}
        for key, field in SECTIONS[name].model_fields.items():
            if key in given:
                yield [f"`{name}.{key}`", *(_typed(field, spec[name][key]) for spec in resolved)]
