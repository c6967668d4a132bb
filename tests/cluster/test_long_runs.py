"""Runs that are interrupted in the middle, on real Ray."""

import math
import random
import re
import time

import pandas as pd
import pytest

from tests.cluster.searches import raydg
from tests.cluster.test_kills import kill_a_worker, workers_that_have_trained
from tests.cluster.test_three_nodes import preempt
from tests.search.searches import search_here

pytestmark = [pytest.mark.ray, pytest.mark.cluster]
STEP_SECONDS = 0.05
COSTS = ["seconds", "predict_seconds", "finished_at"]


def long_runs(search, seeds, steps):
    search.set_faults(dict.fromkeys(range(seeds), "long"))
    return [f"search.seeds={seeds}", "space={}", f"train.steps={steps}", "train.eval_every=20"]


def after_steps(search, count):
    taken = len(search.steps())
    search.wait_for(lambda: len(search.steps()) >= taken + count)


def assert_as_if_undisturbed(search, words):
    runs, curves = search.runs(), pd.read_parquet(search.out / "curves")
    assert not (search.out / "states").exists() and set(runs.status) == {"ok"}
    search.set_faults({})
    search.out = search.folder / "undisturbed"
    search_here(search.out, *words, spec=search.spec)
    undisturbed = search.runs().drop(columns=COSTS)
    pd.testing.assert_frame_equal(runs.drop(columns=COSTS), undisturbed, check_exact=True)
    pd.testing.assert_frame_equal(curves, pd.read_parquet(search.out / "curves"), check_exact=True)


def test_a_search_that_is_told_to_stop_saves_its_run_and_shows_how_far_it_is(search):
    words = long_runs(search, seeds=1, steps=140)
    search.start(*words, "--tensorboard")
    search.wait_for(lambda: [*search.out.glob("tensorboard/steered/fonts/trial-0/seed-0/*")])
    search.driver.terminate()
    assert "Saving 1 run" in search.ends_with(1)
    (state,) = search.out.glob("states/*")
    saved, taken = int(state.name.split("-")[2]), len(search.steps())
    assert taken - 20 <= saved < 140
    search.start(*words)
    search.ends_with(0)
    assert search.steps()[taken:] == [(0, step) for step in range(saved, 140)]
    assert search.runs().seconds.item() > 140 * STEP_SECONDS
    assert_as_if_undisturbed(search, words)


@pytest.mark.timeout(900)
def test_ten_kills_in_mid_run_cost_one_interval_each(search):
    words, chance, interval = long_runs(search, seeds=2, steps=300), random.Random(0), 1.5
    words += [f"resources.checkpoint_minutes={interval / 60}", "resources.retries=1"]
    search.start(*words)
    for kill in range(10):
        after_steps(search, chance.randint(45, 60))
        if kill % 3 == 2:
            search.kill_driver()
            search.start(*words)
        else:
            kill_a_worker(search, chance, among=workers_that_have_trained)
    search.ends_with(0)
    steps = search.steps()
    assert len(set(steps)) == 600 and len(search.starts()) >= 11
    assert 0 < len(steps) - 600 <= 10 * math.ceil(interval / STEP_SECONDS)
    assert_as_if_undisturbed(search, words)


def test_a_node_with_notice_hands_its_run_to_another_with_no_shared_disk(search, cluster, add_node):
    notice, words = search.folder / "notice", long_runs(search, seeds=1, steps=500)
    first = add_node("first", 1, RAYDG_NOTICE=notice)
    search.start(f"--address={cluster.address}", *words, "resources.gpus_per_run=1")
    shown = r"trial 0, seed 0: step \d+ of 500, validation [\d.]+%, about \d+ s left"
    search.wait_for(lambda: re.search(shown, raydg("status", search.out).stdout))
    notice.touch()
    (state,) = search.wait_for(lambda: [*search.out.glob("states/[!.]*")])
    preempt(cluster, first)
    time.sleep(1)
    taken, second = len(search.steps()), add_node("second", 1)
    search.ends_with(0)
    assert [start["node"] for start in search.starts()] == [first.node_id, second.node_id]
    assert search.steps()[taken] == (0, int(state.name.split("-")[2]))
    assert_as_if_undisturbed(search, words)
