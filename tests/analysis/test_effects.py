import math
import random

import pytest

from raydg.analysis import parameter_effects
from raydg.errors import InputError
from tests.analysis.folders import Search

pytest.importorskip("statsmodels", reason="the `effects` extra is not installed")

SPACE = {"beta": {"low": 0.0, "high": 0.8}, "lr": {"low": 1e-4, "high": 1e-2, "log": True}}


def drawn(trials):
    draw = random.Random(0)
    return [{"beta": draw.uniform(0, 0.8), "lr": 10 ** draw.uniform(-4, -2)} for _ in range(trials)]


def effects_of(search, folder):
    frame = parameter_effects(search.write(folder))
    return frame.set_index(["score", "parameter", "term"]).sort_index()


def test_planted_effects_are_found_whatever_the_targets_level(tmp_path):
    def score(run):
        peak = 1 - (math.log10(run.train.lr) + 3) ** 2
        level = {"a": 0.3, "b": 0.5, "c": 0.7}[run.target]
        return {"test_acc": level - 0.05 * run.params["beta"] + 0.02 * peak, "val_acc": 0.9}

    search = Search(score, methods=["faft"], space=SPACE, proposals=drawn(9))
    rows = effects_of(search, tmp_path)
    assert rows["mean"]["test_acc"].to_dict() == pytest.approx(
        {
            ("beta", "high - low"): -4,
            ("beta", "middle - ends"): 0,
            ("lr", "high - low"): 0,
            ("lr", "middle - ends"): 2,
        },
        abs=1e-9,
    )
    assert rows["mean"]["val_acc"].abs().max() < 1e-9
    assert set(rows.trials) == {30}


def test_the_interval_by_hand(tmp_path):
    def score(run):
        scatter = {"a": 0.01, "b": -0.01}[run.target]
        return {"test_acc": 0.5 + (run.params["k"] == 2) * (0.1 + scatter)}

    keys = {"methods": ["faft"], "targets": ["a", "b"], "space": {"k": [2, 3]}}
    rows = effects_of(Search(score, proposals=[{"k": 2}], **keys), tmp_path)
    (row,) = rows.loc["test_acc"].itertuples()
    # Four residuals of 0.5 at leverage 3/4 give an error of 2, on one degree of freedom.
    assert (row.mean, row.high - row.mean) == pytest.approx((-10, 2 * 12.7062), abs=1e-3)


def test_noise_is_not_called_an_effect(tmp_path):
    rows = effects_of(Search(methods=["faft"], space=SPACE, proposals=drawn(19)), tmp_path)
    assert len(rows) == 8 and ((rows.low < 0) & (rows.high > 0)).all()


def test_without_a_target_there_is_only_validation(tmp_path):
    search = Search(methods=["faft"], space=SPACE, proposals=drawn(19), targets="none")
    assert set(parameter_effects(search.write(tmp_path)).score) == {"val_acc"}


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        (lambda: Search(space=SPACE, proposals=drawn(9)).prune(3, after=1), "Racing stopped"),
        (lambda: Search(targets="a"), "enough varied trials"),
        (lambda: Search(space=SPACE, methods=["faft"]), "enough varied trials"),
    ],
)
def test_trials_that_cannot_answer_are_refused(tmp_path, search, cause):
    with pytest.raises(InputError, match=cause):
        parameter_effects(search().write(tmp_path))
