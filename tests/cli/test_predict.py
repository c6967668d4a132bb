"""Finding a model and printing its answers. tests/methods/test_saved.py checks the answers."""

import io
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from raydg.errors import InputError
from raydg.models.weights import serialise
from raydg.results.files import combination_file, model_file
from raydg.results.folder import Folder
from raydg.results.manifest import read_manifest
from raydg.results.winner_model import winner_model
from raydg.training.saved.file import read_model
from tests.analysis.folders import Search
from tests.results.test_format_1 import STORED, write_shapes


@pytest.fixture
def models(tmp_path):
    """FAST's winner is trial 1. ERM's model stands in for those of earlier winners."""
    folder = shutil.copytree(STORED, tmp_path / "out") / "models/fast/blue"
    for trial in (0, 2):
        earlier = folder / f"trial-{trial}.safetensors"
        shutil.copy(STORED / "models/erm/blue/trial-0.safetensors", earlier)
    return folder


@pytest.fixture
def image(tmp_path):
    return write_shapes(tmp_path / "shapes") / "blue/flat/1.png"


def test_a_studys_folder_stands_for_its_winner(raydg, models, image):
    files = [models / f"trial-{trial}.safetensors" for trial in (1, 0)]
    found, winner, other = (raydg("predict", m, image, "--json")[1] for m in [models, *files])
    assert found == winner != other


@pytest.mark.parametrize("typed", ["Real World", "real_world", "Real%20World"])
def test_a_target_is_found_by_the_name_that_people_know(tmp_path, typed):
    Search(methods="erm", domains=("Real World", "art")).write(tmp_path)
    (saved := tmp_path / model_file("erm", "Real World", 0)).parent.mkdir(parents=True)
    saved.touch()
    assert winner_model(tmp_path / "models/erm" / typed) == saved


def test_an_earlier_winner_never_stands_in_for_the_present_one(raydg, models, image):
    (models / "trial-1.safetensors").unlink()
    status, _, errors = raydg("predict", models, image)
    assert status == 2 and "no model of the present winner" in errors


def test_several_models_or_another_folder_are_refused(raydg, models, image):
    status, _, errors = raydg("predict", *models.iterdir(), image)
    assert status == 2 and f"Give one, or {models} for the winner" in errors
    for folder in (models.parent, image.parent):
        status, _, errors = raydg("predict", folder, image)
        assert status == 2 and "models/METHOD/TARGET" in errors


def test_a_combinations_folder_stands_for_that_of_the_present_winner(tmp_path):
    keys = {"search": {"confirm_seeds": 2}, "sources": ["a"], "methods": ["erm", "faft"]}
    Search(lambda run: {"val_acc": 0.5 + 0.1 * (run.trial == 1)}, **keys).write(tmp_path)
    (study,) = {study.target for study in read_manifest(Folder(tmp_path)).studies}
    files = {
        (trial, size): tmp_path / combination_file("faft", "soup", study, trial, size)
        for trial, size in [(0, 2), (1, 2), (1, 3)]
    }
    for file in files.values():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    for typed in (
        files[1, 2].parent,
        tmp_path / "models/FAFT+soup/b",
        tmp_path / "models/faft+soup/c",
    ):
        assert winner_model(typed) == files[1, 2]
    with pytest.raises(InputError, match=r"search.combine=\[ensemble\]"):
        winner_model(tmp_path / "models/faft+ensemble/b")


def test_a_folder_gives_its_images_in_every_format(raydg, models, image):
    folder = image.parents[1]
    (folder / "notes.txt").write_text("no image")
    each = raydg("predict", models, *sorted(folder.glob("*/*.png")), "--json")[1]
    assert raydg("predict", models, folder, "--format", "json")[1] == each
    table = pd.read_csv(io.StringIO(raydg("predict", models, folder, "--format", "csv")[1]))
    for (_, row), result in zip(table.iterrows(), json.loads(each), strict=True):
        by_class = result.pop("probabilities")
        assert dict(row[["image", "class", "unsure"]]) == result
        expected = {f"p_{name}": p for name, p in by_class.items()}
        expected["probability"] = max(by_class.values())
        assert dict(row[2:-1]) == pytest.approx(expected, abs=1e-6)


def test_names_stay_on_one_line_and_stay_text(raydg, models, image, monkeypatch):
    _, card, tensors = read_model(models / "trial-1.safetensors")
    card.classes = ["a\nb\x1b[2J", "a\nb\x1b[2J "]
    monkeypatch.chdir(image.parent)
    Path("odd.safetensors").write_bytes(serialise(tensors, card.model_dump_json()))
    name = shutil.copy(image, os.fsdecode(b"=caf\xe9\t.png"))
    (line,) = raydg("predict", "odd.safetensors", name)[1].splitlines()
    assert line.startswith("=caf\\xe9\\t.png\ta\\nb\\x1b[2J")
    header, line = raydg("predict", "odd.safetensors", name, "--format=csv")[1].splitlines()
    assert header.isprintable() and line.startswith("'=caf\\xe9\\t.png,a\\nb\\x1b[2J")
    assert json.loads(raydg("predict", "odd.safetensors", name, "--json")[1])[0]["image"] == name
    card.classes = ["-1", "+1"]
    Path("odd.safetensors").write_bytes(serialise(tensors, card.model_dump_json()))
    assert (
        raydg("predict", "odd.safetensors", name, "--format=csv")[1].split(",")[6] in card.classes
    )


def test_an_unreadable_file_is_named_and_the_rest_are_classified(raydg, models, image):
    (image.parent / "0-bad.png").write_text("no image")
    status, out, errors = raydg("predict", models, image.parent, "--json")
    assert (status, len(json.loads(out))) == (2, 20) and "0-bad.png cannot be read" in errors
