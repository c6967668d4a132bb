"""Images with no label are counted and left out, in every layout."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from raydg.spec.load import load_spec
from tests.data import copies
from tests.data.copies import CLASSES, DOMAINS, IMAGES, dataset_of, plain, png_of, put, spec_of


def listing_of(folder, labels, **keys):
    rows = [f"{d}{i}.png,{d},{label}" for d in "ab" for i, label in enumerate(labels)]
    return list_data(
        spec_of(put(folder / "m.csv", "\n".join(["path,domain,label", *rows])), **keys)
    )


@pytest.mark.parametrize(
    "mark",
    ["", "-1", "-1.0", "−1", "n/a", "#N/A", "NA", "NaN", "null", "?", "No Label", "_unlabeled"],
)
def test_a_row_without_a_label_is_counted_and_left_out(tmp_path, caplog, mark):
    listing = listing_of(tmp_path, ["0", "1", mark])
    assert (listing.classes, len(listing.samples)) == (["0", "1"], 4)
    assert listing.unlabelled == {"a": 1, "b": 1}
    assert "Left out 2 images with no label" in caplog.text
    assert ("keep it with data.unlabelled=[]" in caplog.text) == bool(mark)


@pytest.mark.parametrize(
    "labels", [["-1", "1"], ["-1", "-2", "0"], ["dent", "none"], ["ka", "na"], ["dog", "unknown"]]
)
def test_a_likely_class_stays_and_the_way_to_drop_it_is_named(tmp_path, caplog, labels):
    assert listing_of(tmp_path, labels).classes == labels
    assert "is read as a class" in caplog.text and "data.unlabelled=[" in caplog.text


@pytest.mark.parametrize("mark", ["???", "—", "N.A.", "<null>", "(blank)", "[]", "\\N", "TBD"])
def test_the_advice_for_a_doubtful_label_can_be_followed_as_written(tmp_path, caplog, mark):
    assert mark in listing_of(tmp_path, ["dog", mark]).classes
    advice = caplog.messages[0].partition(" set ")[2].removesuffix(".")
    spec = load_spec({"data": {"root": str(tmp_path / "m.csv")}, "methods": ["erm"]}, [advice])
    assert list_data(spec.data).classes == ["dog"]


def test_a_minus_beside_a_plus_is_a_class(tmp_path):
    assert sorted(listing_of(tmp_path, ["+", "-", "?"]).classes) == ["+", "-"]


@pytest.mark.parametrize(("named", "classes"), [([], ["-1", "a", "None"]), ("none", ["-1", "a"])])
def test_the_spec_has_the_last_word(tmp_path, caplog, named, classes):
    assert listing_of(tmp_path, ["a", "None", "-1", ""], unlabelled=named).classes == classes
    assert "is read as a class" not in caplog.text


def test_such_a_row_needs_no_domain_and_no_split(tmp_path):
    extra = "x.png,art,-1,\ny.png,,,\nz.png,art,n/a,train_unlabeled\n"
    manifest = put(plain(tmp_path) / "m.csv", copies.manifest_text(splits=True) + extra)
    assert len(list_data(spec_of(manifest)).samples) == len(IMAGES)


def test_data_without_any_label_is_refused(tmp_path):
    with pytest.raises(InputError, match="has only 4 images with no label"):
        listing_of(tmp_path, ["", "-1"])


@pytest.mark.parametrize(
    ("save", "folder"),
    [
        (plain, "{}/no_label"),
        (plain, "{}/Unlabelled/batch 1"),
        (plain, "{}"),
        (plain, "unlabeled/{}"),
        (copies.split_folders, "{}/test"),
        (copies.split_folders, "{}/unlabeled"),
        (copies.split_folders, "{}/val/-1"),
    ],
)
def test_folders_without_a_label_change_nothing(tmp_path, save, folder):
    before = dataset_of(save(tmp_path)).fingerprint
    for domain in DOMAINS:
        put(tmp_path / folder.format(domain) / "new.png", png_of())
    assert dataset_of(tmp_path).fingerprint == before
    assert sum(list_data(spec_of(tmp_path)).unlabelled.values()) == 2


@pytest.mark.parametrize("names", [None, ["cat", "dog"]])
@pytest.mark.parametrize("hidden", [-1, None])
def test_a_parquet_file_of_hidden_labels_is_no_validation_split(tmp_path, names, hidden):
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    for split, labels in {"train": [0, 1], "test": [hidden] * 2}.items():
        columns = {"image": [png_of()] * 2, "domain": ["a"] * 2, "label": labels}
        pq.write_table(pa.table(columns, metadata=about), tmp_path / f"{split}.parquet")
    listing = list_data(spec_of(tmp_path))
    assert (listing.classes, listing.unlabelled) == (names or ["0", "1"], {"a": 2})
    assert {sample.split for sample in listing.samples} == {"train"}


def test_a_split_list_may_say_so(tmp_path):
    val = copies.list_lines("art", "val").replace("dog/pic 1.png 2", "dog/pic 1.png -1")
    put(copies.pacs_lists(tmp_path) / "splits" / "art_crossval_kfold.txt", val + "art/x.png -1")
    put(tmp_path / "images" / "art" / "x.png")
    listing = list_data(spec_of(tmp_path))
    assert (listing.classes, listing.unlabelled) == (list(CLASSES), {"art": 2})
    assert len(listing.samples) == len(IMAGES) - 1


def test_check_counts_them_and_can_keep_them(tmp_path, raydg):
    put(plain(tmp_path) / "art" / "no_label" / "1.png", png_of())
    assert "no label: 1 in art" in raydg("data", "check", tmp_path)[1]
    kept = json.loads(raydg("data", "check", tmp_path, "data.unlabelled=[]", "--json")[1])
    assert "no_label" in kept["classes"] and kept["unlabelled"] == {}
