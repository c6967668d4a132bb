"""How many threads `auto` gives, and how they wait."""

import subprocess
import sys

import pytest

from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import local_threads

SPEC = {"data": {"root": "demo://digits"}, "recipe": "general-convnet", "methods": ["erm"]}


@pytest.mark.parametrize(
    ("overrides", "threads"),
    [
        ([], 1),
        (["methods=fast", "style.encoder=tiny"], 1),
        (["resources.cpus_per_run=3"], 3),
        (["data.image_size=128"], 8),
        (["methods=fast", "style.encoder=resnet18"], 8),
        (["train.backbone=resnet18"], 8),
    ],
)
def test_only_a_small_network_is_kept_to_one_thread(monkeypatch, overrides, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    plan = make_plan(load_spec(SPEC, overrides))
    assert local_threads(plan.spec, plan.studies[0]) == threads


@pytest.mark.parametrize(("given", "policy"), [(None, "PASSIVE"), ("ACTIVE", "ACTIVE")])
def test_threads_sleep_as_they_wait_unless_the_user_says_otherwise(monkeypatch, given, policy):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    if given:
        monkeypatch.setenv("OMP_WAIT_POLICY", given)
    code = "import os, sys, raydg; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{policy} False\n"
