"""Real Ray, real Optuna and real training, through the command."""

import json
import shutil

import pandas as pd
import pytest
import yaml

from raydg import best_configs
from tests.cluster.searches import raydg
from tests.search.searches import KEY, SPEC, search_here, write_images

pytestmark = pytest.mark.ray

SCORES = ["val_acc", "val_loss", "val_shifted", "test_acc"]
OVERRIDES = [
    "methods=[erm, fagt-ccm]",
    "space={alpha: {low: 0.2, high: 1}, beta: {low: 0, high: 0.9}, eta: {low: 0, high: 1}}",
    "space.k=[1, 2]",
    "space.queue_size={low: 4, high: 32}",
    "search={trials: 7, seeds: 2, objective: val_loss, racing: true, save_models: true}",
]


def runs_of(out):
    return pd.read_parquet(out / "runs").sort_values(KEY, ignore_index=True)


def test_a_search_from_spec_to_prediction(tmp_path, monkeypatch):
    """One test, because each step needs the search and a search takes a while to start."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    root = write_images(tmp_path / "real/digits")
    spec, out = tmp_path / "spec.yaml", tmp_path / "out"
    spec.write_text(yaml.safe_dump(SPEC))
    done = raydg("search", spec, f"data.root={root}", *OVERRIDES, "--out", out)
    assert done.returncode == 0, done.stderr
    runs = runs_of(out)
    assert done.stdout == raydg("table", out).stdout
    assert f"{len(runs)} of {len(runs)} runs done" in done.stderr
    assert f"{len(runs)} of {len(runs)} runs done" in raydg("status", out).stdout
    assert set(runs.status) == {"ok"}
    searched = runs[runs.method == "fagt-ccm"]
    assert (searched[["alpha", "beta", "eta", "k", "queue_size"]].nunique() > 1).all()
    assert searched.decoder_fingerprint.nunique() == 1

    # Scrambling the target changes no proposal, decoder, validation score or winner.
    # Neither does doing without Ray.
    noisy, scrambled = write_images(tmp_path / "noisy/digits", "photos"), tmp_path / "scrambled"
    search_here(scrambled, f"data.root={noisy}", *OVERRIDES)
    blind = [*KEY, "params", "decoder_fingerprint", "val_acc", "val_loss", "val_shifted"]
    pd.testing.assert_frame_equal(runs_of(scrambled)[blind], runs[blind], check_exact=True)
    assert list(best_configs(scrambled).trial) == list(best_configs(out).trial)
    assert not runs_of(scrambled).test_acc.equals(runs.test_acc)

    # A stored run replays exactly, from an empty cache, and nothing is written.
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "another-cache"))
    stored = searched.iloc[-1]
    study = ["--method", "fagt-ccm", "--target", "photos", "--json"]
    replay = raydg("train", out, *study, "--trial", stored.trial, "--seed", stored.seed)
    again = json.loads(replay.stdout)
    assert [again[name] for name in [*SCORES, "config"]] == list(stored[[*SCORES, "config"]])
    pd.testing.assert_frame_equal(runs_of(out), runs)

    # The winner's saved model scores the target as its row says, without the training data.
    target = shutil.move(tmp_path / "real" / "digits" / "photos", tmp_path / "photos")
    shutil.rmtree(tmp_path / "real" / "digits")
    shutil.rmtree(tmp_path / "another-cache")
    trial = best_configs(out).set_index("method").trial["fagt-ccm"]
    images = sorted(target.rglob("*.png"))
    model = out / f"models/fagt-ccm/photos/trial-{trial}.safetensors"
    answers = json.loads(raydg("predict", model, *images, "--json").stdout)
    right = [a["class"] == image.parent.name for a, image in zip(answers, images, strict=True)]
    row = searched[(searched.trial == trial) & (searched.seed == 0)]
    assert sum(right) / len(right) == pytest.approx(row.test_acc.item())
