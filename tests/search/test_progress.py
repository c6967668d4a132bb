import logging
from types import SimpleNamespace

from raydg.search import progress
from raydg.search.progress import FeatureProgress, Progress
from tests.search.searches import search_here
from tests.search.simulated import new_study, row


def test_a_log_gets_news_at_once_and_the_same_line_seldom(monkeypatch, capsys):
    study = new_study("search.trials=1")
    study.add_trial(study.plan.first)
    with progress.Progress([study]) as shown:
        for now in range(0, 400, 20):
            monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda now=now: now))
            if now == 340:
                study.record(row(study.start_next(), None))
            shown.show(workers=1)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["0 of 10 runs done"] * 2 + ["1 of 10 runs done, 1 failed"]


def test_the_time_left_says_when_it_is_a_guess():
    def finish_a_run(study, seconds):
        study.add_trial(study.plan.first)
        study.record(row(study.start_next(), 0.5) | {"seconds": seconds})

    studies = [new_study(f"methods={name}", "search.trials=1") for name in ("erm", "faft")]
    finish_a_run(studies[0], 2)
    guess = "about 19 s left, if the methods not yet timed are as fast"
    assert progress.headline(studies, workers=2) == f"1 of 20 runs done; {guess}"
    finish_a_run(studies[1], 8)
    assert progress.headline(studies, workers=2) == "2 of 20 runs done; about 45 s left"


def test_the_wait_for_a_decoder_is_explained_once(tmp_path, caplog):
    caplog.set_level(logging.INFO, "raydg")
    for seeds in (1, 2):
        search_here(tmp_path, "methods=[fast]", f"search.seeds={seeds}")
    assert caplog.text.count("Preparing the decoder of fonts, handwriting") == 1


def test_features_that_runs_wait_for_have_a_line_of_their_own(capsys):
    features = FeatureProgress()
    progress = Progress([new_study()], features)
    for images in (256, 1000):
        features.expect(images)
    features.finish(256)
    progress.show(2, now=True)
    assert "Features of 256 of 1,256 images and views due so far; about" in capsys.readouterr().err
    features.finish(1000)
    progress.show(2, now=True)
    assert "Features" not in capsys.readouterr().err
