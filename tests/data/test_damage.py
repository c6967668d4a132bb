"""The cache's entries are verified, and rebuilt if they are damaged."""

import numpy as np
import pytest

from raydg.cache import entry_path
from raydg.data.cache import prepare
from raydg.data.cache.dataset import is_intact
from raydg.data.cache.housekeeping import list_entries
from raydg.data.cache.prepare import prepare_data
from tests.data.copies import IMAGES, dataset_of, pixels_of, plain, put, spec_of


def changing(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def replacing(old, new):
    return changing(lambda content: content.replace(old, new, 1))


def other_labels(path):
    with np.load(path) as index:
        columns = dict(index)
    np.savez(path, **columns | {"labels": columns["labels"][::-1]})


DAMAGE = {
    "zeros": ("images.npy", changing(lambda old: old[:5000] + bytes(99) + old[5099:])),
    "longer": ("images.npy", changing(lambda old: old + b"\0")),
    "another shape": ("images.npy", replacing(b"16, 16", b" 8, 32")),
    "another order": ("images.npy", replacing(b"False", b"True ")),
    "another type": ("images.npy", replacing(b"u1", b"i1")),
    "other labels": ("index.npz", other_labels),
    "another name": ("names.json", replacing(b"dog", b"dig")),
    **{
        f"{what} {file}": (file, damage)
        for file in ("images.npy", "index.npz", "names.json")
        for what, damage in {
            "empty": changing(lambda old: b""),
            "half of": changing(lambda old: old[: len(old) // 2]),
            "no": lambda path: path.unlink(),
        }.items()
    },
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(folder := tmp_path_factory.mktemp("own-cache")))
    return folder


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_entry_is_rebuilt_with_one_warning(tmp_path, caplog, kind):
    fingerprint = dataset_of(plain(tmp_path)).fingerprint
    file, damage = DAMAGE[kind]
    damage(entry_path("data", fingerprint) / file)
    assert not is_intact(fingerprint)
    dataset = dataset_of(tmp_path)
    assert dataset.fingerprint == fingerprint and is_intact(fingerprint)
    assert np.array_equal(dataset.images, [pixels_of(*image) for image in IMAGES])
    assert len(caplog.messages) == 1 and "was damaged" in caplog.text


def test_a_sound_entry_is_read_through_once(tmp_path, monkeypatch):
    fingerprint, checked = dataset_of(plain(tmp_path)).fingerprint, []
    monkeypatch.setattr(prepare, "is_intact", lambda name: checked.append(name) or True)
    dataset_of(tmp_path)
    assert checked == [fingerprint]
    assert not is_intact("0" * 16)


@pytest.mark.parametrize(
    "damage",
    [
        changing(lambda old: b""),
        changing(lambda old: b"[]"),
        changing(lambda old: b"{}"),
        changing(lambda old: b"\xff" + old),
    ],
)
def test_a_damaged_listing_is_rebuilt(tmp_path, cache, damage):
    put(plain(tmp_path) / "art" / "dog" / "bad.png")
    before = prepare_data(data := spec_of(tmp_path, unreadable="skip"))
    damage(*(cache / "listings").glob("*/*"))
    assert len(list_entries()) == 1
    after = prepare_data(data)
    assert (after.dataset.fingerprint, after.skipped) == (
        before.dataset.fingerprint,
        ["art/dog/bad.png"],
    )
