"""Any spec or override gives a result or an InputError."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from raydg.errors import InputError
from raydg.spec import schema
from raydg.spec.load import load_spec
from raydg.spec.resolve import spec_values
from raydg.spec.studies import plan_studies
from tests.spec.helpers import load_text

RICH = """\
data: {root: /d, image_size: 32}
methods:
  - erm
  - name: fagt-ccm
    space: &narrow {alpha: {low: 0.6, high: 0.8, step: 0.1}}
    per_target: {a: {space: *narrow, train: {lr: 1e-2}}}
space:
  k: [1, 2]
  queue_size: {low: 96, high: 3072, log: true}
search: {trials: 5}
"""
SECTIONS = {
    "": schema.Spec,
    "data.": schema.DataSpec,
    "train.": schema.TrainSpec,
    "style.": schema.StyleSpec,
    "search.": schema.SearchSpec,
    "resources.": schema.ResourceSpec,
    "methods.1.": schema.MethodSpec,
    "methods.1.per_target.a.": schema.Settings,
}
KEYS = [prefix + name for prefix, section in SECTIONS.items() for name in section.model_fields]
KEYS += [f"space.{name}" for name in ("α", "K", "lr", "l_cs", "mix", "k.0", "queue_size.low")] * 4
WORDS = ["null", "auto", "all", "erm", "grid", "no", "a", "nan", "-inf", "1e400", "1e-3", "2e4", ""]
WORDS += ["9" * 5000, "~x/", "$", "${", "..", "\0", "\ud800", "convnet", "/" + "x" * 5000]

scalars = st.one_of(
    st.sampled_from(WORDS),
    st.integers(-1, 70),
    st.floats(0, 1),
    st.integers() | st.floats() | st.booleans() | st.none() | st.text(max_size=8),
)
names = st.sampled_from(["low", "high", "step", "log", "name", "space", "alpha", "<<", "a"])
values = scalars | st.one_of(
    st.fixed_dictionaries({"low": scalars, "high": scalars}, optional={"step": scalars}),
    st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(names, v), max_leaves=4),
)
any_text = st.text(
    st.sampled_from(":-[]{},&*!|>'\"%@`#?\\=. \t\n01a") | st.characters(), max_size=12
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("specs")


def load_and_plan(folder, text, *overrides):
    with suppress(InputError):
        spec = load_text(folder, text, *overrides)
        plan_studies(spec, ["a", "b", "c"])
        return spec
    return None


@given(st.binary(max_size=40))
def test_any_bytes(folder, raw):
    load_and_plan(folder, raw)


@settings(max_examples=150)
@given(st.integers(0, len(RICH)), st.integers(0, 5), any_text)
def test_any_slip_of_the_hand(folder, start, deleted, typed):
    text = RICH[:start] + typed + RICH[start + deleted :]
    load_and_plan(folder, text.encode(errors="surrogatepass"))


@given(st.sampled_from(KEYS) | any_text, any_text)
def test_any_override_text(folder, key, text):
    load_and_plan(folder, RICH, f"{key}={text}")


@settings(max_examples=150)
@given(st.sampled_from(KEYS), values)
def test_any_value_at_any_key_is_refused_or_loads_again_unchanged(folder, key, value):
    if spec := load_and_plan(folder, RICH, f"{key}={json.dumps(value)}"):
        shown = spec_values(spec)
        assert spec_values(load_text(folder, yaml.safe_dump(shown))) == shown


@settings(max_examples=150)
@given(st.sampled_from([key for key in KEYS if key.count(".") == 1]), values)
def test_any_value_from_python(key, value):
    section, name = key.split(".")
    spec = {"data": {"root": "/d"}, "methods": ["fagt-ccm"]}
    with suppress(InputError):
        plan_studies(load_spec(spec | {section: spec.get(section, {}) | {name: value}}), ["a", "b"])


@given(st.floats(1e-12, 1e3), st.sampled_from(["{!r}", "{:.17e}", "{:.17E}", "'{!r}'"]))
def test_a_number_is_read_exactly(folder, number, form):
    typed = form.format(number)
    spec = load_text(folder, RICH + f"train: {{lr: {typed}}}", f"space.weight_decay={typed}")
    assert spec.train.lr == spec.space["weight_decay"] == number
