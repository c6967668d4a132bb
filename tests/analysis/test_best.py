import json

import pytest
import yaml

from raydg import best_configs
from raydg.results.files import code_file
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from tests.analysis.folders import Search


def test_json_has_the_winner(tmp_path, raydg):
    def score(run):
        return {"val_acc": [0.5, 0.75, 0.6][run.trial], "test_acc": run.seed / 4}

    Search(score, methods="faft", targets="b").write(tmp_path)
    (winner,) = json.loads(raydg("best", tmp_path, "--format", "json")[1])
    expected = {"dataset": "toy", "method": "faft", "target": "b", "trial": 1, "val_acc": 0.75}
    assert winner.items() >= (expected | {"test_acc": 0.25, "selection": "source"}).items()
    assert (winner["params"]["beta"], winner["params"]["k"]) == (0.1, 3)


def test_ties_are_judged_seed_by_seed(tmp_path):
    # Trial 1 trails by little but on every seed; trial 2 trails by more, but not steadily.
    scores = [[0.50, 0.70, 0.90], [0.490, 0.691, 0.889], [0.55, 0.60, 0.85]]

    def tied(seeds):
        def score(run):
            return {"val_acc": scores[run.trial][run.seed % 3]}

        folder = Search(score, methods="faft", search={"seeds": seeds}).write(tmp_path / str(seeds))
        return best_configs(folder).tied_trials[0]

    assert (tied(5), tied(4)) == ([2], [1, 2])


def test_yaml_plans_exactly_the_winners(tmp_path, raydg):
    own = {"train": {"steps": 7}, "style": {"steps": 3}, "space": {"alpha": 0.3}}
    methods = ["erm", {"name": "fagt-ccm", "label": "no", "per_target": {"NULL": own}}]
    space = {"beta": {"low": 0.0, "high": 0.9}, "lr": {"low": 1e-6, "high": 1.0, "log": True}}
    proposals = [{"beta": 0.1 + 0.2, "lr": 1e-5}, {"beta": 1 / 3, "lr": 0.5}]
    domains = ("null", "038", "a: b")
    search = Search(methods=methods, space=space, proposals=proposals, domains=domains)
    folder = search.write(tmp_path / "search")
    (spec := tmp_path / "best.yaml").write_text(raydg("best", folder, "--format", "yaml")[1])
    plans, winners = plan_studies(load_spec(spec), domains), best_configs(folder)
    assert len(set(winners.trial)) > 1
    for plan, before, params in zip(plans, search.manifest.studies, winners.params, strict=True):
        assert (plan.first, plan.trials) == (params, 1)
        kept = {"method", "target", "train", "style"}
        assert plan.model_dump(include=kept) == before.model_dump(include=kept)


@pytest.mark.parametrize("selection", ["source", "oracle"])
def test_with_no_target_the_yaml_takes_the_winner_that_led_by_most(tmp_path, raydg, selection):
    on_sources = {"a": [0.9, 0.95, 0.9], "b": [0.5, 0.4, 0.7], "c": [0.8, 0.7, 0.7]}

    def score(run):
        return {"val_acc": on_sources[run.target][run.trial], "test_acc": float(run.trial == 1)}

    method = {"name": "faft", "per_target": {"B": {"train": {"steps": 7}}}}
    folder = Search(score, methods=[method]).write(tmp_path / "search")
    printed = raydg("best", folder, "--format", "yaml", "--selection", selection)[1]
    (spec := tmp_path / "best.yaml").write_text(printed)
    (plan,) = plan_studies(load_spec(spec, ["targets=none"]), "abc")
    assert (plan.first["beta"], plan.train.steps, plan.trials) == (0.6, 7, 1)
    assert "# With targets=none, a method takes" in printed


def test_yaml_leaves_out_a_method_that_lacks_a_winner(tmp_path, raydg):
    search = Search().drop(lambda row: (row["method"], row["target"]) == ("faft", "b"))
    _, out, errors = raydg("best", search.write(tmp_path / "some"), "--format", "yaml")
    assert [method["name"] for method in yaml.safe_load(out)["methods"]] == ["erm"]
    assert "faft is left out: on b, no run has finished" in errors
    empty = search.drop(lambda row: True).write(tmp_path / "none")
    assert raydg("best", empty, "--format", "yaml")[:2] == (2, "")


@pytest.mark.parametrize("format", ["text", "json", "yaml"])
def test_a_users_own_parameter_is_shown(tmp_path, raydg, format):
    method = tmp_path / "own.py"
    method.write_text(
        "from raydg.spec.methods import Declaration, Param\n"
        "class Own:\n    declares = Declaration({'smoothing': Param(0.1)})\n"
    )
    search = Search(
        lambda run: {"val_acc": run.params["smoothing"]},
        methods=[str(method)],
        space={"smoothing": [0.1, 0.375]},
        proposals=[{"smoothing": 0.375}],
    )
    folder = search.write(tmp_path / "search")
    out = raydg("best", folder, "--format", format)[1]
    assert "smoothing" in out and "0.375" in out
    if format == "yaml":
        copy = folder / code_file(search.manifest.studies[0].fingerprints.code)
        assert yaml.safe_load(out)["methods"][0]["file"] == str(copy)
