"""What the manual says of keys, methods and recipes holds when it is typed into a spec."""

import re
from pathlib import Path
from typing import get_args

import pytest

from raydg.errors import InputError
from raydg.spec import limits
from raydg.spec.load import load_spec
from raydg.spec.methods import BUILT_IN, TRAIN_PARAMS
from raydg.spec.recipes import RECIPES
from raydg.spec.resolve import spec_values
from raydg.spec.schema import MethodSpec, Section, Spec
from raydg.spec.studies import plan_studies
from tests.manual import blocks
from tests.spec.helpers import load_text

DOCS = Path(__file__).parents[2] / "docs"
KEYS, METHODS = (
    (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("spec-reference", "method-reference")
)
MINIMAL = {"data": {"root": "/d"}, "methods": ["erm"]}


def tables(heading):
    """Each table whose first column has this heading, as rows of cells."""
    for text in re.findall(rf"^\| {heading} \|.*\n(?:\|.*\n)+", KEYS, re.MULTILINE):
        yield [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def rows(heading):
    return [row for table in tables(heading) for row in table[2:]]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def fields():
    found = {f"methods.N.{name}": field for name, field in MethodSpec.model_fields.items()}
    for name, field in Spec.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            found |= {f"{name}.{key}": own for key, own in field.annotation.model_fields.items()}
        else:
            found[name] = field
    return found


def resolved(*overrides):
    spec = load_spec(MINIMAL, overrides)
    return spec_values(spec) | {"methods": spec.model_dump()["methods"]}


def study_of(method, *overrides):
    return plan_studies(load_spec(MINIMAL | {"methods": method}, overrides), ["a", "b", "c"])[0]


def test_every_key_is_documented_once_and_no_other():
    assert sorted(quoted(row[0])[0] for row in rows("Key")) == sorted(fields())


def test_defaults_and_choices():
    for key, default, meaning in rows("Key"):
        field = fields()[key := key.strip("`")]
        assert field.is_required() == (default == "required"), key
        if default != "required":
            assert resolved(f"{key.replace('.N.', '.0.')}={default.strip('`')}") == resolved(), key
        choices = {choice for choice in get_args(field.annotation) if isinstance(choice, str)}
        assert choices <= set(quoted(meaning)), key


@pytest.mark.parametrize("method", BUILT_IN)
def test_each_methods_parameters(method):
    section = METHODS.partition(f"## {method}\n")[2].partition("\n## ")[0]
    lines = re.findall(r"^\| `.*", section, re.MULTILINE)
    own = {quoted(line)[0]: [cell.strip(" `") for cell in line.split("|")[2:]] for line in lines}
    for recipe in ("domainbed", "general"):
        ranges = {name: cells[2] for name, cells in own.items() if cells[2]}
        for line in re.findall(rf"^Under .*`{recipe}`.*", section, re.MULTILINE):
            ranges |= dict(re.findall(r"`(\w+)` is `[^`]+` \(searched: `([^`]+)`\)", line))
        study = study_of(method, f"recipe={recipe}")
        assert own.keys() | TRAIN_PARAMS.keys() == study.first.keys()
        written = [f"space.{name}={values}" for name, values in ranges.items()]
        own_space = {name: values for name, values in study.space.items() if name != "lr"}
        assert study_of(method, f"recipe={recipe}", "space={}", *written).space == own_space
        assert all(study.paper[name] == getattr(study.train, name) for name in TRAIN_PARAMS)


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe(recipe):
    ((header, _, *body),) = tables("Set by the recipe")
    assert sorted(quoted("".join(header))) == sorted(RECIPES)
    cells = {row[0].strip("`"): row[header.index(f"`{recipe}`")].strip("`") for row in body}
    for section in ("data", "train", "style"):
        assert {f"{section}.{key}" for key in getattr(RECIPES[recipe], section)} <= cells.keys()
    written = [f"{key}={cell}" for key, cell in cells.items() if cell]
    assert resolved(*written) | {"recipe": recipe} == resolved(f"recipe={recipe}")


@pytest.mark.parametrize("recipe", ["fast-office-home", "fast-digits"])
def test_the_defaults_that_recipes_change(recipe):
    firsts = [study_of(m, f"recipe={recipe}").first for m in ("fast", "faft", "fagt", "fagt-ccm")]
    found = [(first.get("alpha"), first["beta"]) for first in firsts]
    assert found == [(0.5, 0.45), (None, 0.45), (0.45, 0.25), (0.45, 0.25)]


def test_limits():
    stated = [(quoted(what), int(most.replace(",", ""))) for what, most in rows("Limit on")]
    constants = {value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert constants <= {most for _, most in stated}
    for keys, most in stated:
        for key in set(keys) - {"data.root"}:
            key = key if "." in key else f"space.{key}"
            study_of("fagt-ccm", f"{key}={most}")
            with pytest.raises(InputError, match=key):
                study_of("fagt-ccm", f"{key}={most + 1}")


def test_the_examples_load(tmp_path):
    example, across = blocks("docs/search.md", "yaml")
    assert "erm@dinov2-small-frozen-112" in [
        arm.label for arm in load_text(tmp_path, across).methods
    ]
    studies = plan_studies(load_text(tmp_path, example), ["fonts", "photos"])
    assert [set(study.space) for study in studies[1:3]] == [{"lr"}, {"lr", "beta", "k"}]
