"""Names of files, classes and domains that are not UTF-8."""

import json
import os
import sys

import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data import copies
from tests.data.copies import IMAGES, dataset_of, png_of, put, spec_of
from tests.search.searches import search_here

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
CAFE, SPELT = os.fsdecode(b"caf\xe9"), r"caf\xe9"


@pytest.fixture
def root(tmp_path):
    for domain in (CAFE, "b", "c"):
        for label in (CAFE, "dog"):
            for name in (CAFE, "1", "2"):
                put(tmp_path / "set" / domain / label / f"{name}.png", png_of(domain, label, name))
    put(tmp_path / "set" / CAFE / CAFE / f"{CAFE}.jpg", "cut")
    return tmp_path / "set"


def test_a_search_records_them_as_text(root):
    small = [f"data.root={root}", "methods=[erm]", "targets=all", "search={trials: 1, seeds: 1}"]
    with pytest.raises(InputError) as refusal:
        search_here(root.parent / "stopped", *small)
    assert f"{SPELT}/{SPELT}/{SPELT}.jpg" in str(refusal.value)
    runs = search_here(out := root.parent / "out", *small, "data.unreadable=skip")
    record = json.loads((out / "search.json").read_text())["data"]
    assert record["skipped"] == [f"{SPELT}/{SPELT}/{SPELT}.jpg"]
    assert (record["domains"], record["classes"]) == ({"b": 6, "c": 6, SPELT: 6}, [SPELT, "dog"])
    assert sorted(runs.target[runs.status == "ok"]) == ["b", "c", SPELT]


def test_check_prints_them_as_text(root, raydg):
    put(root / "b" / "dog" / "copy.png", png_of(CAFE, "dog", "1"))
    status, out, _ = raydg("data", "check", root, "--sheet", root.parent / "sheet.png")
    assert status == 0 and f"{SPELT}/{SPELT}/{SPELT}.jpg: it is not" in out
    out = raydg("data", "check", root, "--json")[1]
    assert f"{SPELT}/dog/1.png" in json.loads(out)["duplicates"]["domains"][0]
    assert r"\udce9" not in out
    status, _, errors = raydg("data", "check", root / CAFE)
    assert status == 2 and "is not UTF-8" in errors


@pytest.mark.parametrize("by", ["lists", "manifest"])
def test_a_list_from_the_same_archive_finds_them(tmp_path, by):
    root = copies.pacs_lists(tmp_path)
    manifest = put(root / "images" / "all.csv", copies.manifest_text(splits=True))
    for path in [manifest, *root.glob("splits/*")]:
        put(path, path.read_text().encode("cp1252"))
    for folder in list(root.glob("images/*/café au lait")):
        folder.rename(folder.with_name(f"{CAFE} au lait"))
    dataset = dataset_of(root if by == "lists" else manifest)
    assert list(dataset.is_val) == [copies.is_official_val(image[2]) for image in IMAGES]


def test_a_parquet_file_may_have_one(tmp_path):
    put(tmp_path / f"{CAFE}.parquet", copies.parquet_bytes())
    assert len(list_data(spec_of(tmp_path)).samples) == len(dataset_of(tmp_path).images) == 30
