"""A folder that format 1 wrote. Every later release must open, table and resume it as it is."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image

from raydg import best_configs, domain_table, load_runs
from raydg.errors import InputError
from raydg.methods import Param, Range
from raydg.methods.coral import CORAL
from raydg.methods.fast import FAST
from raydg.results.schema import RUNS
from raydg.training.saved import SavedModel
from tests.search.searches import search_here

STORED = Path(__file__).with_name("format-1")
RUN_COUNT, WINNERS = 15, [0, 1]


def write_shapes(root):
    """The folder's data. RandomState's numbers never change."""
    random = np.random.RandomState(0)
    for channel, domain in enumerate(["red", "green", "blue"]):
        for number in range(40):
            pixels, at = random.randint(0, 160, (16, 16, 3)).astype(np.uint8), random.randint(14)
            lines = pixels if number % 2 else pixels.swapaxes(0, 1)
            lines[at : at + 2, :, channel] = 255
            (folder := root / domain / ["upright", "flat"][number % 2]).mkdir(0o777, True, True)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    return root


def test_it_tables_what_its_rows_say():
    runs = pd.read_parquet(STORED / "runs")
    assert len(load_runs(STORED)) == len(runs) == RUN_COUNT
    confirmed = 100 * runs[runs.phase == "confirm"].groupby("method").test_acc.mean()
    table = domain_table(STORED).query("target == 'blue'").set_index("method")
    assert dict(table["mean"]) == pytest.approx(dict(confirmed))
    assert list(best_configs(STORED).trial) == WINNERS


def test_its_spec_resumes_and_extends_it(tmp_path):
    out, root = shutil.copytree(STORED, tmp_path / "out"), write_shapes(tmp_path / "shapes")
    spec, before = STORED.with_suffix(".yaml"), pd.read_parquet(STORED / "runs")
    assert len(search_here(out, f"data.root={root}", spec=spec)) == RUN_COUNT
    runs = search_here(out, f"data.root={root}", "search.trials=5", spec=spec)
    assert (runs.trial.max(), set(runs.status)) == (4, {"ok"})
    assert runs.decoder_fingerprint.nunique() == 1
    after = pd.read_parquet(out / "runs")
    pd.testing.assert_frame_equal(after[before.columns].head(RUN_COUNT), before)


def test_its_saved_models_still_score_as_they_did(tmp_path):
    images = sorted(write_shapes(tmp_path).glob("blue/*/*.png"))
    models = [SavedModel(path) for path in STORED.rglob("trial-*.safetensors")]
    assert len(models) == 2
    for model in models:
        answers = [model.card.classes[row.argmax()] for row in model.probabilities(images)]
        right = [answer == path.parent.name for answer, path in zip(answers, images, strict=True)]
        assert np.mean(right) == pytest.approx(model.card.scores["test_acc"], abs=0.03)


@pytest.fixture
def later_release(monkeypatch):
    """One in which runs have another column, and FAST a parameter that it searches by default."""
    wider = RUNS.append(pa.field("energy", pa.float64()))
    for module in list(sys.modules.values()):
        if module.__name__.startswith("raydg.") and vars(module).get("RUNS") is RUNS:
            monkeypatch.setattr(module, "RUNS", wider)
    sharpness = Param(1.0, search=Range(low=1.0, high=3.0))
    monkeypatch.setitem(FAST.declares.params, "sharpness", sharpness)
    monkeypatch.setitem(FAST.declares.by_recipe, "general-convnet", {"sharpness": 2.0})
    predict, used = FAST.predict, set()

    def sharpened(self, query):
        used.add(self.params["sharpness"])
        return (self.params["sharpness"] * predict(self, query)).log_softmax(dim=1)

    monkeypatch.setattr(FAST, "predict", sharpened)
    return used


def probabilities(root):
    images = sorted(root.glob("blue/*/*.png"))
    models = sorted(STORED.rglob("trial-*.safetensors"))
    return torch.stack([row for path in models for row in SavedModel(path).probabilities(images)])


def test_it_opens_resumes_extends_and_predicts_with_a_new_column_and_parameter(tmp_path, request):
    out, root = shutil.copytree(STORED, tmp_path / "out"), write_shapes(tmp_path / "shapes")
    spec, rows = STORED.with_suffix(".yaml"), pd.read_parquet(STORED / "runs")
    table, predicted = domain_table(STORED), probabilities(root)
    used = request.getfixturevalue("later_release")

    assert load_runs(out).energy.isna().all()
    pd.testing.assert_frame_equal(domain_table(out), table)
    torch.testing.assert_close(probabilities(root), predicted)
    assert len(search_here(out, f"data.root={root}", spec=spec)) == RUN_COUNT
    runs = search_here(out, f"data.root={root}", "search.trials=5", "search.seeds=3", spec=spec)
    assert (runs.trial.max(), set(runs.status), used) == (4, {"ok"}, {1.0})
    stored = pd.read_parquet(out / "runs")
    assert "energy" in stored
    pd.testing.assert_frame_equal(stored[rows.columns].head(RUN_COUNT), rows)
    with pytest.raises(InputError, match=r"space\.sharpness: fast gained .* stays at 1\.0"):
        search_here(out, f"data.root={root}", "space.sharpness=2", spec=spec)


def test_a_new_parameter_joins_the_default_space_of_new_searches_alone(tmp_path, request, raydg):
    default = ["methods=fast", "space=null", "search.seeds=1"]
    search_here(tmp_path / "old", *default, "search.trials=1")
    used = request.getfixturevalue("later_release")
    for trials in (2, 3):
        search_here(tmp_path / "old", *default, f"search.trials={trials}")
    assert used == {1.0}
    winners = tmp_path / "winners.yaml"
    winners.write_text(raydg("best", tmp_path / "old", "--format=yaml")[1])
    assert list(search_here(tmp_path / "winners", spec=winners).sharpness) == [1.0]
    assert search_here(tmp_path / "new", *default).sharpness.nunique() == 2


def test_a_search_keeps_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    def weights(out, *more):
        return list(search_here(tmp_path / out, "methods=coral", "space={}", *more).coral_weight)

    assert weights("old", "search.seeds=1") == [1.0]
    weaker = {"general-convnet": {"coral_weight": 0.25}}
    monkeypatch.setattr(CORAL, "declares", replace(CORAL.declares, by_recipe=weaker))
    assert weights("old", "targets=[photos, fonts]") == [1.0] * 4
    assert weights("new", "search.seeds=1") == [0.25]


def test_a_parameter_that_format_1_listed_as_gained_stays_fixed(tmp_path, monkeypatch):
    default = ["methods=coral", "space=null", "search.seeds=1"]
    search_here(tmp_path, *default)
    manifest = json.loads((tmp_path / "search.json").read_text())
    (study,) = manifest["studies"]
    study["predates"], study["paper"]["margin"], study["first"]["margin"] = ["margin"], 0.5, 0.5
    (tmp_path / "search.json").write_text(json.dumps(manifest))
    monkeypatch.setitem(CORAL.declares.params, "margin", Param(0.5, search=[0.5, 0.7]))
    runs = search_here(tmp_path, *default, "search.trials=3")
    assert len(runs) == 3 and "margin" not in runs
