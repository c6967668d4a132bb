"""One rule finds the files of every kind of table."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data.copies import IMAGES, dataset_of, pixels_of, plain, png_of, put, spec_of

STRUCT = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def as_csv(folder, rows):
    return put(folder / "t.csv", "\n".join(map(",".join, [("path", "domain", "label"), *rows])))


def as_json_lines(folder, rows):
    lines = (json.dumps({"file": path, "domain": d, "label": c}) for path, d, c in rows)
    return put(folder / "t.jsonl", "\n".join(lines))


def as_parquet(folder, rows, struct=False):
    paths, domains, labels = map(list, zip(*rows, strict=True))
    images = (
        {"image": pa.array([{"path": p} for p in paths], STRUCT)} if struct else {"file": paths}
    )
    pq.write_table(pa.table(images | {"domain": domains, "label": labels}), folder / "t.parquet")
    return folder / "t.parquet"


def as_parquet_without_bytes(folder, rows):
    return as_parquet(folder, rows, struct=True)


def paths_of(table):
    return sorted(sample.path for sample in list_data(spec_of(table)).samples)


@pytest.mark.parametrize("save", [as_csv, as_json_lines, as_parquet, as_parquet_without_bytes])
def test_every_table_may_come_from_another_machine(tmp_path, save):
    expected = dataset_of(plain(tmp_path / "copy")).fingerprint
    rows = [(f"D:\\Export\\{d}\\{c}\\{n}".upper(), d, c) for d, c, n in IMAGES]
    assert dataset_of(save(tmp_path, rows)).fingerprint == expected


@pytest.mark.parametrize(
    ("typed", "files", "others"),
    [
        (["/srv/up/1/a.jpg", "/srv/up/1/b.jpg"], ["up/1/a.jpg", "up/1/b.jpg"], ["up/2/a.jpg"]),
        (["s3://x/a.jpg", "C:/y/b.jpg"], ["img/a.jpg", "img/b.jpg"], []),
        (["https://x.org/a%201.jpg?key=a/b", "file:///y/b%23"], ["i/a 1.jpg", "i/b#.jpg"], []),
        (["a.jpg", "b"], ["train/cat/a.jpg", "train/dog/b.jpg"], ["test/c.jpg"]),
        (["Img/a.jpg", "img/b.jpg"], ["img/a.JPG", "img/b.jpg"], ["old/img/a.jpg"]),
        (["/x/A.jpg", "/x/a.jpg"], ["A.jpg", "a.jpg"], []),
        (["/x/r-1/a.jpg", "/x/r1/a.jpg"], ["r-1/a.jpg", "r1/a.jpg"], []),
        (["a", "sub/a"], ["a.png", "sub/a.png"], []),
        (["img/a.jpg", "img/b"], ["../img/a.jpg", "../img/b.jpg"], []),
        (["a.jpg", "b.jpg"], ["../images/a.jpg", "../images/b.jpg"], ["../other/a.jpg"]),
        (["i/a.jpg", "i/b.jpg", "i/c.jpeg"], ["i/a.JPEG", "i/b.jpg", "i/c.jpg"], ["i/b.jpeg"]),
        (["../img/a", "../img/b"], ["../img/a.jpg", "../img/b.jpg"], []),
    ],
)
def test_a_path_is_matched_by_its_end(tmp_path, typed, files, others):
    table = as_csv(tmp_path / "set", [(path, "art", "dog") for path in typed])
    for file in files + others:
        put(table.parent / file)
    assert paths_of(table) == files


@pytest.mark.parametrize("prefix", ["", "/home/me/set/"])
@pytest.mark.parametrize("lost", ["art/dog/pic 0.png", "art/dog/*", "art/*/*"])
def test_a_missing_file_is_not_taken_from_another_class_or_domain(tmp_path, prefix, lost):
    gone = [prefix + str(file.relative_to(tmp_path)) for file in plain(tmp_path).glob(lost)]
    for path in gone:
        (tmp_path / path.removeprefix(prefix)).unlink()
    table = as_csv(tmp_path, [(f"{prefix}{d}/{c}/{n}", d, c) for d, c, n in IMAGES])
    assert [path for path in paths_of(table) if not (tmp_path / path).exists()] == sorted(gone)


@pytest.mark.parametrize(
    ("typed", "files", "message"),
    [
        (["a.jpg"], ["cat/a.jpg", "deep/dog/a.JPG"], "a.jpg could be any of cat/a.jpg, deep/dog/a"),
        (["/x/cat/a.jpg", "/x/dog/a.jpg"], ["a.jpg"], "all match the one file a.jpg"),
    ],
)
def test_an_ambiguous_match_is_named(tmp_path, typed, files, message):
    for file in files:
        put(tmp_path / file)
    with pytest.raises(InputError, match=message):
        paths_of(as_csv(tmp_path, [(path, "art", "dog") for path in typed]))


def test_parquet_without_bytes_or_files_gives_one_message(tmp_path):
    with pytest.raises(InputError, match=r"holds no images' bytes.* such as /x/a\.jpg"):
        paths_of(as_parquet_without_bytes(tmp_path, [("/x/a.jpg", "art", "dog")]))


def test_a_changed_file_of_such_parquet_is_decoded_again(tmp_path):
    table = as_parquet(plain(tmp_path), [(f"{d}/{c}/{n}", d, c) for d, c, n in IMAGES])
    before = dataset_of(table).fingerprint
    put(tmp_path.joinpath(*IMAGES[0]), png_of("another"))
    assert dataset_of(table).fingerprint != before


def test_another_column_of_images_is_decoded_again(tmp_path):
    domains, labels, _ = map(list, zip(*IMAGES, strict=True))
    images = {kind: [png_of(kind, *image) for image in IMAGES] for kind in ("day", "night")}
    pq.write_table(pa.table(images | {"domain": domains, "label": labels}), tmp_path / "t.parquet")
    for kind in images:
        first = dataset_of(tmp_path, columns={"path": kind}).images[0]
        assert (first == pixels_of(kind, *IMAGES[0])).all()


def test_file_names_may_be_in_the_tables_own_code_page(tmp_path):
    files = [os.fsdecode(f"{name}.png".encode("cp932")) for name in ("良品", "不良品")]
    for file in files:
        put(tmp_path / file)
    text = "path,domain,label\n良品.png,a,良品\n不良品.png,a,不良品"
    assert paths_of(put(tmp_path / "t.csv", text.encode("cp932"))) == sorted(files)
