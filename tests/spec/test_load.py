import os

import pytest

from raydg.errors import InputError
from raydg.spec.load import load_spec
from raydg.spec.names import match_name, name_key
from tests.spec.helpers import MINIMAL, load_text


def test_overrides_are_yaml_and_the_last_wins(tmp_path):
    overrides = ["search.trials=3", "search.trials=4e1", "targets=[38, no]", "space.β=[.1, 2e-1]"]
    spec = load_text(tmp_path, MINIMAL, *overrides, "name=a=b")
    assert (spec.search.trials, spec.targets, spec.name) == (40, ["38", "no"], "a=b")
    assert spec.space == {"beta": [0.1, 0.2]}


@pytest.mark.parametrize("methods", ["fagt", "[fagt]", "[{name: fagt}]"])
def test_an_override_reaches_into_a_method_in_any_form(tmp_path, methods):
    spec = load_text(tmp_path, MINIMAL.replace("[fagt]", methods), "methods.0.space.α=0.5")
    assert (spec.methods[0].name, spec.methods[0].space) == ("fagt", {"alpha": 0.5})


@pytest.mark.parametrize(
    ("override", "length"), [("train.steps=5", (None, 5)), ("train.steps=null", (7, None))]
)
def test_a_length_on_the_command_line_replaces_the_files(tmp_path, override, length):
    train = load_text(tmp_path, MINIMAL + "train: {epochs: 7}", override).train
    assert (train.epochs, train.steps) == length


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.trials", "is not KEY=VALUE.* put the path in quotes"),
        ("search..trials=1", "is not KEY=VALUE"),
        ("search.trails=1", "command line: search.trails: unknown key. Did you mean 'trials'"),
        ("serach.trials=1", "command line: serach: unknown key. Did you mean 'search'"),
        ("methods.1.label=x", "a list of 1"),
        ("methods=[fagd]", "Did you mean 'fagt'"),
        ("targets=[a", "not valid YAML"),
    ],
)
def test_a_faulty_override_is_named(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, MINIMAL, override)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("~/PACS", "/home/ada/PACS"),
        ("$SETS/PACS", "/sets/PACS"),
        ("${SETS}/Real World/", "/sets/Real World"),
        ("hf://flwrlabs/pacs", "hf://flwrlabs/pacs"),
    ],
)
def test_paths_expand(tmp_path, monkeypatch, typed, meant):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("SETS", "/sets")
    assert load_text(tmp_path, MINIMAL.replace("/data/PACS", typed)).data.root == meant


def test_an_unset_variable_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("SETS", raising=False)
    with pytest.raises(InputError, match=r"line 2: data\.root: .* SETS is not set"):
        load_text(tmp_path, MINIMAL.replace("/data", "$SETS"))


def test_a_relative_path_starts_where_it_was_typed(tmp_path, monkeypatch):
    (specs := tmp_path / "specs").mkdir()
    monkeypatch.chdir(tmp_path)
    text = MINIMAL.replace("/data/", "") + "train: {weights: w.pth}"
    assert load_text(specs, text).data.root == str(specs / "PACS")
    spec = load_text(specs, text, "data.root=VLCS")
    assert (spec.data.root, spec.train.weights) == (str(tmp_path / "VLCS"), str(specs / "w.pth"))
    with pytest.raises(InputError, match=str(tmp_path / "own.py")):
        load_text(specs, text, "methods.0.name=own.py")


def test_dots_leave_a_linked_folder_as_the_system_would(tmp_path):
    (real := tmp_path / "project" / "specs").mkdir(parents=True)
    (tmp_path / "link").symlink_to(real)
    spec = load_text(tmp_path / "link", MINIMAL.replace("/data", ".."))
    assert spec.data.root == str(tmp_path / "project" / "PACS")


def test_a_piped_spec_is_relative_to_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader, writer = os.pipe()
    os.write(writer, MINIMAL.replace("/data/", "").encode())
    os.close(writer)
    assert load_spec(f"/dev/fd/{reader}").data.root == str(tmp_path / "PACS")
    os.close(reader)


def test_a_missing_spec_suggests_its_neighbour(tmp_path):
    load_text(tmp_path, MINIMAL)
    with pytest.raises(InputError, match=r"Did you mean '.*spec\.yaml'"):
        load_spec(tmp_path / "spec.yml")
    with pytest.raises(InputError, match="No spec file"):
        load_spec("x" * 5000 + "/spec.yaml")


def test_a_folder_of_images_in_place_of_a_spec_is_told_where_it_goes(tmp_path):
    with pytest.raises(InputError, match=r"is a folder, not a spec.*`data\.root`"):
        load_spec(tmp_path)


def test_names_match_whatever_their_case_and_spacing():
    domains = ["Art", "Real World", "location_38"]
    for typed in ("real_world", "RealWorld", "REAL-WORLD"):
        assert match_name(typed, domains, "target") == "Real World"
    assert match_name("Location 38", domains, "target") == "location_38"


def test_numbers_in_names_stay_apart():
    assert len({name_key(name) for name in ("1", "-1", "111", "1_11", "11_1")}) == 5
    assert name_key("1 11") == name_key("1_11")
