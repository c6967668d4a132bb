import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from raydg.data.feed.arrays import ArrayKey, cached_arrays
from raydg.errors import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path))
    return tmp_path / "views"


@dataclass(frozen=True)
class Numbered(ArrayKey):
    number: int


def kilobyte(number):
    return Numbered(number, shape=(10, 100), dtype="uint8")


class Kilobytes:
    """Arrays of 1,000 bytes, each filled with its key, in a cache that holds two."""

    def __init__(self):
        self.cache, self.computed = cached_arrays(torch.device("cpu"), 2500e-9), []

    def get(self, key):
        def compute():
            self.computed.append(key)
            return torch.full((10, 100), key, dtype=torch.uint8).split(3)

        return self.cache(kilobyte(key), compute)


def age(folder):
    """So that the order of use does not rest on the clock's resolution."""
    for path in folder.glob("*/"):
        os.utime(path, (0, path.stat().st_mtime - 10))


def test_rows_come_back_in_order_whatever_their_strides():
    rows = torch.arange(24.0).view(2, 3, 4).permute(2, 0, 1)
    array = Kilobytes().cache(ArrayKey(shape=(4, 2, 3), dtype="float32"), lambda: rows.split(3))
    assert np.array_equal(array, rows)


def test_runs_that_ask_at_once_compute_an_array_once():
    runs = [Kilobytes() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert all((array == 7).all() for array in pool.map(lambda run: run.get(7), runs))
    assert [key for run in runs for key in run.computed] == [7]


def test_the_cap_drops_the_array_unused_for_longest(folder):
    arrays = Kilobytes()
    for key in (1, 2, 1, 3, 1, 2):
        assert (arrays.get(key) == key).all()
        assert sum(path.stat().st_size for path in folder.glob("*/*")) <= 2500
        age(folder)
    assert arrays.computed == [1, 2, 3, 2]


def test_a_dropped_array_still_serves_the_run_that_holds_it(folder):
    arrays = Kilobytes()
    held = arrays.get(1)
    age(folder)
    for key in (2, 3, 1):
        arrays.get(key)
    assert arrays.computed == [1, 2, 3, 1]
    assert (held == 1).all()


def test_an_array_over_the_cap_is_refused_and_drops_nothing():
    arrays = Kilobytes()
    arrays.get(1)
    with pytest.raises(InputError, match=r"resources\.view_cache_gb"):
        arrays.cache(ArrayKey(shape=(3000,), dtype="uint8"), list)
    arrays.get(1)
    assert arrays.computed == [1]


def test_an_interrupted_array_is_not_kept(folder):
    def interrupted():
        yield torch.zeros(5, 100, dtype=torch.uint8)
        raise KeyboardInterrupt

    arrays = Kilobytes()
    with pytest.raises(KeyboardInterrupt):
        arrays.cache(kilobyte(7), interrupted)
    assert {path.suffix for path in folder.iterdir()} <= {".lock"}
    assert (arrays.get(7) == 7).all()


def test_another_thread_count_rounds_differently_so_it_shares_nothing(monkeypatch):
    Kilobytes().get(1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 999)
    (other := Kilobytes()).get(1)
    assert other.computed == [1]
