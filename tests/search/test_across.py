"""Arms that compete, and a limit on the time of the whole command."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import raydg
from raydg import load_model
from raydg.analysis import best_configs
from raydg.cluster.capacity import Allocation
from raydg.cluster.nodes import Nodes, Shape
from raydg.results.folder import Folder
from raydg.results.manifest import read_manifest
from raydg.results.screens import Screen, screen_name
from raydg.results.trials import Run, Trial, best_arm, own_winner
from raydg.search import clock
from raydg.search.dispatch import Dispatch
from raydg.search.worker import Worker
from raydg.spec.schema import SearchSpec
from raydg.training.frozen import extractor
from raydg.training.frozen.parts import parts_of
from raydg.training.prepare.inputs import _effective_images
from tests.search.searches import SPEC, search_here, write_images

WIDE = {"backbone": "convnet", "frozen": True, "width": 64, "image_size": 32, "label": "wide"}
BLIND = {"backbone": "convnet", "frozen": True, "width": 1, "image_size": 16, "label": "blind"}
PROBE = {"name": "erm", "label": "probe", "train": {"head_init": "probe", "neck": 0, "steps": 0}}
ACROSS = {
    "data": {"root": "demo://digits", "max_per_class": 10},
    "methods": [PROBE | {"space": {}}],
    "backbones": [BLIND, WIDE],
    "targets": ["photos"],
    "train": {"precision": "float32", "checkpoint": "last"},
    "search": {"across": True, "trials": 4, "seeds": 2},
    "resources": SPEC["resources"],
}


def closed(out):
    return {plan.method: plan.closed for plan in read_manifest(Folder(out)).studies}


def test_a_backbone_that_trails_on_the_sample_makes_no_pass(tmp_path, monkeypatch):
    passed, extract = set(), extractor._extracted

    def recording(part, device):
        passed.add(part.extraction.train.width)
        return extract(part, device)

    monkeypatch.setattr(extractor, "_extracted", recording)
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    runs = search_here(tmp_path / "out", spec=ACROSS, workers=2)
    assert (set(runs.method), passed) == ({"probe@wide"}, {64})
    assert closed(tmp_path / "out")["probe@blind"].startswith("weeded out on")
    wide, blind = raydg.leaderboard(tmp_path / "out").itertuples()
    assert (wide.method, wide.trials, blind.trials) == ("probe@wide", 1, 0)
    assert wide.sample_acc > blind.sample_acc and wide.feature_seconds > 0 and wide.ms_per_image > 0
    assert wide.megabytes == pytest.approx(4 * (3 * 64 + 3) * 64 * 9 / 1e6, rel=0.1)
    model = raydg.load_model(tmp_path / "out/models/best/photos")
    assert model.card.members[0].config.method == "probe@wide"
    monkeypatch.setattr(Worker, "work", None)  # The same command has nothing left to do.
    assert len(search_here(tmp_path / "out", spec=ACROSS)) == len(runs)
    assert closed(tmp_path / "out")["probe@blind"].startswith("weeded out on")


def test_the_target_decides_nothing_between_arms(tmp_path):
    def outcome(name, *scrambled):
        root = write_images(tmp_path / name, *scrambled)
        runs = search_here(tmp_path / f"{name}-out", f"data.root={root}", spec=ACROSS)
        screens = (
            json.loads(one.read_text()) for one in (tmp_path / f"{name}-out/screens").iterdir()
        )
        right = sorted(list(screen["right"].values()) for screen in screens)
        return list(runs.method), list(runs.val_loss), closed(tmp_path / f"{name}-out"), right

    assert outcome("usual") == outcome("scrambled", "photos")


def test_the_budget_flows_to_the_arm_that_leads(tmp_path):
    rates = {"good": [0.01, 0.02, 0.015, 0.005], "idle": [1e-9, 2e-9, 3e-9, 4e-9]}
    methods = [{"name": "erm", "label": name, "space": {"lr": lr}} for name, lr in rates.items()]
    spec = ACROSS | {"methods": methods, "backbones": [WIDE | {"head_init": "random"}]}
    runs = search_here(tmp_path, "train.steps=30", "methods.1.train.steps=1", spec=spec)
    per_trial = runs.groupby(["method", "trial"]).size()
    assert (len(per_trial["good@wide"]), list(per_trial["idle@wide"])) == (4, [2, 1])
    assert closed(tmp_path) == {"good@wide": None, "idle@wide": "it trailed good@wide"}


def test_the_winners_as_a_spec_give_a_model_of_all_domains(tmp_path, raydg):
    tuned = {"name": "erm", "train": {"steps": 5}, "space": {"lr": [1e-9, 0.01]}}
    own = {"name": "erm", "label": "own", "recipe": "general-convnet", "image_size": 16}
    own |= {"train": {"backbone": "convnet", "width": 8, "steps": 2}, "space": {}}
    spec = ACROSS | {"methods": [tuned, own], "targets": ["photos", "fonts"]}
    search_here(tmp_path / "tuned", "search.seeds=1", spec=spec)
    printed = raydg("best", tmp_path / "tuned", "--format", "yaml")[1]
    (winners := tmp_path / "winners.yaml").write_text(printed)
    runs = search_here(tmp_path / "ship", "targets=none", spec=winners).set_index("method")
    assert dict(runs.recipe) == {"erm@wide": "general-frozen", "own": "general-convnet"}
    chosen = yaml.safe_load(printed)["methods"][0]["per_target"]["none"]["space"]
    assert json.loads(runs.params["erm@wide"]) == chosen
    model = load_model(tmp_path / "ship/models/best/none")
    assert len(model.card.members[0].config.sources) == 3
    winners.write_text(raydg("best", tmp_path / "ship", "--format", "yaml")[1])
    assert "2 runs in 2 studies" in raydg("plan", winners)[1]


def test_a_refitted_model_is_the_run_on_training_and_validation_images_together(tmp_path):
    def head(name, *overrides):
        search_here(tmp_path / name, *overrides, spec=ACROSS | {"backbones": [WIDE]})
        return raydg.load_model(tmp_path / name / "models/best/photos")

    usual, refitted = head("usual"), head("refitted", "search.refit=true")
    assert refitted.card.scores == usual.card.scores
    resplit = head(
        "resplit", "search.refit=true", "data.val_fraction=0.5", "data.max_per_class=null"
    )
    whole = head("whole", "search.refit=true", "data.max_per_class=null")
    usual, refitted, resplit, whole = (
        model.members[0].method.network.normalise.mean
        for model in (usual, refitted, resplit, whole)
    )
    assert whole.allclose(resplit, atol=1e-6) and not usual.allclose(refitted, atol=1e-6)


@pytest.fixture
def minutes(monkeypatch):
    """A clock on which a run of ERM takes a minute, and any other run three."""
    now, work = SimpleNamespace(minutes=0), Worker.work

    def timed(job, transfer):
        report, taken = work(job, transfer), 1 if job.run.algorithm == "erm" else 3
        now.minutes += taken
        return replace(report, measured=report.measured | {"seconds": 60.0 * taken})

    fake = SimpleNamespace(monotonic=lambda: 1 + 60.0 * now.minutes)
    for module in (clock, "raydg.search.driver"):
        monkeypatch.setattr(f"{getattr(module, '__name__', module)}.time", fake)
    monkeypatch.setattr(Worker, "work", timed)
    return now


def test_the_limit_covers_the_finishing_and_is_shared_by_time(tmp_path, minutes, raydg):
    words = ["space.lr={low: 0.001, high: 0.1}", "search.trials=99", "search.seeds=1"]
    words += ["search.confirm_seeds=2", "search.save_models=true", "search.max_hours=1"]
    runs = search_here(tmp_path, *words)
    assert 54 <= minutes.minutes <= 60
    spent = runs.groupby("method").seconds.sum() / 60
    assert abs(spent["erm"] - spent["faft"]) <= 4
    assert (runs.phase == "confirm").sum() == 4 and len(list(tmp_path.glob("models/*/*/*"))) == 2
    means = runs[runs.phase == "search"].groupby(["method", "trial"]).val_acc.mean()
    assert best_configs(tmp_path).set_index("method").trial["faft"] == means["faft"].idxmax()
    assert "provisional" not in raydg("table", tmp_path)[1]
    assert len(search_here(tmp_path, *words)) > len(runs) and minutes.minutes <= 120


def test_an_arm_that_turns_out_too_slow_is_left_for_a_later_command(tmp_path, minutes):
    words = ["search={across: true, trials: 1, seeds: 4, max_hours: 0.2}"]
    runs = search_here(tmp_path, *words)
    assert (
        runs.groupby("method").size().to_dict() == {"erm": 4, "faft": 1} and minutes.minutes <= 12
    )
    assert "no time" in closed(tmp_path)["faft"]
    assert raydg.load_model(tmp_path / "models/best/photos").card.members[0].config.method == "erm"
    assert len(search_here(tmp_path, *words, "search.max_hours=1")) == 8


def test_no_time_is_kept_for_the_model_of_an_arm_that_was_left(tmp_path, minutes):
    words = ["space.lr={low: 0.001, high: 0.1}", "train.steps=1", "search.sampler=random"]
    words += ["search={across: true, trials: 9, seeds: 2, max_hours: 0.17}"]
    runs = search_here(tmp_path, *words)
    assert (runs.method == "faft").sum() == 1 and (runs.method == "erm").sum() > 2
    assert minutes.minutes <= 10.2


def test_an_arm_spends_the_cluster_s_time_by_the_part_of_it_that_a_run_takes(minutes):
    def study(arm, seconds):
        plan = SimpleNamespace(method=arm, train=SimpleNamespace(frozen=False))
        unset = {"trials": [], "rivals": (), "runs_promised": int}
        return SimpleNamespace(plan=plan, seconds=seconds, rows=[1], **unset)

    heavy, light = study("heavy", 100), study("light", 100)
    hour = clock.Clock(SearchSpec(max_hours=1), [heavy, light], started=1)
    hour.workers = {"heavy": 1, "light": 4}
    assert (hour.spent(heavy), hour.spent(light)) == (100, 25)
    assert hour.has_time_for(light, 130) and not hour.has_time_for(heavy, 40)


def test_a_first_run_that_never_ends_is_dropped_in_time_for_the_model(
    tmp_path, minutes, monkeypatch
):
    def one_worker(plan, schedule, *_):
        node = Allocation(1, 0, None, lambda: Nodes([Shape(1, 0)], []))
        dispatch, ended = Dispatch(schedule, {"erm": node, "faft": node}, None), []
        while job := dispatch.next_job("ticket"):
            dispatch.start("ticket", "here")
            while job.arm == "faft" and not ended:
                minutes.minutes += 0.25
                dispatch.end_workers(ended.append)
            if job.arm == "erm":
                dispatch.finish("ticket", Worker.work(job, SimpleNamespace(send=id)))

    monkeypatch.setattr("raydg.search.driver._run_on_ray", one_worker)
    runs = raydg.run_search(
        SPEC, tmp_path, ["search={across: true, trials: 1, seeds: 2, max_hours: 0.2}"]
    )
    assert set(runs.method) == {"erm"} and 11 <= minutes.minutes <= 12.25
    assert raydg.load_model(tmp_path / "models/best/photos").classes


def trials(*scores, images=24, cautious=True):
    search = SearchSpec(seeds=1, cautious=cautious)
    runs = (Run(0, "search", "ok", None, acc, loss, 0, 0, 0) for acc, loss in scores)
    return [Trial(n, {}, search, 0, None, [run], images) for n, run in enumerate(runs)]


def test_a_cautious_search_keeps_the_default_unless_a_trial_leads_by_more_than_the_noise():
    scores = [(22 / 24, 0.3), (23 / 24, 0.2), (23 / 24, 0.1)]
    assert own_winner(trials(*scores)).number == 0
    assert own_winner(trials(*scores, images=2400)).number == 2
    assert own_winner(trials(*scores, cautious=False)).number == 1


def test_a_tiny_domain_makes_a_mean_over_domains_as_noisy_as_a_few_images():
    domains, labels = np.repeat([0, 1, 2], [3000, 3000, 6]), np.arange(6006) % 2
    data = SimpleNamespace(domain_ids=domains, labels=labels, is_val=np.arange(6006) < 40)
    objectives = ("val_acc", "val_balanced", "lodo", "lodo_balanced")
    assert [_effective_images(data, domains >= 0, one) for one in objectives] == [40, 40, 54, 54]


def test_no_further_backbone_is_screened_once_the_time_has_passed(tmp_path):
    runs = search_here(tmp_path, "search.max_hours=1e-9", spec=ACROSS)
    assert set(runs.method) == {"probe@blind"} and len(list(tmp_path.glob("screens/*"))) == 1


@pytest.mark.parametrize(("seconds_of_the_other", "starts"), [(9.0, True), (0.5, False)])
def test_views_leave_half_of_the_time_only_to_a_cheaper_arm(
    tmp_path, monkeypatch, seconds_of_the_other, starts
):
    """The views of the wide backbone take two thirds of the time."""

    def asking(plan, schedule, *_):
        search = schedule.search
        for study in search.studies:
            seconds = 1.0 if study.plan.method.endswith("wide") else seconds_of_the_other
            search.add_screen(
                screen_name(study.plan), Screen(right={0: True}, seconds_per_image=seconds)
            )
        arms = {study.plan.method: study for study in search.studies}
        for name in ("probe@wide", "probe@blind"):
            arms[name].add_trial(arms[name].plan.first)
        views = arms["multiview@wide"]
        needed = search.clock.feature_seconds(parts_of(search.first_run(views)))
        search.clock._deadline = clock.time.monotonic() + 1.5 * needed
        assert search._has_time_for(views, views.plan.first) == starts
        raise KeyboardInterrupt

    monkeypatch.setattr("raydg.search.driver._run_on_ray", asking)
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    with pytest.raises(KeyboardInterrupt):
        raydg.run_search(ACROSS | {"methods": [*ACROSS["methods"], "multiview"]}, tmp_path / "out")


def test_views_on_the_leading_backbone_come_before_one_that_trails_a_little(tmp_path, monkeypatch):
    def answers(run, _):
        return {image: image > 0 or run.train.width == 64 for image in range(50)}, 0.0

    monkeypatch.setattr("raydg.training.frozen.screening.screen", answers)
    spec = ACROSS | {"methods": [{"name": "multiview", "space": {}}, *ACROSS["methods"]]}
    runs = search_here(
        tmp_path, "search.seeds=1", "train.steps=2", "data.max_per_class=3", spec=spec
    )
    assert list(runs.sort_values("finished_at").method) == [
        f"{method}@{backbone}"
        for backbone in ("wide", "blind")
        for method in ("probe", "multiview")
    ]


def test_a_tie_between_arms_goes_to_the_lower_loss():
    assert best_arm(dict(zip("abc", [None, *trials((1, 0.2), (1, 0.1))], strict=True))) == "c"
