"""A damaged cache entry is made again, with one warning, and changes no score."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, repeat
from pathlib import Path

import pytest
import torch

from raydg import cache
from raydg.cache import add_entry, cache_root, entry_name, entry_path, is_usable
from raydg.cluster import transfer
from raydg.data.cache.prepare import prepare_data
from raydg.data.feed.arrays import ArrayKey, cached_arrays
from raydg.errors import InputError, RaydgError
from raydg.methods import erm
from raydg.search.tuner import _JobSearcher
from raydg.search.worker import Worker
from raydg.spec.schema import DataSpec
from tests.search.searches import SPEC, search_here

CONTENT = bytes(range(1, 200))


def zeroed(content):
    middle = len(content) // 2
    return content[:middle] + bytes(40) + content[middle + 40 :]


DAMAGE = {"empty": lambda content: b"", "cut": lambda content: content[:-1], "zeroed": zeroed}
every_damage = pytest.mark.parametrize("damage", DAMAGE)


def spoil(path, damage="zeroed"):
    """As between two commands."""
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    cache._verified.clear()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    return cache_root()


def array():
    rows = torch.tensor(list(CONTENT), dtype=torch.uint8).split(50)
    arrays = cached_arrays(torch.device("cpu"), 1)
    return arrays(ArrayKey(shape=(len(CONTENT),), dtype="uint8"), lambda: rows).tobytes()


def at_once(function):
    with ThreadPoolExecutor(4) as pool:
        return {future.result() for future in [pool.submit(function) for _ in range(4)]}


@every_damage
@pytest.mark.parametrize("kind", ["weights", "decoders", "methods", "models"])
def test_an_entry_that_is_added_again_is_mended(root, kind, damage, caplog):
    spoil(path := entry_path(kind, add_entry(kind, CONTENT)), damage)
    at_once(lambda: add_entry(kind, CONTENT))
    assert path.read_bytes() == CONTENT
    assert len(caplog.records) == 1 and str(path) in caplog.text


@every_damage
def test_an_array_is_computed_again(root, damage, caplog):
    array()
    spoil(*root.glob("views/*/*"), damage)
    assert at_once(array) == {CONTENT}
    assert len(caplog.records) == 1


def test_an_entry_is_read_once_however_often_it_is_used(root):
    array()
    (file,), reads = root.glob("views/*/*"), []
    for _ in range(3):
        assert is_usable(file.parent, lambda path: reads.append(path) or True)
        array()
    assert len(reads) == 1


@pytest.fixture
def driver(root, tmp_path, monkeypatch):
    """Another node's cache, with its entries, which this node has fetched."""
    data = prepare_data(DataSpec(**SPEC["data"] | {"max_per_class": 2})).dataset.fingerprint
    entries = [entry_name("data", data), entry_name("weights", add_entry("weights", CONTENT))]
    array()
    entries += [f"views/{file.parent.name}" for file in root.glob("views/*/*")]
    source = transfer._Cache("driver", shutil.copytree(root, tmp_path / "driver"))
    monkeypatch.setattr(transfer._Cache, "call", lambda at, f, *more: f(at.root, *more))
    monkeypatch.setattr(transfer._Cache, "here", lambda: source)
    courier = transfer.CacheTransfer()
    monkeypatch.setattr(transfer._Cache, "here", lambda: transfer._Cache("worker", root))
    return source.root, lambda: courier.fetch(entries)


@pytest.mark.parametrize("name", ["data/*/images.npy", "weights/*.safetensors", "views/*/*"])
def test_a_node_fetches_a_damaged_entry_again(root, driver, name, caplog):
    (path,), (source, fetch) = root.glob(name), driver
    content = path.read_bytes()
    for count, damage in enumerate(DAMAGE, 1):
        spoil(path, damage)
        at_once(fetch)
        assert path.read_bytes() == content and caplog.text.count("was damaged") == count
    for copy in (path, *source.glob(name)):
        spoil(copy)
    with pytest.raises(RaydgError, match="damaged in mid-search"):
        fetch()


STYLED = ["methods=[fast]", "search={trials: 1, seeds: 1}", "data.max_per_class=2"]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_search_on_a_damaged_cache_gives_the_same_rows(root, tmp_path, caplog, frozen):
    words = [*STYLED, "train.frozen=true" if frozen else "style.reuse=1"]
    sound = search_here(tmp_path / "sound", *words)
    results = [path for path in root.glob("*/*/*") if path.parts[-3] != "data"]
    entries = [*results, *root.glob("*/*.safetensors")]
    kinds = {"features", "passes", "weights"} if frozen else {"views"}
    assert {path.relative_to(root).parts[0] for path in entries} >= {"decoders", "listings", *kinds}
    contents = [path.read_bytes() for path in entries]
    for path, damage in zip(entries, cycle(DAMAGE)):
        spoil(path, damage)
    again = search_here(tmp_path / "again", *words)
    same = ["status", "val_acc", "val_loss", "val_shifted", "test_acc", "config"]
    assert again[same].equals(sound[same]) and set(again.status) == {"ok"}
    assert [path.read_bytes() for path in entries] == contents
    assert caplog.text.count("was damaged") == len(entries)


def test_the_driver_repeats_what_a_worker_repaired(root, monkeypatch, caplog):
    spoil(entry_path("weights", add_entry("weights", CONTENT)))
    monkeypatch.setattr("ray.get_gpu_ids", list)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(cache.log, "handlers", [])
    monkeypatch.setattr(Worker, "_serve", lambda _: repeat({}))
    monkeypatch.setattr(transfer._Cache, "here", lambda: None)
    (worker := Worker.__new__(Worker)).setup({"work": {}})
    add_entry("weights", CONTENT)
    caplog.clear()
    for _ in range(2):
        _JobSearcher(*[None] * 4).on_trial_result("ticket", worker.step())
    (warning,) = caplog.messages
    assert warning.startswith("On ") and "was damaged" in warning


def test_a_damaged_copy_of_a_users_method_is_named(root, tmp_path, raydg):
    source = Path(erm.__file__).read_text()
    (file := tmp_path / "mine.py").write_text(source)
    words = [f"methods=[{file}]", "space={}", *STYLED[1:]]
    search_here(out := tmp_path / "out", *words)
    (kept,) = out.glob("methods/*")
    spoil(kept)
    spoil(*root.glob("methods/*.py"))
    status, _, error = raydg("train", out, "--method", "mine", "--target", "photos", "--trial", 0)
    assert status == 2 and f"{kept} is missing or damaged" in error
    file.write_text(f"{source}# a comment\n")
    with pytest.raises(InputError, match=f"{kept.name}, is missing or damaged"):
        search_here(out, *words)
    file.write_text(source)
    search_here(out, *words)
    assert kept.read_text() == source


def test_a_folders_damaged_decoder_is_restored_or_trained_again(root, tmp_path, caplog):
    (used,) = search_here(out := tmp_path / "out", *STYLED).decoder_fingerprint
    (kept,) = out.glob("decoders/*")
    content = kept.read_bytes()
    for seeds, said in ((2, "restored from the cache"), (3, "Trained again")):
        spoil(kept)
        if seeds == 3:
            shutil.rmtree(root / "decoders")
        runs = search_here(out, *STYLED, f"search.seeds={seeds}")
        assert list(runs.decoder_fingerprint) == [used] * seeds
        assert kept.read_bytes() == content and caplog.text.count(said) == 1
