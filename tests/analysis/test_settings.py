"""Searches with `sources`, with `targets: none`, and with searched keys of `train`."""

import io
import json

import pandas as pd
import pytest

from raydg.analysis import (
    best_configs,
    compare_methods,
    domain_table,
    load_runs,
    load_studies,
    objective_quality,
    quality_tables,
    sensitivity_frame,
)
from raydg.errors import InputError
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from tests.analysis.folders import Search, by_target


def prose(output):
    return " ".join(output.split())


def two_targets(run):
    """Trial 1 wins on validation, trial 2 on `b`, and trial 0 on the mean of the targets."""
    gain = run.seed / 100 + (run.method == "faft") / 10
    b, c = [(0.5, 0.8), (0.4, 0.6), (0.7, 0.1)][run.trial]
    return {"val_acc": [0.5, 0.9, 0.6][run.trial]} | by_target(b=b + gain, c=c + gain)


def validation(run):
    return {"val_acc": [0.5, 0.8, 0.6][run.trial] + run.seed / 100}


def test_one_set_of_runs_fills_a_column_per_target(tmp_path, raydg):
    Search(two_targets, sources="a").write(tmp_path)
    table = domain_table(tmp_path)
    assert list(table.target) == ["b", "c", "average"] * 2 and set(table.sources) == {"a"}
    assert list(table["mean"]) == pytest.approx([51, 81, 66, 51, 71, 61])
    assert list(table["std"]) == pytest.approx([1] * 6)
    assert domain_table(load_runs(tmp_path)).equals(table)
    assert list(domain_table(tmp_path, "oracle")["mean"][3:]) == pytest.approx([61, 91, 76])
    assert list(compare_methods(tmp_path)["mean"]) == pytest.approx([0, -10, -5, -10, -20, -15])
    assert list(best_configs(tmp_path).test_acc) == pytest.approx([0.66, 0.61])
    assert "Trained on a alone; each run is scored on b, c." in prose(raydg("table", tmp_path)[1])


def test_other_sources_get_columns_and_tests_of_their_own(tmp_path, raydg):
    folders = [
        Search(lambda run: {"test_acc": 0.9}, targets="c").write(tmp_path / "others"),
        Search(lambda run: {"test_acc": 0.2}, targets="c", sources="a").write(tmp_path / "a"),
        Search(lambda run: {"test_acc": 0.4}, targets="c", sources="b").write(tmp_path / "b"),
        Search(validation, targets="none").write(tmp_path / "none"),
    ]
    erm = domain_table(folders).query("method == 'erm' and target != 'average'")
    assert list(erm["mean"]) == pytest.approx([90, 20, 40, 51])
    assert list(erm.sources) == ["all others", "a", "b", "all others"]
    assert list(erm.measure == "target accuracy") == [True, True, True, False]
    gaps = compare_methods(folders).query("question == 'control' and target != 'average'")
    assert list(gaps["mean"]) == pytest.approx([0, 0, 0, 30])
    page = raydg("table", *folders, "--format", "markdown")[1]
    assert "| toy: c | toy: Average | toy from a: c |" in page
    assert "the sources of toy: Source validation" in page and "It is optimistic" in page
    titles = [table.title for table in quality_tables(objective_quality(folders))]
    assert len(titles) == 3 and "toy from b" in titles[2]


def test_published_rows_never_stand_beside_other_sources(tmp_path, raydg):
    domains = ("art_painting", "cartoon", "photo", "sketch")
    Search(domains=domains, sources="photo", targets="sketch").write(tmp_path)
    _, out, errors = raydg("table", tmp_path, "--published")
    assert "published" not in out.lower() and "no rows for toy from photo" in errors


def test_without_a_target_every_output_says_validation(tmp_path, raydg):
    Search(validation, targets="none", search={"confirm_seeds": 0}).write(tmp_path)
    for command in ("table", "best", "compare"):
        status, out, _ = raydg(command, tmp_path)
        assert status == 0 and "on the sources of toy" in out.splitlines()[0]
        assert "no estimate for a new site" in " ".join(out.split())
        assert "optimistic" in out and "Average" not in out
    frame = pd.read_csv(io.StringIO(raydg("table", tmp_path, "--format", "csv")[1]))
    assert list(frame["mean"]) == pytest.approx([51, 81]) and set(frame.target) == {"none"}
    assert set(frame.measure) == {"validation accuracy, not target accuracy"}
    winners = json.loads(raydg("best", tmp_path, "--format", "json")[1])
    assert [winner["test_acc"] for winner in winners] == [None, None]
    assert sensitivity_frame(load_studies(tmp_path)).test_acc.isna().all()
    for refused in (lambda: domain_table(tmp_path, "oracle"), lambda: objective_quality(tmp_path)):
        with pytest.raises(InputError, match="holds no domain out"):
            refused()


def test_without_a_target_the_caption_has_the_objective(tmp_path, raydg):
    def score(run):
        return {"holdout_acc": 0.25} if run.holdout else {"val_acc": 0.75}

    search = {"objective": "lodo", "confirm_seeds": 2}
    Search(score, methods="erm", targets="none", search=search).write(tmp_path)
    out = prose(raydg("table", tmp_path)[1])
    assert "erm 75.0" in out and "leave-one-domain-out accuracy: 25.0 (erm)" in out
    assert "target accuracy went" not in out and best_configs(tmp_path).test_acc.isna().all()


def test_the_report_counts_runs_once_and_draws_no_target_where_there_is_none(tmp_path, raydg):
    several = Search(two_targets, methods="erm", sources="a").write(tmp_path / "several")
    none = Search(validation, methods="faft", targets="none").write(tmp_path / "none")
    assert raydg("report", several, none, "--out", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert "2 targets · 4 trials · 12 runs" in page
    assert "Source validation against each" in page and "Target accuracy against" not in page


@pytest.mark.parametrize(
    "roles", [{"sources": "a"}, {"sources": "a", "targets": "c"}, {"targets": "none"}]
)
def test_the_winners_spec_keeps_the_roles_and_the_training_keys(tmp_path, raydg, roles):
    space = {"augment": ["standard", "none"], "epochs": [2, 3], "dropout": 0.25}
    proposals = [{"augment": "none", "epochs": 3}]
    search = Search(validation, space=space, proposals=proposals, **roles)
    folder = search.write(tmp_path / "search")
    (spec := tmp_path / "best.yaml").write_text(raydg("best", folder, "--format", "yaml")[1])
    plans = plan_studies(load_spec(spec), ("a", "b", "c"))
    for plan, before in zip(plans, search.manifest.studies, strict=True):
        assert (plan.sources, plan.scored, plan.trials) == (before.sources, before.scored, 1)
        assert plan.first == before.first | proposals[0]
    assert "augment=none" in raydg("best", folder)[1]
    levels = sensitivity_frame(load_studies(folder)).query("parameter == 'augment'")
    assert list(levels.value) == ["standard", "none"] * 2


def test_like_for_like_goes_by_the_value_that_ran(tmp_path, raydg):
    def caption(name, **faft):
        methods = ["erm", {"name": "faft", **faft}]
        folder = Search(methods=methods, space={}, proposals=[], targets="a").write(tmp_path / name)
        return prose(raydg("table", folder)[1])

    assert "differ in train.augment." in caption("fixed", space={"augment": "none"})
    assert "differ" not in caption("same", train={"augment": "none"}, space={"augment": "standard"})
    searched = caption("searched", space={"augment": ["standard", "none"]})
    assert "different training keys: none (erm); augment (faft)." in searched


def test_unequal_budgets_are_said_across_folders(tmp_path, raydg):
    one = Search(methods="faft", targets="a", proposals=[]).write(tmp_path / "one")
    three = Search(methods="faft", targets="a").write(tmp_path / "three")
    for command in ("table", "compare"):
        out = prose(raydg(command, one, three)[1])
        assert "1 trial (faft (one)); 3 trials (faft (three)). The methods had unequal budg" in out
    assert "unequal" not in raydg("table", three)[1]


def test_a_data_key_that_a_folder_predates_counts_as_its_default(tmp_path, raydg):
    older = Search(methods="erm", targets="a")
    del older.manifest.spec["data"]["resize"]
    folders = [older.write(tmp_path / "older"), tmp_path / "newer"]
    newer = Search(methods="erm", targets="b")
    newer.write(folders[1])
    assert set(domain_table(folders).method) == {"erm"}
    newer.manifest.spec["data"]["resize"] = "crop"
    assert "data.resize" in raydg("table", folders[0], newer.write(tmp_path / "cropped"))[1]
