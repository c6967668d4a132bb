import json

import pytest

from raydg.errors import InputError
from raydg.spec import limits
from raydg.spec.document import parse_document
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from raydg.spec.text import read_text
from tests.spec.helpers import MINIMAL, load_text

TIDY = """\
name: café
data:
  root: /data/PACS
methods:
  - fagt
train:
  lr: 0.001
space:
  alpha: {low: 0.2, high: 1.0}
  beta: 0.3
  eta: 1.0
  k: [1, 2]
"""
GREEK = TIDY.replace("alpha", "α").replace("beta", "β").replace(" eta", " η").replace("k:", "K:")
AS_SAVED = {
    "bom": TIDY.encode("utf-8-sig"),
    "utf-16": TIDY.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": TIDY.encode("cp1252"),
    "crlf": TIDY.replace("\n", "\r\n"),
    "cr": TIDY.replace("\n", "\r"),
    "ctrl-z": TIDY + "\x1a",
    "tabs": TIDY.replace("  ", "\t").replace(": ", ":\t"),
    "one tab": TIDY.replace("  eta", "\teta"),
    "a tab before a comment": TIDY.replace("  eta", "\t# η\n\t\n  eta"),
    "no-break spaces": TIDY.replace(" ", "\N{NO-BREAK SPACE}"),
    "exponents": TIDY.replace("0.001", "1e-3").replace("0.3", "3E-1").replace("2]", "2e0]"),
    "greek": GREEK,
    "capitals": TIDY.replace("fagt", "FAGT").replace("train:", "Train:"),
    "quoted numbers": TIDY.replace("0.001", '"0.001"'),
    "merges": TIDY.replace("  beta: 0.3\n", "  <<: [{beta: 0.3, eta: 0}, {beta: 0.8}]\n"),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_spec_means_the_same_however_it_was_saved(tmp_path, way):
    spec = load_text(tmp_path, AS_SAVED[way])
    assert (spec.name, spec.train.lr, spec.methods[0].name) == ("café", 0.001, "fagt")
    assert spec.space == {"alpha": {"low": 0.2, "high": 1.0}, "beta": 0.3, "eta": 1.0, "k": [1, 2]}


@pytest.mark.parametrize("name", ["a", "café", "Größe", "œuf", "l’eau", "š €", "Å", "20°C"])
@pytest.mark.parametrize("form", ["a{}", "name: {}\n"])
def test_no_encoding_changes_a_name_however_short_the_file(tmp_path, name, form):
    text, path = form.format(name), tmp_path / "text"
    unicode = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
    saved = [(mark + text).encode(encoding) for encoding in unicode for mark in ("", "\ufeff")]
    for raw in [text.encode("cp1252"), *saved]:
        path.write_bytes(raw)
        assert read_text(path, 100) == text, raw


def test_a_comment_in_another_code_page_does_no_harm(tmp_path):
    text = "# 設定。\n" + TIDY.replace("é", "e")
    assert load_text(tmp_path, text.encode("cp932")).name == "cafe"


@pytest.mark.parametrize(
    "entry", ["\t- b: 1\n\t\tc: 2", "\t- b: 1\n\t  c: 2", "\t-\tb: 1\n\t\tc: 2", "- b: 1\n\tc: 2"]
)
def test_tabs_may_indent_an_entry_of_a_list_in_any_way(entry):
    assert parse_document(f"a:\n{entry}", "spec").values == {"a": [{"b": "1", "c": "2"}]}


@pytest.mark.parametrize("width", [2, 4, 8])
def test_a_tab_is_as_wide_as_the_lines_around_it_need(width):
    spaced = f"a:\n  b:\n    c: 1\nd:\n{' ' * width}e: 2\n\tf: 3"
    assert parse_document(spaced, "spec").values == {
        "a": {"b": {"c": "1"}},
        "d": {"e": "2", "f": "3"},
    }


def test_json_is_read_with_its_escapes(tmp_path):
    values = {"name": "𝛼 run", "data": {"root": "/d"}, "methods": ["erm"]}
    assert load_text(tmp_path, json.dumps(values, indent="\t")).name == "𝛼 run"


def test_domains_keep_names_that_yaml_would_convert(tmp_path):
    text = """
data: {root: /d}
targets: [38, no, 010, 1e3, 2024-01-02]
methods:
  - name: fagt
    per_target: {no: {space: {α: 0.4}}, <<: {K-38: {space: {α: 0.5}}}}
"""
    spec = load_text(tmp_path, text)
    domains = ["38", "no", "010", "1e3", "2024-01-02"]
    studies = plan_studies(spec, [*domains, "K-38"])
    assert [study.target for study in studies] == domains
    assert studies[1].first["alpha"] == 0.4
    assert set(spec.methods[0].per_target) == {"no", "K-38"}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("search:\n  trials: 3\n  trials: 4", r"line 6: 'trials' is given twice \(first on line 5"),
        ("space:\n  α: 0.1\n  alpha: 0.2", "line 6: 'alpha' is given twice"),
        ("search:\n  trails: 3", "line 5: search.trails: unknown key. Did you mean 'trials'"),
        ("lr: 0.1", "line 4: lr: unknown key here. Did you mean 'train.lr'"),
        ("train:\n  β: 0.1", "line 5: train.beta: unknown key here. Did you mean 'space.beta'"),
        ("space:\n  alpah: 0.1", "line 5: space.alpah: .* Did you mean 'alpha'"),
        ("space:\n  beta: 1", r"line 5: space.beta: 1 is outside \[0, 1\)"),
        ("train:\n  lr: 0,001", "line 5: train.lr: .* not '0,001'"),
        ("train:\n  lr: .nan", "line 5: train.lr"),
        ("style:\n  steps: 20.000", "line 5: style.steps: 20.000 is ambiguous"),
        ("space:\n  queue_size: 3.000", "line 5: space.queue_size: 3.000 is ambiguous"),
        ("space:\n  weight_decay: [0,0005]", "line 5: .* a point, not a comma"),
        ("search:\n  seeds: 2.5", "line 5: search.seeds"),
        ("search: {sampler: tep}", "line 4: search.sampler: unknown value 'tep'"),
        ("space: {lr: {low: 1, high: 1e300, step: 1e-9}}", "too fine"),
        ("name: [", "not valid YAML"),
        ("space:\n   k: 1\n\teta: 1", "line 6: not valid YAML"),
        ("name: a\x07", r"line 4: the character U\+0007"),
        ('name: "\\ud800"', "line 4: .* is not valid text"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, extra, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, MINIMAL + extra)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("      a:\n\t\tspace: {k: 1}", "line 6: .* the width of a tab"),
        ("      Real World:\n      real_world:", "line 6: .* twice .first as 'Real World'"),
    ],
)
def test_unclear_settings_for_a_target_are_refused(tmp_path, entries, message):
    start = "data: {root: /d}\nmethods:\n  - name: fagt\n    per_target:\n"
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, start + entries)


def test_nothing_is_evaluated(tmp_path):
    mark = tmp_path / "ran"
    with pytest.raises(InputError, match="not allowed"):
        load_text(tmp_path, MINIMAL + f"name: !!python/object/apply:os.mkdir [{mark}]")
    load_text(tmp_path, MINIMAL, f"data.root=/d/$(mkdir {mark})")
    assert not mark.exists()


def _laughs():
    levels = [f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]" for i in range(9)]
    return "\n".join(["a0: &a0 x", *levels])


BEYOND_LIMITS = {
    "size": ("#" * limits.MAX_SPEC_BYTES, "over the limit"),
    "depth": ("name: " + "[" * 5000, "levels deep"),
    "aliases": (_laughs(), "expands to over"),
    "cycle": ("name: &a [*a]", "levels deep"),
    "k": (f"space: {{k: {limits.MAX_K + 1}}}", "outside"),
    "seeds": (f"search: {{seeds: {limits.MAX_SEEDS + 1}}}", "search.seeds"),
    "grid": (
        "search: {sampler: grid}\nspace: {alpha: {low: 0, high: 1, step: 1e-9}}",
        "the grid has 1,000,000,001 points",
    ),
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
def test_limits(tmp_path, limit):
    extra, message = BEYOND_LIMITS[limit]
    with pytest.raises(InputError, match=message):
        plan_studies(load_text(tmp_path, MINIMAL + extra), ["a", "b"])


def test_a_mapping_is_read_like_a_file_and_left_unchanged(tmp_path):
    values = {"data": {"root": tmp_path}, "methods": ("FAGT",), "space": {"α": (0.1, 0.2), "K": 2}}
    spec = load_spec(values, ["space.k=3"])
    assert (spec.data.root, spec.space) == (str(tmp_path), {"alpha": [0.1, 0.2], "k": 3})
    assert values["space"] == {"α": (0.1, 0.2), "K": 2}
    with pytest.raises(InputError, match="unknown hyperparameter"):
        load_spec(values | {"space": {1: 2}})
    with pytest.raises(InputError, match="given twice"):
        load_spec(values | {"space": {"K": 2, "k": 3}})
