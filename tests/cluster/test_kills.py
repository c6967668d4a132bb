"""One search, killed again and again, against the same search left alone."""

import os
import random
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.cluster.searches import is_alive, wait_until
from tests.search.searches import search_here

GRID = [
    "targets=all",
    "space.smoothing=[0.0, 0.1, 0.2, 0.3]",
    "resources.max_concurrent=2",
    "resources.retries=30",
]
RUNS_PER_SEED = 3 * 4
LIVES = int(os.environ.get("RAYDG_TEST_LIVES", 2))


def workers(search):
    found = []
    for process in search.processes():
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::ResourceTrainable"):
                found.append(process)
    return found


def workers_that_have_trained(search):
    pids = {start["pid"] for start in search.starts()}
    return [worker for worker in workers(search) if worker.pid in pids]


def kill_a_worker(search, chance, among=workers):
    victim = chance.choice(search.wait_for(lambda: among(search)))
    victim.kill()
    wait_until(lambda: not is_alive(victim))
    return [victim]


def one_life(search, grid, chance):
    """Kills five times, and yields the processes that each kill must end.

    One kill is sure to hit a run. The others come at random moments, while the driver or a worker
    starts and in mid-search.
    """
    search.start(*grid)
    time.sleep(chance.uniform(0, 4))
    yield search.kill_driver()
    search.hold(from_seed=0)
    search.start(*grid)  # The dead driver's lock is still there.
    yield kill_a_worker(search, chance, among=workers_that_have_trained)
    search.release()
    in_mid_search(search, chance)
    yield kill_a_worker(search, chance)
    time.sleep(chance.uniform(0, 1))
    yield kill_a_worker(search, chance)
    in_mid_search(search, chance)
    yield search.kill_driver()


def in_mid_search(search, chance):
    stored = len(search.runs())
    search.wait_for(lambda: len(search.runs()) > stored)
    time.sleep(chance.uniform(0, 0.15))


@pytest.mark.ray
@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_kills_lose_nothing_and_repeat_nothing(search):
    seeds = 5 * LIVES
    grid, total = [*GRID, f"search.seeds={seeds}"], RUNS_PER_SEED * seeds
    search.set_faults(dict.fromkeys(range(seeds), "slow"))
    chance, seen, doomed = random.Random(0), [], []
    for _ in range(LIVES):
        for left in one_life(search, grid, chance):
            doomed += left
            seen.append(search.runs())
            assert len(seen[-1]) < total, "this kill came too late"
    assert len(seen) == 5 * LIVES
    search.start(*grid)
    search.ends_with(0)
    wait_until(lambda: not any(map(is_alive, doomed)))

    runs = search.runs()
    assert len(runs) == total and runs.index.is_unique
    for earlier in seen:
        assert list(runs.finished_at[earlier.index]) == list(earlier.finished_at)
    starts = search.starts()
    assert len(starts) > total, "no kill hit a run"
    for start in starts:
        assert start["at"] < runs.finished_at[tuple(start["run"])].timestamp(), "a stored run reran"
    assert pd.read_parquet(search.out / "attempts").empty

    curves = pd.read_parquet(search.out / "curves")
    search.set_faults({})
    search.out = search.folder / "undisturbed"
    search_here(search.out, *grid, spec=search.spec)
    costs = ["seconds", "predict_seconds", "finished_at"]
    undisturbed = search.runs().drop(columns=costs)
    pd.testing.assert_frame_equal(runs.drop(columns=costs), undisturbed, check_exact=True)
    assert set(undisturbed.status) == {"ok"} and undisturbed.val_loss.nunique() == len(curves)
