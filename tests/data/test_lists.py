from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydg.data.cache.prepare import prepare_data
from raydg.data.layouts.listing import list_data
from raydg.data.layouts.split_lists import parse_list
from raydg.errors import InputError
from tests.data.copies import (
    IMAGES,
    is_official_val,
    list_lines,
    pacs_lists,
    put,
    spec_of,
    split_folders,
)

VAL = list_lines("art", "val")
AS_SAVED = {
    "bom and crlf": VAL.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": VAL.encode("utf-16"),
    "windows-1252": VAL.encode("cp1252"),
    "backslashes": VAL.replace("art/", "D:/My Data/art/").replace("/", "\\"),
    "tabs": VAL.replace(".png ", ".png\t"),
    "commas and a header": "path,label\n" + VAL.replace(".png ", ".png,"),
    "quotes": VAL.replace("art/", '"./art/').replace(".png ", '.png"  '),
    "blank lines and notes": "# validation\n\n" + VAL.replace("\n", " \n\n").strip(),
    "no domain": VAL.replace("art/", ""),
    "decimal labels": VAL.replace("\n", ".0\n"),
    "repeated": VAL + VAL,
}


def with_val_list(root, content):
    put(root / "splits" / "art_crossval_kfold.txt", content)
    return spec_of(root)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return pacs_lists(tmp_path_factory.mktemp("pacs"))


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_list_means_the_same_however_it_was_saved(root, way):
    samples = list_data(with_val_list(root, AS_SAVED[way])).samples
    assert [(sample.path, sample.split) for sample in samples] == [
        (f"images/{d}/{c}/{n}", "val" if is_official_val(n) else "train") for d, c, n in IMAGES
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            VAL.replace("dog/pic 1.png 2", "dog/pic 1.png 3"),
            "line 3: .* others in its folder have 2",
        ),
        (VAL + "art/dog/pic 0.png 2", "both for training and for validation"),
        (VAL + "art/dog/pic 0.png", "line 7: expected a path and a whole-number label"),
        (VAL + "art/dog/pic 0.png -2", "line 7: expected a path"),
        (VAL + "real_world/dog/pic 1.png 2", "line 7: .* is not in the domain 'art'"),
        (VAL + "art/cat/pic 1.png 4", "line 7: art has no images of the class 'cat'"),
        ("\n", "lists no images"),
    ],
)
def test_a_faulty_list_is_named_with_its_line(root, content, message):
    with pytest.raises(InputError, match=message):
        list_data(with_val_list(root, content))


def test_two_folders_cannot_share_a_label(tmp_path):
    for file in (pacs_lists(tmp_path) / "splits").glob("art_*"):
        put(file, file.read_bytes().replace(b".png 3", b".png 2"))
    with pytest.raises(InputError, match="also that of the folder 'dog'"):
        list_data(spec_of(tmp_path))


def test_missing_and_unlisted_files_are_reported(tmp_path, caplog):
    dogs = pacs_lists(tmp_path) / "images" / "art" / "dog"
    (dogs / "pic 0.png").rename(dogs / "new.png")
    with pytest.raises(InputError, match=r"images/art/dog/pic 0\.png \(No such file"):
        prepare_data(spec_of(tmp_path))
    prepared = prepare_data(spec_of(tmp_path, unreadable="skip"))
    assert prepared.skipped == ["images/art/dog/pic 0.png"]
    assert prepared.dataset.counts() == {"art": 14, "real_world": 15}
    assert "in no list: images/art/dog/new.png" in caplog.text


def test_a_missing_file_is_not_taken_from_another_split_folder(tmp_path):
    put(split_folders(tmp_path) / "art_val.txt", "art/val/dog/pic 1.png 0\nart/val/dog/pic 0.png 0")
    put(tmp_path / "art" / "validation" / "dog" / "pic 0.png")
    val = [s.path for s in list_data(spec_of(tmp_path)).samples if s[::3] == ("art", "val")]
    assert val == ["art/val/dog/pic 0.png", "art/val/dog/pic 1.png"]


def test_lists_outside_the_root_are_pointed_out(root, caplog):
    assert not any(sample.split for sample in list_data(spec_of(root / "images")).samples)
    assert "are not used" in caplog.text


@settings(max_examples=100)
@given(st.integers(0, len(VAL)), st.integers(0, 9), st.text(" /\\\"'\n\0.,1²a", max_size=6))
def test_any_slip_gives_a_result_or_a_clear_error(root, start, deleted, typed):
    with suppress(InputError):
        list_data(with_val_list(root, VAL[:start] + typed + VAL[start + deleted :]))


@given(st.text())
def test_any_text_gives_lines_or_a_clear_error(text):
    with suppress(InputError):
        list(parse_list(text, "list"))


@given(st.text("ab 1,é", min_size=1), st.integers(0, 999), st.sampled_from([" ", "\t", ", "]))
def test_a_path_keeps_its_spaces_and_numbers(stem, label, gap):
    (line,) = parse_list(f"art/{stem}/{stem}.jpg{gap}{label}", "list")
    assert (line.parts, line.label) == (("art", stem, f"{stem}.jpg"), label)
