import json
import re
from importlib.metadata import version

import pytest

TINY = ["data.max_per_class=5", "train.steps=3", "style.steps=3", "resources.cpus_per_run=1"]


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("data.root=/no/such/folder", "/no/such/folder"),
        ("search.trails=3", "Did you mean 'trials'?"),
        ("methods=[fagt-cmm]", "Did you mean 'fagt-ccm'?"),
        ("targets=[fnots]", "Did you mean 'fonts'?"),
        ("space.beta=1", "outside [0, 1)"),
        ("space.beta={low: 0.5, high: 0.2}", "the range is empty"),
        ("space.k=[]", "empty"),
        ("search.objective=test_acc", "val_shifted"),
        ("train.backbone=resnet81", "Did you mean 'resnet18'?"),
    ],
)
def test_bad_input_exits_2_before_ray_starts(raydg, monkeypatch, tmp_path, override, said):
    monkeypatch.setattr("raydg.search.driver._run_on_ray", lambda *_: pytest.fail("Ray started"))
    status, out, err = raydg("search", "quickstart", *TINY, override, "--out", tmp_path / "out")
    assert (status, out) == (2, "")
    assert said in err
    assert not (tmp_path / "out").exists()


def test_plan_counts_folds_and_confirmations(raydg):
    search = "search={trials: 3, seeds: 2, lodo: true, confirm_seeds: 5}"
    plan = json.loads(raydg("plan", "quickstart", search, "--json")[1])
    assert plan["runs"] == 2 * ((1 + 3) * 2 * 3 + 2 * 5)
    assert plan["spec"]["train"]["backbone"] == "convnet"


def test_plan_prints_a_spec_that_plans_the_same(raydg, tmp_path):
    words = ["plan", "quickstart", "methods=erm", "targets=fonts"]
    summary, printed = raydg(*words)[1], raydg(*words, "--spec")[1]
    assert (
        summary
        == "# erm on fonts: 1 trial, 10 runs, searching nothing\n# At most 10 runs in 1 study\n"
    )
    assert printed.startswith(summary)
    (tmp_path / "spec.yaml").write_text(printed)
    assert raydg("plan", tmp_path / "spec.yaml", "--spec")[1] == printed


def test_version(raydg):
    assert raydg("--version")[:2] == (0, f"raydg {version('raydg')}\n")


def test_plan_prints_each_methods_measurements(raydg):
    """The times are checked against a real search in tests/training/test_estimate.py."""
    printed = raydg("plan", "quickstart", *TINY, "methods=[erm]", "--measure")[1]
    (memory_gb,) = re.findall(r"# erm: about .+ a run, ([\d.]+) GB at the space's largest", printed)
    assert 0.1 <= float(memory_gb) < 20  # torch alone takes more than 0.1 GB.
    assert printed.endswith("on one such worker, before any racing\n")


def test_train_prints_the_row_of_the_first_configuration(raydg):
    study = ["--method", "FAGT-CCM", "--target", "Fonts", "--seed", 4, "--json"]
    row = json.loads(raydg("train", "quickstart", *TINY, *study)[1])
    assert (row["status"], row["target"], row["seed"], row["alpha"]) == ("ok", "fonts", 4, 0.75)


def test_a_failed_run_exits_1_with_its_reason(raydg):
    diverging = ["train.optimizer=sgd", "train.lr=1e30", "--method=erm", "--target=fonts"]
    status, _, err = raydg("train", "quickstart", *TINY, *diverging)
    assert status == 1
    assert "not finite" in err
