"""`plan --measure` and the warning of a long search, on a clock that counts convolutions."""

import json
import os
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
import yaml

from raydg.errors import RaydgError
from raydg.methods.erm import ERM
from raydg.spec.bank import View
from raydg.training.cost import estimate, long_search, timing
from raydg.training.cost.timing import Speed, method_speed
from raydg.training.frozen.extractor import cached_extractor
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.runs import CPU, configured, on_cpu, planned  # noqa: F401
from tests.search.searches import SPEC, search_here


@contextmanager
def counting(per_image, warm_up=0):
    convolve, clock, shapes = torch.conv2d, [0.0], set()

    def timed(images, weight, *rest):
        shape = (images.shape, weight.shape, torch.is_grad_enabled())
        clock[0] += per_image * len(images) + warm_up * (shape not in shapes)
        shapes.add(shape)
        return convolve(images, weight, *rest)

    def now():
        clock[0] += 1e-6  # A run on features has no convolution, and must still take some time.
        return clock[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.nn.functional.conv2d", timed)
        patch.setattr("raydg.training.runtime.device.time", SimpleNamespace(perf_counter=now))
        yield clock


@pytest.mark.parametrize(
    "words",
    [
        ["methods=[erm, faft]", "search.lodo=true"],
        ["methods=[fagt-ccm]", "style.steps=20"],
        ["methods=[fast]", "style.reuse=2", "space={alpha: [0.5, 1], k: 2}", "search.sampler=grid"],
        ["methods=[fagt]", "train.frozen=true", "style.alphas=1", "targets=[photos, fonts]"],
    ],
    ids=["folds", "decoder", "reused views", "features"],
)
def test_plan_foretells_the_time_of_the_real_search(words, raydg, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(estimate, "_in_own_process", method_speed)
    (spec := tmp_path / "spec.yaml").write_text(yaml.safe_dump(SPEC))
    with counting(1):
        found = json.loads(raydg("plan", spec, *words, "--measure", "--json")[1])["estimate"]
    with counting(1) as clock:
        runs = search_here(tmp_path / "out", *words)
    assert set(runs.status) == {"ok"}
    assert 3600 * found["hours"] == pytest.approx(clock[0], rel=0.05)


@pytest.mark.parametrize("name", ["fast", "fast-reused"])
def test_warm_up_does_not_change_the_estimate(name):
    def times(warm_up):
        with counting(1, warm_up):
            styles = [timing.style_seconds(config, views, CPU) for views in (0, 2)]
            return [*method_speed(config, config, CPU)[:2], *styles]

    config = configured(name)
    assert times(warm_up=1e4) == pytest.approx(times(warm_up=0), rel=1e-4)


@pytest.mark.parametrize("name", ["fagt", "fast-reused"])
def test_a_slow_cpu_is_timed_on_small_batches_and_gives_the_same_speed(name, monkeypatch):
    config = configured(name, "train.batch_size=32")
    with counting(1) as brief:
        scaled = method_speed(config, config, CPU)
    monkeypatch.setattr(timing, "_quick_size", lambda *_: 1000)
    with counting(1) as long:
        whole = method_speed(config, config, CPU)
    assert scaled[:2] == pytest.approx(whole[:2], rel=1e-4)
    assert scaled.scaled and not whole.scaled and brief[0] < long[0] / 5


def test_a_method_that_needs_its_whole_batch_gets_it(monkeypatch):
    config, loss = configured("erm"), ERM.loss
    monkeypatch.setattr(
        ERM, "loss", lambda self, batch: loss(self, batch) + batch.labels.view(8).sum()
    )
    with counting(1):
        assert not method_speed(config, config, CPU).scaled


def test_the_memory_of_a_small_batch_is_scaled_up(monkeypatch):
    monkeypatch.setattr(timing, "peak_resident_bytes", lambda: 0)

    def added(batch, growth):
        trainer, _ = timing._trainer(configured("erm", "train.batch_size=32"), batch, CPU)
        return timing._peak_bytes(trainer, growth)

    assert added(2, 17) == pytest.approx(added(32, 2), rel=0.02)
    assert added(32, 2) > 32 * 24 * 16 * 16 * 4  # the first convolution's output


def test_on_a_gpu_it_reports_the_gpus_memory_and_recomputes_as_a_run_would(card, monkeypatch):  # noqa: F811
    config, real, card.reserved = configured("erm"), timing._speed, 3e9

    def on_a_small_card(first, largest, *where):
        if not (first.recompute and largest.recompute):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(first, largest, *where)

    monkeypatch.setattr(timing, "_speed", on_a_small_card)
    monkeypatch.setattr(timing, "evaluate", lambda *_: None)  # The card's numbers are not real.
    with card:
        assert method_speed(config, config, CUDA).memory_gb == 3
        refusing = config.model_copy(update={"recompute": False})
        with pytest.raises(RaydgError, match="erm: Out of GPU memory"):
            method_speed(refusing, refusing, CUDA)


def test_on_a_gpu_styles_and_features_are_timed_on_whole_batches(card, monkeypatch):  # noqa: F811
    config = configured("fast", "train.frozen=true", "style.alphas=1")
    monkeypatch.setattr(timing, "_seconds", lambda action: (action(), 64.0)[1])
    with card:
        assert [timing.style_seconds(config, views, CUDA) for views in (0, 2)] == [8, 1]
        assert timing.feature_cost(config, View("adain", "fonts", 0, 1.0), CUDA)[0] == 1
    cached_extractor.cache_clear()


@pytest.mark.parametrize(
    ("overrides", "trained", "predicted"),
    [
        # A domain has 60 images for training and 60 for validation. There are 5 steps of 8.
        ([], 40, 6 * 120 + 120),
        (["targets=none"], 40, 6 * 180),
        (["sources=[fonts]", "targets=all"], 40, 6 * 60 + 240),
        (["search.lodo=true"], 3 * 40, 6 * 120 + 120 + 2 * (6 * 60 + 240)),
        # Each of three trials runs two folds, and only the winner trains on all sources.
        (
            ["search.objective=lodo", "search.trials=3", "space.lr=[0.001, 0.01, 0.1]"],
            7 * 40,
            6 * 120 + 120 + 6 * (6 * 60 + 240),
        ),
        (["space.epochs=[1, 4]"], 5 * 120, (2 + 5) * 120 + 2 * 120),
    ],
)
def test_the_hours_count_every_image_of_every_run(monkeypatch, overrides, trained, predicted):
    monkeypatch.setattr(estimate, "_in_own_process", lambda *_: Speed(training=1e4, prediction=1))
    found = estimate.estimate_search(planned("erm", "search.seeds=1", *overrides))
    assert 3600 * found["hours"] == pytest.approx(1e4 * trained + predicted)


def test_it_tells_its_progress_and_takes_the_threads_of_openmp(monkeypatch, caplog):
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 37)  # It read the variable as it loaded.
    monkeypatch.setattr(estimate, "_in_own_process", lambda first, *_: Speed(first.threads, 0))
    with caplog.at_level("INFO", "raydg"):
        found = estimate.estimate_search(planned("erm", "resources.cpus_per_run=auto"))
    assert (found["threads"], found["methods"][0]["seconds_per_run"]) == (37, 40 * 37)
    assert "Timing erm." in caplog.text


def test_memory_is_measured_with_the_largest_batch_and_optimiser():
    space = "space={batch_size: [8, 64], optimizer: [sgd, adamw], dropout: [0, 0.5]}"
    largest = estimate._largest(planned("erm", space, "train.optimizer=sgd").studies[0])
    assert (largest["batch_size"], largest["optimizer"]) == (64, "adamw")
    only_sgd = planned("erm", "space={optimizer: [sgd]}").studies[0]
    assert estimate._largest(only_sgd)["optimizer"] == "sgd"


class Fatal:
    """Unpickling this object ends the process, as running out of memory would."""

    method = "erm"

    def __reduce__(self):
        return os._exit, (1,)


def test_a_timing_process_that_is_killed_gives_a_clear_error():
    with pytest.raises(RaydgError, match="timed erm was killed, most likely because"):
        estimate._in_own_process(Fatal(), None, CPU)


def test_a_search_that_cannot_be_long_times_nothing(monkeypatch):
    timed = []
    monkeypatch.setattr(timing, "_seconds", lambda action: timed.append(action) or 1)
    long_search.warn_if_long([(configured("fast"), 1000)], workers=1)
    assert not timed
    long_search.warn_if_long([(configured("fast"), 10**8)], workers=1)
    assert timed
