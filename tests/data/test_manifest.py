import csv
import io
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydg.data.layouts.listing import list_data
from raydg.data.layouts.manifest import parse_manifest
from raydg.errors import InputError
from tests.data.copies import IMAGES, is_official_val, manifest_text, plain, put, spec_of

TIDY = manifest_text(splits=True)
HEADER = "path,domain,label\n"
LINES = TIDY.splitlines()
AS_SAVED = {
    "bom and crlf": TIDY.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": TIDY.replace(",", "\t").encode("utf-16"),
    "european excel": ("sep=;\n" + TIDY.replace(",", ";")).encode("cp1252"),
    "title and empty rows": "My images,,,\n,,,\n" + TIDY + ",,,\n\n",
    "spaces": TIDY.replace(",", " , "),
    "other headings": TIDY.replace("path,domain,label", "File Name,DOMAIN,Class"),
    "other columns": "".join(f"{i or ''},{line},x,\n" for i, line in enumerate(LINES)),
    "columns reversed": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "rows reversed": "\n".join([LINES[0], *LINES[:0:-1]]),
    "backslashes": TIDY.replace("/", "\\").replace("\nart", "\n.\\art"),
    "decomposed accents": unicodedata.normalize("NFD", TIDY),
    "mixed spelling": TIDY.replace(",real_world,", ",Real World,", 2).replace(",val", ",Valid"),
    "no-break spaces": TIDY.replace(",café au", ",café\N{NO-BREAK SPACE}au", 1),
    "zero-width spaces": TIDY.replace(",art,", ",art\N{ZERO WIDTH SPACE},", 1),
    "full-width letters": TIDY.replace(",art,", ",ａｒｔ,", 6),
    "pasted twice": TIDY + TIDY,
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_manifest_means_the_same_however_it_was_saved(tmp_path, way):
    samples = list_data(spec_of(put(plain(tmp_path) / "m.csv", AS_SAVED[way]))).samples
    assert [sample[:4] for sample in samples] == [
        (d, c, f"{d}/{c}/{n}", "val" if is_official_val(n) else "train") for d, c, n in IMAGES
    ]


def test_numeric_names():
    samples = parse_manifest(HEADER + "a,38.0,3.0\nb,38,-1\nc,no,1.5\n", "m", {})
    assert [sample[:2] for sample in samples] == [("38", "3"), ("38", "-1"), ("no", "1.5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na,dog", "no column named domain"),
        ("path,domain,label,Label\na,art,dog,cat", "line 1: two columns"),
        (HEADER, "lists no images"),
        (HEADER + "a,art,dog\nb,,dog", "line 3: the domain is missing"),
        (HEADER + "#N/A,art,dog", "line 2: the path is missing"),
        (HEADER + "a,#DIV/0!,dog", "line 2: the domain is missing"),
        (HEADER + "a,n/a,dog", "line 2: the domain is missing"),
        (HEADER + "a,\x1b[32mart,dog", "line 2: .* holds a control character"),
        (HEADER + "a, b.png,art,dog", "line 2: more cells"),
        (HEADER + 'a,art,"dog\nb,art,dog\n', "quotation mark"),
        (HEADER + "a,art,dog\n./a,art,cat", "line 3: a has another .* on line 2"),
        (TIDY + "a,art,dog,trian", "unknown split 'trian'. Did you mean 'train'"),
        (TIDY + "a,art,dog,", "some rows of 'art' have a split"),
    ],
)
def test_a_faulty_manifest_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_manifest(text, "m", {})


@settings(max_examples=200)
@given(st.integers(0, 120), st.integers(0, 9), st.text(',;\t"\n\\~#a', max_size=6) | st.text())
def test_any_slip_gives_a_result_or_a_clear_error(start, deleted, typed):
    with suppress(InputError):
        parse_manifest(TIDY[:start] + typed + TIDY[start + deleted :], "m", {})


@given(st.text(',;\t|" aé').map("x{}x".format), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(name, delimiter):
    rows = [["label", "path", "domain"], [name, f"{name}.png", name]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    (sample,) = parse_manifest(text.getvalue(), "m", {})
    assert sample[:3] == (name, name, f"{name}.png")
