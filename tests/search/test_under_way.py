from datetime import UTC, datetime, timedelta

import pytest

from raydg.results.folder import Folder
from raydg.search import under_way
from raydg.search.progress import Progress
from raydg.search.study import read_studies
from raydg.search.under_way import StartedRun, UnderWayNote
from raydg.training.resuming.keeper import Position
from tests.search.searches import search_here


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("under-way") / "out"
    search_here(out, "methods=erm", "search.seeds=4", jobs=2)
    return Folder(out)


def started(seed, minutes_ago):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    run = {"method": "erm", "target": "photos", "trial": 0, "seed": seed, "holdout": None}
    return StartedRun(**run, node="gpu-7", started_at=at)


def test_status_and_progress_show_a_run_that_is_far_slower_than_similar_runs(folder, raydg, capsys):
    stored, slow, fresh = started(1, 90), started(2, 30), started(3, 0)
    line = "Slow: erm on photos, trial 0, seed 2, has run for 30 min on gpu-7; similar runs took"
    with UnderWayNote(folder) as note:
        note.update([stored, slow, fresh])
        out = raydg("status", folder)[1]
    assert "2 runs under way, the oldest for 30 min" in out
    assert line in out and out.count("Slow") == 1
    assert "under way" not in raydg("status", folder)[1]
    Progress(read_studies(folder)).show(1, [slow, fresh])
    assert line in capsys.readouterr().err


def test_they_show_each_runs_step_its_latest_score_and_the_time_left(folder, raydg, capsys):
    position = Position(step=1500, steps=6000, seconds_left=2700, val_acc=0.8125)
    run = started(2, 0).model_copy(update={"position": position})
    with UnderWayNote(folder) as note:
        note.update([run])
        shown = raydg("status", folder)[1]
    Progress(read_studies(folder)).show(1, [run])
    for text in (shown, capsys.readouterr().err):
        assert "seed 2: step 1,500 of 6,000, validation 81.2%, about 45 min left" in text
        assert "2 of 4 runs done; about 45 min left" in text


def test_a_killed_drivers_note_is_ignored(folder, raydg, monkeypatch):
    with UnderWayNote(folder) as note:
        note.update([started(2, 30)])
        monkeypatch.setattr(under_way, "_STALE", timedelta(0))
        assert "under way" not in raydg("status", folder)[1]
