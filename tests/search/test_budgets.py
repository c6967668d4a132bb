"""A raised budget never hides what was decided, and can be lowered again."""

import json
import shutil
from unittest.mock import patch

import pandas as pd
import pytest
import yaml

from raydg import best_configs, domain_table, load_runs
from raydg.errors import InputError
from raydg.results.winner_model import winner_model
from raydg.search.jobs.base import Report
from tests.results import copies
from tests.search.searches import SPEC, search_here
from tests.shipping.models import write_image

FULL = SPEC | {
    "search": {"trials": 2, "seeds": 2, "confirm_seeds": 2, "combine": "ensemble", "save_models": 1}
}
MODELS = ["erm/photos", "faft/photos", "faft+ensemble/photos"]
RAISED = ["search.seeds=100", "search.trials=100", "search.confirm_seeds=100"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    search_here(out := tmp_path_factory.mktemp("finished") / "out", spec=FULL)
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def assert_shows(out, finished, *, provisional):
    pd.testing.assert_frame_equal(domain_table(out), domain_table(finished))
    best, expected = best_configs(out), best_configs(finished)
    pd.testing.assert_frame_equal(best.drop(columns="note"), expected.drop(columns="note"))
    assert [note.startswith("provisional") for note in best.note] == [provisional] * 2
    for model in MODELS:
        assert winner_model(out / "models" / model).name == (
            winner_model(finished / "models" / model).name
        )


@pytest.mark.parametrize("raised", RAISED)
@pytest.mark.parametrize("jobs", [0, 5])
def test_a_mistyped_budget_hides_nothing_and_the_original_command_undoes_it(
    out, finished, raydg, raised, jobs
):
    stored = search_here(out, raised, spec=FULL, jobs=jobs)
    assert_shows(out, finished, provisional=True)
    pd.testing.assert_frame_equal(search_here(out, spec=FULL), stored)
    assert_shows(out, finished, provisional=False)
    assert raydg("table", out) == raydg("table", finished)
    assert raydg("status", out)[1].startswith("10 of 10 runs done")


def test_every_command_works_meanwhile(out, raydg, tmp_path):
    for raised in ("search.seeds=100", "search.seeds=50"):
        search_here(out, raised, spec=FULL, jobs=2)
    note = "provisional: with 2 seeds, until the search is finished with 50 seeds"
    image = write_image(tmp_path / "new.png")
    for words in (["table", out], ["best", out], ["predict", out / "models/faft/photos", image]):
        status, *said = raydg(*words)
        assert status == 0 and note in " ".join(" ".join(said).split())
    said = raydg("status", out)[1]
    assert note in said and said.count("(trial ") == 2
    assert yaml.safe_load(raydg("best", out, "--format=yaml")[1])["search"]["seeds"] == 2


def test_a_finished_extension_takes_over_and_can_be_taken_back(out, finished, tmp_path):
    search_here(out, "search.seeds=3", spec=FULL)
    search_here(whole := tmp_path / "whole", "search.seeds=3", spec=FULL)
    assert_shows(out, whole, provisional=False)
    search_here(out, spec=FULL)
    assert_shows(out, finished, provisional=False)
    with pytest.raises(InputError, match=r"search\.seeds was 2 and is now 1"):
        search_here(out, "search.seeds=1", spec=FULL)


def test_another_method_does_not_bring_an_old_budget_back(out):
    search_here(out, "search.seeds=3", spec=FULL)
    before = best_configs(out)
    search_here(out, "search.seeds=3", "methods=[erm, faft, coral]", spec=FULL, jobs=2)
    pd.testing.assert_frame_equal(
        best_configs(out).head(2)[before.columns], before, check_dtype=False
    )


@pytest.mark.parametrize("raised", RAISED[:2])
def test_a_folder_that_recorded_no_earlier_budget_is_recovered(out, finished, raised):
    search_here(out, raised, spec=FULL, jobs=3)
    manifest = json.loads((out / "search.json").read_text())
    del manifest["earlier"], manifest["standing"]
    (out / "search.json").write_text(json.dumps(manifest))
    search_here(out, spec=FULL)
    assert_shows(out, finished, provisional=False)


@pytest.mark.parametrize("more", ["targets=all", "methods=[erm, faft, coral]"])
def test_a_mistaken_target_or_method_can_be_left_out_and_taken_up_again(out, finished, raydg, more):
    stored = search_here(out, more, spec=FULL, jobs=1)
    assert len(search_here(out, spec=FULL)) == len(stored) - 1
    assert raydg("table", out) == raydg("table", finished)
    pd.testing.assert_frame_equal(search_here(out, more, spec=FULL, jobs=0), stored)


def test_a_study_that_was_left_out_keeps_its_settings(out):
    search_here(out, "methods=[erm, faft, coral]", spec=FULL, jobs=1)
    search_here(out, spec=FULL)
    with pytest.raises(InputError, match=r"train\.width was 8 and is now 4 \(in coral"):
        search_here(out, "methods=[erm, faft, {name: coral, train: {width: 4}}]", spec=FULL)


def test_a_failure_beyond_the_budget_fails_no_command_and_is_not_retried(out, raydg, tmp_path):
    with patch("raydg.methods.erm.ERM.loss", side_effect=ValueError("late")):
        runs = search_here(out, "search.seeds=100", spec=FULL, jobs=1)
    assert list(runs.error.dropna()) == ["ValueError: late"]
    (spec := tmp_path / "spec.yaml").write_text(yaml.safe_dump(FULL))
    assert raydg("search", spec, "--out", out, "--retry-failed")[0] == 0
    pd.testing.assert_frame_equal(load_runs(out), runs)


def test_at_every_moment_of_an_extension_there_is_a_confirmed_winner_with_its_model(tmp_path):
    first = ["search.trials=1", "search.seeds=2"]
    moments = copies.history(tmp_path / "out", first, [], workers=3)
    seen = []
    for number, files in enumerate(moments):
        if json.loads(files["search.json"])["earlier"]:
            best = best_configs(out := copies.lay_out(files, tmp_path / str(number))).iloc[0]
            assert winner_model(out / "models/erm/photos").name == f"trial-{best.trial}.safetensors"
            assert "fresh seeds" not in best.note
            seen.append((best.trial, best.note.startswith("provisional")))
    (before, _), (after, _) = seen[0], seen[-1]
    assert before != after and seen == [(before, True)] * (len(seen) - 2) + [(after, False)] * 2
    winner_model(out / "models/erm/photos").unlink()
    assert best_configs(out).trial[0] == after


def test_racing_under_more_seeds_stops_no_trial_of_the_lowered_budget(tmp_path, monkeypatch):
    """Trial 1 wins on two seeds, and fails to on any later one."""

    def scored(job):
        run, report = job.config, made_up(job)
        accuracy = 0.5 if run.trial == 0 else 0.6 if run.seed < 2 else 0.0
        return Report(report.measured | {"val_acc": accuracy}, product=report.product)

    made_up = copies.made_up
    monkeypatch.setattr(copies, "made_up", scored)
    for seeds, winner in [(2, 1), (9, 0), (2, 1)]:
        copies.search(tmp_path, "search.trials=2", f"search.seeds={seeds}")
        assert list(best_configs(tmp_path).trial) == [winner]
    assert pd.read_parquet(tmp_path / "trials").pruned_after.max() >= 2


def test_a_search_that_ran_out_of_time_keeps_its_winner_while_it_goes_on(tmp_path):
    words = ["methods=[faft]", "search.trials=9", "search.save_models=true"]
    search_here(tmp_path, *words, "search.max_hours=1e-12")
    search_here(tmp_path, *words, "search.max_hours=5", jobs=13)
    assert winner_model(tmp_path / "models/faft/photos").name == "trial-0.safetensors"
    search_here(tmp_path, *words, "search.max_hours=1e-12")
    assert best_configs(tmp_path).note[0] == ""  # It is closed, so its winner is final.
    assert best_configs(tmp_path).trial[0] != 0
