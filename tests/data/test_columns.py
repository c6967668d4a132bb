"""Manifests as data sets publish them: other headings, ids for paths, and JSON Lines."""

import io
import json

import pyarrow.parquet as pq
import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data import copies
from tests.data.copies import IMAGES, dataset_of, is_official_val, plain, png_of, put, spec_of

RENAMED = {"columns": {"path": "scan", "domain": "category", "label": "Y"}}


def flat_name(domain, label, name):
    return f"{domain}.{label}.{name}"


def flat(folder, images=IMAGES):
    for image in images:
        put(folder / flat_name(*image), png_of(*image))
    return folder


def csv_of(header, name_of=flat_name):
    return "\n".join([header, *(f"{name_of(d, c, n)},{d},{c}" for d, c, n in IMAGES)])


def json_lines(images=IMAGES, keys=("file_name", "domain", "label")):
    rows = [dict(zip(keys, (flat_name(d, c, n), d, c), strict=True)) for d, c, n in images]
    return "".join(json.dumps(row | {"boxes": [[1, 2]]}) + "\n" for row in rows)


def id_of(*image):
    return flat_name(*image).removesuffix(".png")


def ids(root):
    return put(flat(root) / "train.csv", csv_of("image,domain,label", id_of)), {}


def ids_of_a_subfolder(root):
    flat(root / "jpeg" / "train")
    put(root / "jpeg" / "test" / "other.png", png_of())
    return put(root / "train.csv", csv_of("image_name,domain,label", id_of)), {}


def metadata_file(root):
    return put(flat(root / "train") / "metadata.jsonl", json_lines()), {}


def image_folder(root):
    metadata_file(root)
    return root, {}


def metadata_from_windows(root):
    text = "\n" + json_lines().replace("\n", "\r\n\r\n")
    return put(flat(root) / "all.JSONL", text.encode("utf-16")), {}


def renamed_csv(root):
    return put(flat(root) / "all.csv", csv_of("scan,category,y")), RENAMED


def renamed_json(root):
    put(flat(root) / "metadata.jsonl", json_lines(keys=("scan", "category", "y")))
    return root, RENAMED


def renamed_parquet(root):
    table = pq.read_table(io.BytesIO(copies.parquet_bytes()))
    table = table.set_column(2, "label", [[label for _, label, _ in IMAGES]])
    pq.write_table(table.rename_columns(["scan", "category", "Y"]), put(root / "all.parquet"))
    return root, RENAMED


@pytest.mark.parametrize(
    "save",
    [
        *(ids, ids_of_a_subfolder, metadata_file, image_folder, metadata_from_windows),
        *(renamed_csv, renamed_json, renamed_parquet),
    ],
)
def test_each_gives_the_rows_of_plain_folders(tmp_path, save):
    root, keys = save(tmp_path / "root")
    assert dataset_of(root, **keys).fingerprint == dataset_of(plain(tmp_path / "plain")).fingerprint


def test_an_image_folder_keeps_its_splits(tmp_path):
    for split in ("train", "validation"):
        own = [image for image in IMAGES if is_official_val(image[2]) == (split != "train")]
        put(flat(tmp_path / "root" / split, own) / "metadata.jsonl", json_lines(own))
    expected = dataset_of(copies.split_folders(tmp_path / "folders"))
    assert dataset_of(tmp_path / "root").fingerprint == expected.fingerprint


@pytest.mark.parametrize("heading", ["split", "fold"])
def test_the_split_words_of_wilds(tmp_path, heading):
    words = {"train": "train", "id_val": "val", "id_test": "test", "OOD-val": "val"}
    rows = [f"{i}.png,0,1,{word}" for i, word in enumerate(words)]
    path = put(tmp_path / "metadata.csv", "\n".join([f"filename,domain,label,{heading}", *rows]))
    samples = list_data(
        spec_of(path, columns=None if heading == "split" else {"split": heading})
    ).samples
    assert [sample.split for sample in samples] == list(words.values())


def test_json_numbers_and_booleans_are_names(tmp_path):
    text = '{"file":7,"domain":38,"label":3.0}\n{"file":"b","domain":38,"label":true}'
    put(tmp_path / "7.jpg")
    samples = list_data(spec_of(put(tmp_path / "m.jsonl", text))).samples
    assert [sample[:3] for sample in samples] == [("38", "3", "7.jpg"), ("38", "True", "b")]


ROW = '{"file_name": "a", "domain": "art", "label": "dog"}\n'


@pytest.mark.parametrize(
    ("name", "text", "keys", "message"),
    [
        ("m.jsonl", ROW + ROW[:20], {}, "line 2: expected one JSON object per line"),
        ("m.json", f"[{ROW.strip()}]", {}, "line 1: expected one JSON object per line"),
        ("m.jsonl", ROW + ROW.replace('"art"', "null"), {}, "line 2: the domain is missing"),
        ("m.jsonl", ROW.replace('"dog"', "[1, 2]"), {}, "the label must be one value"),
        ("m.jsonl", ROW.replace("domain", "site"), {}, r"'site'.*data\.columns\.domain"),
        ("m.jsonl", "\n", {}, "lists no images"),
        ("m.csv", "path,site,y\na,b,c", {}, r"only 'path', 'site', 'y'.*data\.columns\.label"),
        ("m.csv", csv_of("path,domain,label"), {"label": "y"}, "no column named y"),
        ("m.csv", csv_of("path,domain,label"), {"split": "fold"}, "no column named fold"),
        ("m.parquet", copies.parquet_bytes(), {"label": "y"}, "no column named y"),
    ],
    ids=range(10),
)
def test_a_faulty_table_is_explained(tmp_path, name, text, keys, message):
    with pytest.raises(InputError, match=message):
        list_data(spec_of(put(tmp_path / name, text), columns=keys))


@pytest.mark.parametrize(
    ("files", "message"),
    [(["a.jpg", "a.png"], r"any of a\.jpg, a\.png"), (["x/a.jpg", "y/a.jpg"], "x/a.jpg, y/a.jpg")],
)
def test_an_id_that_fits_two_files_is_refused(tmp_path, files, message):
    for file in files:
        put(tmp_path / file)
    with pytest.raises(InputError, match=message):
        list_data(spec_of(put(tmp_path / "m.jsonl", ROW)))


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    manifest, _ = ids(tmp_path)
    (tmp_path / flat_name(*IMAGES[0])).rename(put(tmp_path / "masks" / flat_name(*IMAGES[0])))
    with pytest.raises(InputError, match="No such file"):
        dataset_of(manifest)


def test_columns_are_not_named_in_vain(tmp_path):
    with pytest.raises(InputError, match=r"data\.columns is for a manifest"):
        list_data(spec_of(plain(tmp_path), columns={"label": "y"}))


def test_check_takes_the_names_of_columns(tmp_path, raydg):
    manifest = put(flat(tmp_path) / "m.csv", csv_of("path,site,label"))
    assert "30 images, 2 domains" in raydg("data", "check", manifest, "data.columns.domain=site")[1]
    status, _, errors = raydg("data", "check", manifest, "data.columns.domian=site")
    assert status == 2 and "Did you mean 'domain'" in errors


def test_class_folders_come_before_a_metadata_file_unless_columns_are_named(tmp_path):
    rows = ["file_name,site,label", *(f"{d}/{c}/{n},{n[4]},{c}" for d, c, n in IMAGES)]
    put(plain(tmp_path) / "metadata.csv", "\n".join(rows))
    assert list_data(spec_of(tmp_path)).domains == list(copies.DOMAINS)
    assert list_data(spec_of(tmp_path, columns={"domain": "site"})).domains == [*"01234"]


def test_two_metadata_files_of_the_same_images_are_refused(tmp_path):
    metadata_file(tmp_path)
    put(tmp_path / "train" / "metadata.csv", csv_of("file_name,domain,label"))
    with pytest.raises(InputError, match="several metadata files"):
        list_data(spec_of(tmp_path))


def test_a_parquet_file_may_be_named_by_a_word_of_wilds(tmp_path):
    put(tmp_path / "id_val-00000-of-00001.parquet", copies.parquet_bytes())
    assert {sample.split for sample in list_data(spec_of(tmp_path)).samples} == {"val"}
