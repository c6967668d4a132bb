import json
import shutil

import numpy as np
import pytest
from PIL import Image

from raydg.cache import add_entry
from raydg.spec.benchmarks import match_benchmark
from raydg.wording import aligned
from tests.data.copies import CLASSES, dataset_of, plain, png_of, put, split_folders


@pytest.fixture
def flawed(tmp_path):
    root = split_folders(tmp_path / "pets")
    put(root / "art/train/dog/\x1b[31m[bold].png", b"cut")
    put(root / "art/val/dog/copy.png", png_of("art", "dog", "pic 0.png"))
    put(root / "real_world/train/dog/copy.png", png_of("art", "dog", "pic 2.png"))
    for split in ("train", "val"):
        shutil.rmtree(root / "real_world" / split / "train")
    return root


def test_check_as_json(flawed, raydg):
    found = json.loads(raydg("data", "check", flawed, "--json")[1])
    assert found["domains"] == {"art": 16, "real_world": 11}
    assert found["classes"] == list(CLASSES)
    assert found["skipped"] == ["art/train/dog/\x1b[31m[bold].png"]
    assert found["counts"]["real_world"] == {"café au lait": 5, "dog": 6, "train": 0}
    assert found["splits"]["art"] == {"train": 9, "val": 7, "official": True}
    assert found["missing_classes"] == {"real_world": ["train"]}
    assert found["duplicates"] == {
        "domains": [["art/train/dog/pic 2.png", "real_world/train/dog/copy.png"]],
        "splits": [["art/val/dog/copy.png", "art/train/dog/pic 0.png"]],
        "classes": [],
    }


def test_check_as_text_keeps_names_as_text(flawed, raydg):
    text = raydg("data", "check", flawed)[1]
    assert ["validation", "7", "4"] in [line.split() for line in text.splitlines()]
    assert " images, 2 domains, 3 classes (" in text
    assert "Classes missing from real_world: train\nIf one class has two names, rename" in text
    assert r"dog/\x1b[31m[bold].png: it is not an image" in text


def test_columns_never_wrap_and_hold_no_markup(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    long = " ".join(["word"] * 500)
    assert aligned([["[red]a", "1", long], [], ["猫", "10", ":dog:"]], right=[1]) == [
        f"[red]a   1  {long}",
        "",
        "猫      10  :dog:",
    ]
    assert aligned([]) == []


def test_the_contact_sheet_has_a_row_per_class_and_a_column_per_domain(tmp_path, raydg):
    colours = {"a/cat": (255, 0, 0), "a/dog": (0, 255, 0), "b/cat": (0, 0, 255)}
    for folder, colour in colours.items():
        Image.new("RGB", (8, 8), colour).save(put(tmp_path / "set" / folder / "1.png"))
    raydg("data", "check", tmp_path / "set", "--sheet", tmp_path / "sheet.png")
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    red, green, blue = (np.argwhere((sheet == c).all(2)).min(0) for c in colours.values())
    assert red[0] == blue[0] < green[0]
    assert red[1] == green[1] < blue[1]
    status, _, errors = raydg("data", "check", tmp_path / "set", "--sheet", tmp_path / "sheet.txt")
    assert status == 2 and "--sheet" in errors


def test_known_benchmarks():
    pacs = {"Art Painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
    assert match_benchmark(pacs, 7) == ("PACS", [])
    assert match_benchmark(pacs | {"sketch": 3928}, 7).differences == [
        "sketch has 3,928 images, not 3,929"
    ]
    office = dict.fromkeys(["art", "clipart", "product", "real_world"], 10)
    assert match_benchmark(office, 64).differences == [
        "40 images, not 15,588",
        "64 classes, not 65",
    ]
    assert match_benchmark({"photo": 1670}, 7) is None


def test_the_cache_is_listed_and_cleared_of_its_own_entries_only(tmp_path, monkeypatch, raydg):
    monkeypatch.setenv("RAYDG_CACHE", str(root := tmp_path / "cache"))
    theirs = {put(root / name) for name in ("notes.txt", "data/PACS/a.png", "models/mine.pt")}
    images = dataset_of(plain(tmp_path / "pets")).fingerprint
    weights = add_entry("weights", b"12345")
    listed = raydg("cache", "list")[1].splitlines()
    assert [line.split()[:2] for line in listed[:-1]] == [["data", images], ["weights", weights]]
    assert listed[0].endswith("pets, 30 images at 16 px")

    assert raydg("cache", "clear", "weights")[1].startswith("Freed 5 bytes")
    assert images in raydg("cache", "list")[1]
    raydg("cache", "clear")
    assert {path for path in root.rglob("*") if path.is_file()} == theirs
    status, _, errors = raydg("cache", "clear", "..")
    assert status == 2 and "Unknown kind" in errors
