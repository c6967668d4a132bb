"""What the general recipes settle for themselves: a probe to start from, and balanced classes."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from raydg import train
from raydg.analysis import best_configs
from raydg.spec.load import load_spec
from raydg.spec.recipes import RECIPES
from raydg.spec.studies import plan_studies
from tests.methods.runs import on_cpu  # noqa: F401
from tests.search.searches import SPEC, search_here

SETTLED = ("head_init", "keep_probe", "freeze_bn")


def settled(*overrides):
    spec = load_spec({"data": {"root": "/nowhere"}, "methods": "erm"}, overrides)
    return tuple(getattr(plan_studies(spec, "ab")[0].train, key) for key in SETTLED)


def test_only_pretrained_weights_that_are_fine_tuned_start_from_a_probe():
    assert settled() == settled("train.head_init=probe") == ("probe", True, True)
    assert settled("train.freeze_bn=false") == ("probe", True, False)
    for other in ("weights=none", "frozen=true", "backbone=convnet", "head_init=random"):
        assert settled(f"train.{other}") == ("random", False, False)


@pytest.mark.parametrize("recipe", [name for name in RECIPES if not name.startswith("general")])
def test_the_papers_recipes_settle_nothing(recipe):
    spec = load_spec({"data": {"root": "/nowhere"}, "methods": "erm", "recipe": recipe})
    assert (spec.train.head_init, spec.train.balance_classes) == ("random", False)
    probed = settled(f"recipe={recipe}", "train.head_init=probe")
    assert probed == ("probe", False, recipe in ("domainbed", "ccm-released"))


@pytest.fixture
def pretrained(tmp_path):
    torch.manual_seed(0)
    state = timm.create_model("test_resnet").state_dict()
    save_file(state, weights := tmp_path / "test_resnet.safetensors")
    return ["recipe=general", "train.backbone=test_resnet", f"train.weights={weights}"]


@pytest.mark.parametrize("method", ["erm", "swad"])
def test_fine_tuning_never_ends_below_the_probe(pretrained, method):
    def run(*overrides):
        harmful = ["train.lr=0.05", "train.eval_every=1", "data.max_per_class=12"]
        return train(SPEC | {"methods": method}, overrides=[*pretrained, *harmful, *overrides])

    kept = run()
    probe = kept.curve.iloc[0]
    assert probe.step == kept.row["checkpoint_step"] == 0 and math.isnan(probe.train_loss)
    assert kept.row["val_acc"] == probe.val_acc > kept.curve.val_acc[1:].max()
    assert kept.row["test_acc"] == run("train.lr=1e-12").row["test_acc"]
    assert run("train.keep_probe=false").row["val_acc"] < probe.val_acc


def skewed(root, sizes):
    """The rare class is a little brighter, by less than images differ among themselves."""
    noise = np.random.default_rng(0)
    for domain, (common, rare) in sizes.items():
        for label, count, level in (("common", common, 110), ("rare", rare, 135)):
            (root / domain / label).mkdir(parents=True)
            for n in range(count):
                pixels = noise.normal(noise.normal(level, 12), 20, (16, 16, 3)).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(root / domain / label / f"{n}.png")
    data = [f"data.root={root}", "data.max_per_class=null", "data.val_fraction=0.4"]
    schedule = "train={width: 8, steps: 60, eval_every: 10, optimizer: adam, lr: 0.003}"
    return [*data, schedule, "methods=erm", "space.lr=[0.003, 0.000001]", "search.seeds=1"]


def test_a_rare_class_is_learnt_and_counts_in_the_choice(tmp_path, raydg):
    spec = [*skewed(tmp_path / "set", dict.fromkeys("abt", (190, 10))), "targets=t"]
    plain = search_here(tmp_path / "plain", *spec, "train.balance_classes=false")
    assert (plain.test_acc[0], plain.val_balanced[0]) == (0.95, 0.5)
    table = " ".join(raydg("table", tmp_path / "plain")[1].split())
    assert "erm 95.0 95.0" in table and "erm, balanced 50.0 50.0" in table
    assert "50.0 against 95.0 (erm on t)" in " ".join(raydg("best", tmp_path / "plain")[1].split())
    csv = pd.read_csv(io.StringIO(raydg("table", tmp_path / "plain", "--format", "csv")[1]))
    assert list(csv.balanced) == [50, 50]

    runs = search_here(tmp_path / "out", *spec)
    (winner,) = best_configs(tmp_path / "out").itertuples()
    assert (winner.selection, winner.score) == ("balanced", runs.val_balanced.max())
    assert winner.score > 0.7
    assert "Classes were weighted equally for erm" in " ".join(
        raydg("table", tmp_path / "out")[1].split()
    )


def test_each_studys_own_sources_decide_whether_classes_are_balanced(tmp_path, raydg):
    spec = skewed(tmp_path / "set", {"a": (8, 8), "b": (8, 8), "t": (80, 4)})
    runs = search_here(tmp_path / "out", *spec, "targets=[a, t]", "train.steps=2")
    balanced = {
        r.target: json.loads(r.config)["train"]["balance_classes"] for r in runs.itertuples()
    }
    assert balanced == {"a": True, "t": False}
    assert list(best_configs(tmp_path / "out").selection) == ["balanced", "source"]
    assert "(erm on a) and by source validation accuracy (erm on t)" in " ".join(
        raydg("table", tmp_path / "out")[1].split()
    )
