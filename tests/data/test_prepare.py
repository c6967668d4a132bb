import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from raydg.data.cache import prepare
from raydg.data.cache.prepare import prepare_data
from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data import copies
from tests.data.copies import IMAGES, dataset_of, pixels_of, plain, png_of, put, read_for, spec_of

MANY = [(d, c, f"{n:02}.png") for d in ("a", "b") for c in ("cat", "dog") for n in range(20)]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(folder := tmp_path_factory.mktemp("own-cache")))
    return folder


@pytest.fixture
def builds(monkeypatch):
    calls, write = [], prepare.write_dataset
    monkeypatch.setattr(prepare, "write_dataset", lambda *args: calls.append(1) or write(*args))
    return calls


def test_the_split_is_stratified_and_seeded(tmp_path):
    plain(tmp_path, MANY)
    first, other = (dataset_of(tmp_path, val_fraction=0.2, split_seed=n).is_val for n in (0, 1))
    assert list(first.reshape(4, 20).sum(1)) == list(other.reshape(4, 20).sum(1)) == [4] * 4
    assert not np.array_equal(first, other)
    assert len({tuple(group) for group in first.reshape(4, 20)}) == 4


def test_a_cap_keeps_a_seeded_sample_of_each_split(tmp_path):
    whole = dataset_of(plain(tmp_path, MANY), val_fraction=0.25)
    capped = dataset_of(tmp_path, val_fraction=0.25, max_per_class=3)
    rows = {image.tobytes(): row for row, image in enumerate(whole.images)}
    kept = np.array([rows[image.tobytes()] for image in capped.images])
    assert np.array_equal(capped.is_val, whole.is_val[kept])
    assert list(capped.is_val.reshape(4, 6).sum(1)) == [3] * 4
    assert (kept % 20).max() > 10


@pytest.mark.parametrize("changed", ["a", "b"])
def test_no_domain_depends_on_anothers_files(tmp_path, changed):
    def rows_of_the_other():
        dataset = dataset_of(tmp_path, max_per_class=5)
        own = dataset.domain_ids != dataset.domains.index(changed)
        return [column[own].tolist() for column in (dataset.images, dataset.labels, dataset.is_val)]

    plain(tmp_path, MANY)
    before = rows_of_the_other()
    shutil.rmtree(tmp_path / changed)
    plain(tmp_path, [(changed, "DOG", f"new {n}.png") for n in range(33)])
    assert rows_of_the_other() == before


def test_a_source_needs_both_splits_and_a_target_does_not(tmp_path):
    plain(tmp_path, [*IMAGES, ("tiny", "dog", "1.png")])
    with pytest.raises(InputError, match="'tiny' has 1 training and 0 validation"):
        read_for(tmp_path, "art")
    assert read_for(tmp_path, "tiny").counts()["tiny"] == 1


def test_unreadable_images_stop_or_are_skipped(tmp_path):
    bad = [IMAGES[row] for row in (0, 7, -1)]
    for image in bad:
        put(plain(tmp_path, [image]).joinpath(*image), png_of(*image)[:99])
    good = [image for image in IMAGES if image not in bad]
    plain(tmp_path, good)
    for _ in ("decoded", "from the cache"):
        prepared = prepare_data(spec_of(tmp_path, unreadable="skip", val_fraction=0.4))
        assert prepared.skipped == ["/".join(image) for image in bad]
        assert np.array_equal(prepared.dataset.images, [pixels_of(*image) for image in good])
        assert [prepared.dataset.classes[i] for i in prepared.dataset.labels] == [
            image[1] for image in good
        ]
        with pytest.raises(InputError, match=r"art/dog/pic 2\.png .*data\.unreadable=skip"):
            dataset_of(tmp_path, val_fraction=0.4)


def test_the_fingerprint_follows_the_content(tmp_path, builds):
    root = plain(tmp_path / "a")
    first = dataset_of(root).fingerprint
    assert (dataset_of(root).fingerprint, len(builds)) == (first, 1)
    assert dataset_of(plain(tmp_path / "b")).fingerprint == first
    others = [dataset_of(root, image_size=17), dataset_of(root, split_seed=1)]

    file = root.joinpath(*IMAGES[0])
    old = file.stat()
    put(file, png_of("another"))
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert file.stat().st_size == old.st_size
    others.append(dataset_of(root))
    assert np.array_equal(others[-1].images[0], pixels_of("another"))
    assert len({first, *(dataset.fingerprint for dataset in others)}) == 4


STALLING_BUILD = """
import sys
from raydg.data.cache import prepare, survey
from raydg.spec.schema import DataSpec

def stalling(*args, decode=survey.decode_samples):
    for count, decoded in enumerate(decode(*args)):
        if count == 20:
            print(flush=True)
            sys.stdin.readline()
        yield decoded

survey.decode_samples = stalling
prepare.prepare_data(DataSpec(root=sys.argv[1], image_size=16))
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_builder_waits_for_the_first_or_takes_over(tmp_path, cache, builds, killed):
    command = [sys.executable, "-c", STALLING_BUILD, plain(tmp_path)]
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first,
    ):
        assert first.stdout.readline()
        second = pool.submit(dataset_of, tmp_path)
        with pytest.raises(TimeoutError):
            second.result(0.3)
        if killed:
            first.kill()
    dataset = second.result()
    assert np.array_equal(dataset.images, [pixels_of(*image) for image in IMAGES])
    assert len(builds) == killed
    left = [path.name for path in (cache / "data").iterdir() if path.suffix != ".lock"]
    assert left == [dataset.fingerprint]


@pytest.mark.parametrize("layout", ["folders", "parquet"])
def test_pixels_are_not_held_in_memory(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    images = [(domain, "dog", f"{n}.png") for domain in "ab" for n in range(60)]
    if layout == "parquet":
        put(tmp_path / "a.parquet", copies.parquet_bytes(images))
    else:
        plain(tmp_path, images)
    tracemalloc.start()
    dataset = dataset_of(tmp_path, image_size=512)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dataset.images.nbytes / 3


def test_the_demo_has_three_distinct_domains_of_light_digits(cache):
    listing = list_data(spec_of("demo://digits"))
    assert (listing.name, listing.demo, listing.classes) == ("demo-digits", True, [*"0123456789"])
    dataset = dataset_of("demo://digits")
    assert dataset.counts() == {"fonts": 870, "handwriting": 870, "photos": 870}
    assert len({image.tobytes() for image in dataset.images}) == 2610
    for domain in range(3):
        own = dataset.images[dataset.domain_ids == domain]
        assert own[:, 4:12, 5:11].mean() > own[:, :, :2].mean() + 40

    few = dataset_of("demo://digits", max_per_class=1)
    assert {image.tobytes() for image in few.images} < {i.tobytes() for i in dataset.images}
