import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from raydg.data.cache.prepare import prepare_data
from raydg.data.cache.rows import choose_rows
from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data import copies
from tests.data.copies import CLASSES, DOMAINS, IMAGES, dataset_of, plain, put, spec_of

PACS64 = Path(__file__).parents[3] / "shared" / "data" / "pacs64.tar.gz"


def wrapped(root):
    plain(root / "PACS" / "kfold")
    return root


def littered(root):
    plain(root / "OfficeHome")
    for folder in (root, root / "OfficeHome", root / "OfficeHome" / "art" / "dog"):
        for name in (".DS_Store", "._pic 0.png", "Thumbs.db", "ImageInfo.csv", "README"):
            put(folder / name, "litter")
    put(root / "OfficeHome" / "art.txt", "A note, not a list.")
    put(root / "__MACOSX" / "OfficeHome" / "art" / "dog" / "pic 0.png")
    put(root / "OfficeHome" / "art" / ".ipynb_checkpoints" / "a.png", copies.png_of())
    put(root / "OfficeHome" / "teaser.png", copies.png_of())
    put(root / "OfficeHome" / "art" / "preview.png", copies.png_of())
    return root


def office_31(root):
    for domain, label, name in IMAGES:
        put(root / "office" / domain / "images" / label / name, copies.png_of(domain, label, name))
    return root


def unpacked_into_its_namesake(root):
    plain(root / "art", [image for image in IMAGES if image[0] == "art"])
    return plain(root, [image for image in IMAGES if image[0] != "art"])


def linked(root):
    store = plain(root.parent / "store")
    for domain, label, name in IMAGES:
        if domain == "art":
            (root / domain / label).mkdir(parents=True, exist_ok=True)
            (root / domain / label / name).symlink_to(store / domain / label / name)
    (root / "real_world").symlink_to(store / "real_world")
    (root / "art" / "dog" / "loop").symlink_to(root)
    return root


def from_a_mac(root):
    for image in IMAGES:
        put(root / unicodedata.normalize("NFD", "/".join(image)), copies.png_of(*image))
    return root


def odd_extensions(root):
    for i, image in enumerate(IMAGES):
        suffix = (".PNG", ".JPG", "", ".img")[i % 4]
        put(root.joinpath(*image).with_suffix(suffix), copies.png_of(*image))
    return root


def whole_domain_lists(root):
    for domain in DOMAINS:
        put(root / "image_list" / f"{domain}.txt", copies.list_lines(domain, "all", (2, 0, 1)))
    return plain(root)


def manifest(root):
    return put(plain(root) / "all.csv", copies.manifest_text())


def parquet_folder(root):
    put(root / "data" / "train-00000-of-00002.parquet", copies.parquet_bytes(IMAGES[::-2]))
    put(root / "data" / "train-00001-of-00002.parquet", copies.parquet_bytes(IMAGES[::2]))
    return root


def parquet_file(root):
    return put(root / "set.parquet", copies.parquet_bytes())


def image_lists(root):
    for domain in DOMAINS:
        for split in ("train", "val", "all"):
            lines = copies.list_lines(domain, split, (0, 1, 2), prefix="/home/some one/PACS/")
            put(root / "image_list" / f"{domain}_{split}.txt", lines)
    return plain(root)


def lists_at(pattern, save=plain, prefix=""):
    def with_lists(root):
        for domain in DOMAINS:
            for split in ("train", "val"):
                lines = copies.list_lines(domain, split).replace(f"{domain}/", f"{domain}/{prefix}")
                put(root / pattern.format(domain=domain, split=split), lines)
        return save(root)

    return with_lists


def vlcs(root):
    splits = {"pic 1.png": "crossval", "pic 3.png": "crossval", "pic 4.png": "test"}
    copies.split_folders(root / "VLCS", lambda name: splits.get(name, "train"))
    shutil.copytree(root / "VLCS" / "art" / "train", root / "VLCS" / "art" / "full")
    return root


def train_and_test(root):
    return copies.split_folders(root, lambda n: "Test" if copies.is_official_val(n) else "Train")


def split_above_domain(root):
    for domain, label, name in IMAGES:
        split = "val" if copies.is_official_val(name) else "train"
        for top in (split, "all"):
            put(root / "set" / top / domain / label / name, copies.png_of(domain, label, name))
        put(root / "set" / "test" / domain / name)
    return root


def split_manifest(root):
    return put(plain(root) / "all.csv", copies.manifest_text(splits=True))


def assert_holds_the_images(dataset):
    assert (dataset.domains, dataset.classes) == (list(DOMAINS), list(CLASSES))
    assert np.array_equal(dataset.images, [copies.pixels_of(*image) for image in IMAGES])
    assert [DOMAINS[i] for i in dataset.domain_ids] == [image[0] for image in IMAGES]
    assert [CLASSES[i] for i in dataset.labels] == [image[1] for image in IMAGES]


UNSPLIT = [wrapped, littered, linked, from_a_mac, odd_extensions, whole_domain_lists, manifest]
SPLIT = [copies.split_folders, copies.pacs_lists, image_lists, vlcs, train_and_test, split_manifest]
UNSPLIT += [office_31, unpacked_into_its_namesake]
SPLIT += [
    split_above_domain,
    lists_at("text/{domain}/{split}.txt"),
    lists_at("{domain}/{split}_list.txt"),
    lists_at("{domain}/{domain}_{split}.txt"),
    lists_at("lists/{split}/{domain}.txt"),
    lists_at("lists/{split}_{domain}.txt"),
    lists_at("lists/{domain}_{split}.txt", office_31, "images/"),
]


@pytest.mark.parametrize("save", [*UNSPLIT, parquet_folder, parquet_file])
def test_every_layout_without_a_split_gives_the_same_rows(tmp_path, save):
    dataset = dataset_of(save(tmp_path / "root"))
    assert_holds_the_images(dataset)
    assert dataset.fingerprint == dataset_of(plain(tmp_path / "plain")).fingerprint


@pytest.mark.parametrize("save", SPLIT)
def test_every_layout_with_a_split_keeps_it(tmp_path, save):
    dataset = dataset_of(save(tmp_path / "root"))
    assert_holds_the_images(dataset)
    assert list(dataset.is_val) == [copies.is_official_val(image[2]) for image in IMAGES]


def test_a_domain_of_one_letter_takes_only_its_own_lists(tmp_path):
    for domain in "ab":
        for split in ("train", "val"):
            put(tmp_path / domain / "dog" / f"{split}.png")
            put(tmp_path / "text" / domain / f"{split}.txt", f"{domain}/dog/{split}.png 0")
    assert [s.split for s in list_data(spec_of(tmp_path)).samples] == ["train", "val"] * 2


@pytest.mark.parametrize("pattern", ["text/{domain}/{split}_3.txt", "{split}.txt"])
def test_lists_that_are_not_used_are_named(tmp_path, caplog, pattern):
    samples = list_data(spec_of(lists_at(pattern)(tmp_path))).samples
    assert not any(sample.split for sample in samples)
    assert f"are not used: {pattern.format(domain='art', split='train')}" in caplog.text


def test_a_list_of_office_31_cannot_name_another_domains_image(tmp_path):
    put(office_31(tmp_path) / "art_val.txt", "real_world/images/dog/pic 1.png 0")
    with pytest.raises(InputError, match="is not in the domain 'art'"):
        list_data(spec_of(tmp_path))


def test_a_domain_that_lacks_a_class_keeps_its_labels(tmp_path, caplog):
    kept = [image for image in IMAGES if image[:2] != ("art", CLASSES[0])]
    dataset = dataset_of(plain(tmp_path, kept))
    assert [dataset.classes[i] for i in dataset.labels] == [image[1] for image in kept]
    assert caplog.messages == ["Classes missing from art: café au lait."]


def test_spelling_changes_neither_labels_nor_split(tmp_path):
    before = dataset_of(plain(tmp_path))
    (tmp_path / "real_world" / "train").rename(tmp_path / "real_world" / "TRAIN")
    (tmp_path / "real_world").rename(tmp_path / "real World")
    (tmp_path / "Real_World").symlink_to("real World")
    after = dataset_of(tmp_path)
    assert after.domains == ["art", "real World"]
    assert np.array_equal(after.labels, before.labels)
    assert np.array_equal(after.is_val, before.is_val)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["notes.txt"], "holds no images"),
        (["a.zip", "b.zip"], r"no images.*a\.zip is an archive\. Unpack"),
        (["a/0.tar", "teaser.png"], r"0\.tar is an archive"),
        (["train/data-0.arrow", "train/state.json"], "is an Arrow file.* Parquet"),
        (["a/x.npy", "b/y.pkl"], r"does not read a/x\.npy, b/y\.pkl\. Save any images"),
        (["dog/1.png", "cat/1.png"], "has no domain folders.* data.one_domain=true.* targets=none"),
        (["train/dog/1.png", "val/dog/1.png"], "has no domain folders"),
        (["1.png", "labels.csv"], r"Did you mean '.*labels\.csv'"),
        (["PACS/art/dog/1.png", "VLCS/sun/dog/1.png"], "several data sets"),
        (["a/images/dog/1.png", "a/masks/dog/1.png", "b/images/dog/1.png"], "too deep"),
        (["art/dog/1.png", "art/val/dog/1.png"], "split folder 'val' beside dog"),
        (["a b/dog/1.png", "A_B/dog/1.png"], "two folders for one domain"),
        (["art/dog/1.png", "art/Dog/1.png"], "has the classes 'Dog' and 'dog'"),
        (["train-00000-of-00002.parquet"], "should be 2 files, but there are 1"),
        (["small/train.parquet", "large/train.parquet"], "Parquet files in large, small"),
        (["train.parquet"], "Cannot read .* as Parquet"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, files, message):
    for file in files:
        put(tmp_path / file, "?")
    with pytest.raises(InputError, match=message):
        list_data(spec_of(tmp_path))


def test_one_domain_may_lie_below_its_splits(tmp_path):
    plain(tmp_path, [(split, "art", "dog", "1.png") for split in ("train", "val")])
    samples = list_data(spec_of(tmp_path)).samples
    assert [(s.domain, s.split) for s in samples] == [("art", "train"), ("art", "val")]


def test_a_domain_that_is_still_packed_is_named(tmp_path, caplog):
    for name in ("art.zip", "sketch.tar.gz"):
        put(plain(tmp_path) / name)
    list_data(spec_of(tmp_path))
    assert "sketch.tar.gz is an archive" in caplog.text and "art.zip" not in caplog.text


def test_a_wrong_root_is_named_with_its_near_miss(tmp_path):
    plain(tmp_path / "PACS" / "kfold")
    with pytest.raises(InputError, match=f"Did you mean '{tmp_path}/PACS/kfold'"):
        list_data(spec_of(tmp_path / "pasc" / "kfold"))
    with pytest.raises(InputError, match="Unpack it"):
        list_data(spec_of(put(tmp_path / "PACS.zip")))
    with pytest.raises(InputError, match="a local path"):
        list_data(spec_of("s3://bucket/PACS"))


def test_the_name_is_the_roots_unless_given(tmp_path):
    root = wrapped(tmp_path / "mine")
    assert list_data(spec_of(root)).name == "mine"
    assert list_data(spec_of(root, name="pacs")).name == "pacs"
    assert list_data(spec_of(manifest(tmp_path / "other"))).name == "all"


def test_an_unreadable_row_of_parquet_is_skipped(tmp_path):
    good = copies.png_of(*IMAGES[3])
    table = pq.read_table(parquet_file(tmp_path))
    images = [i | {"bytes": None} if i["bytes"] == good else i for i in table["image"].to_pylist()]
    pq.write_table(table.set_column(0, "image", [images]), tmp_path / "set.parquet")
    prepared = prepare_data(spec_of(tmp_path, unreadable="skip"))
    assert prepared.skipped == ["set.parquet#0000003/pic 3.png"]
    assert len(prepared.dataset.images) == len(IMAGES) - 1


@pytest.mark.skipif(not PACS64.exists(), reason="needs a copy of PACS with its official lists")
def test_pacs_has_its_official_split(tmp_path):
    shutil.unpack_archive(PACS64, tmp_path)
    data = spec_of(tmp_path)
    listing = list_data(data)
    rows = choose_rows(listing.samples, data)
    domains = np.array([listing.domains.index(sample.domain) for sample in rows.samples])
    assert list(np.bincount(domains)) == [2048, 2344, 1670, 3929]
    assert list(np.bincount(domains[rows.is_val])) == [208, 237, 171, 398]
