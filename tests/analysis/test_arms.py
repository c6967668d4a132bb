"""The tables of a search whose arms compete."""

import json

import pytest

from raydg import best_configs, domain_table, leaderboard
from raydg.analysis import compare_methods, load_runs
from raydg.analysis.figures.captioned import CaptionedFigure
from raydg.results.feature_times import add_feature_time
from raydg.results.folder import Folder
from raydg.results.manifest import OUT_OF_TIME
from tests.analysis.folders import Search

BACKBONES = [
    {"backbone": "convnet", "frozen": True, "width": width, "image_size": size}
    for width, size in [(4, 16), (8, 32), (8, 64)]
]
TINY, SMALL, LARGE = (f"@convnet-frozen-{size}" for size in (16, 32, 64))
LEADERS = {"a": f"erm{LARGE}", "b": f"multiview{SMALL}", "none": f"multiview{SMALL}"}


def score(run):
    """The leaders' trial 0 is best on the sources, and the small ERM is best on the targets."""
    leads = run.method == LEADERS[run.target]
    own = 0.5 + 0.3 * leads - run.trial / 100
    measured = dict.fromkeys(["val_acc", "val_balanced", "holdout_balanced"], own)
    measured |= {"val_shifted": 1 - own, "seconds": 2.0, "predict_seconds": 0.001}
    measured |= {"model_bytes": 3_000_000, "run": f"{run.method}-{run.trial}-{run.seed}"}
    on_target = 0.9 if run.method == f"erm{SMALL}" else 0.6 + 0.1 * leads + run.seed**2 / 1000
    return measured | ({"test_acc": on_target} if run.targets is None else {})


def contest(targets=("a", "b"), **search):
    """The smallest backbone is weeded out, and the largest has no time for `multiview`."""
    made = Search(
        score,
        methods=["erm", "multiview"],
        backbones=BACKBONES,
        space={"beta": {"low": 0.0, "high": 0.9}, "kinds": "crop", "k": 2},
        targets=list(targets),
        search={"across": True, "seeds": 5} | search,
    )
    for i, plan in enumerate(made.manifest.studies):
        if TINY in plan.method or plan.method == f"multiview{LARGE}":
            why = f"weeded out on {i} images" if TINY in plan.method else OUT_OF_TIME
            made.manifest.studies[i] = plan.model_copy(update={"closed": why})
            made.drop(lambda row, plan=plan: row["method"] == plan.method)
            made.trials = [row for row in made.trials if row["method"] != plan.method]
    return made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return contest().write(tmp_path_factory.mktemp("contest"))


def flat(text):
    return " ".join(text.split())


def test_best_is_chosen_on_the_sources_or_by_the_rule(folder):
    best = domain_table(folder).query("method == 'best'")
    assert list(best.won_by) == [LEADERS["a"], LEADERS["b"], f"{LEADERS['a']}, {LEADERS['b']}"]
    assert list(best["mean"]) == pytest.approx([70.6] * 3)
    assert list(best_configs(folder).dropna(subset="won_by").won_by) == list(best.won_by[:2])
    assert set(domain_table(folder, "oracle").won_by.dropna()) == {f"erm{SMALL}"}
    assert domain_table(folder, "shifted").won_by.dropna().iloc[0] == f"multiview{SMALL}"
    runs = load_runs(folder)
    assert "best" in set(domain_table(runs).method)
    assert "best" not in set(domain_table(runs[runs.method != LEADERS["a"]]).method)


def test_the_table_reads_well(folder, raydg):
    out = raydg("table", folder, "--format", "markdown")[1]
    assert "| best | 70.6 ± 0.7 | 70.6 ± 0.7 | 70.6 ± 0.7 |" in out and "<u>70.6</u>" in out
    assert f"over all arms: {LEADERS['a']} on a; {LEADERS['b']} on b." in out
    assert "The time limit closed 2 of 12 studies early." in out
    assert f"3 at 32 px (multiview{SMALL})" in out
    assert "\\[2\\]" in out and "\\[3\\]" not in out
    assert not any(word in out for word in ("unequal", "like for like", "differ in", "provisional"))


def test_best_is_provisional_while_any_arm_is(tmp_path, raydg):
    key = (f"multiview{SMALL}", "a", 2)
    contest().drop(lambda r: (r["method"], r["target"], r["trial"]) == key).write(tmp_path)
    rows = json.loads(raydg("table", tmp_path, "--format", "json")[1])
    notes = [row["note"] for row in rows if row["method"] == "best"]
    assert notes == ["provisional: 1 other arm may still win", "", "provisional"]


def test_folders_share_the_row_best_only_for_different_targets(tmp_path, folder):
    a, b = (contest([target]).write(tmp_path / target) for target in "ab")
    assert domain_table([a, b]).equals(domain_table(folder))
    assert "best (a)" in set(domain_table([a, folder]).method)


def test_best_adds_no_test_to_the_corrections(tmp_path):
    across = compare_methods(contest(["a"]).write(tmp_path / "across"))
    apart = compare_methods(contest(["a"], across=False).write(tmp_path / "apart"), f"erm{SMALL}")
    assert set(across.against) == {f"erm{SMALL}", "trial 0"}
    own, best = (across[across.method == arm] for arm in (LEADERS["a"], "best"))
    assert list(best.p) == list(own.p) == list(apart[apart.method == LEADERS["a"]].p)
    assert list(best.question) == ["control"] * 2


def test_compare_shows_the_passes_and_says_which_controls_there_are(folder, raydg):
    row = compare_methods(folder, f"erm{LARGE}").query("method == 'best' and target == 'b'").iloc[0]
    assert (row.passes_per_image, row.image_size) == (3, 32)
    assert (row.against_passes_per_image, row.against_image_size) == (1, 64)
    assert (
        "3 at 32 px against 1 at 64 px" in raydg("compare", folder, "--control", f"erm{LARGE}")[1]
    )
    assert f"beat multiview{SMALL} on" in raydg("compare", folder, "--control", "multiview")[1]
    status, _, errors = raydg("compare", folder, "--control", "coral")
    assert status == 2 and f"Give --control one of erm{TINY}, " in errors


@pytest.mark.parametrize(("frozen", "passes"), [(False, 8), (True, 3)])
def test_an_ensemble_multiplies_the_passes_unless_it_is_frozen(tmp_path, frozen, passes):
    keys = {"targets": "a", "train": {"frozen": frozen}, "proposals": []}
    made = Search(search={"confirm_seeds": 2, "combine": "ensemble"}, **keys)
    found = compare_methods(made.combine("faft", "ensemble", 0, 2, test_acc=0.8).write(tmp_path))
    assert set(found.query("method == 'faft+ensemble'").passes_per_image) == {passes}


def test_the_leaderboard(tmp_path):
    made = contest()
    board = leaderboard(made.write(tmp_path)).set_index("method")
    assert set(board.index[:2]) == set(LEADERS.values())
    assert list(board.score[:3]) == pytest.approx([0.65, 0.65, 0.5])
    arm = board.loc[f"multiview{SMALL}"]
    assert (arm.wins, arm.trials, arm.passes_per_image, arm.megabytes) == (1, 6, 3, 3)
    assert arm.run_seconds == 3 * 5 * 2  # The targets' rows name the same runs.
    assert board[["ms_per_image", "feature_seconds"]].isna().all(axis=None)
    assert board.closed[f"multiview{LARGE}"] == OUT_OF_TIME
    read = made.manifest.studies[0].fingerprints
    for cost in [("plain", 9, 100), ("plain", 1, 100), ("crop", 4, 200), ("blur", 50, 100)]:
        add_feature_time(Folder(tmp_path), read, *cost)
    board = leaderboard(tmp_path).set_index("method").loc[[f"erm{SMALL}", f"multiview{SMALL}"]]
    assert list(board.feature_seconds) == [10, 14]
    assert list(board.ms_per_image) == pytest.approx([1 + 10, 1 + 3 * 10])


@pytest.mark.parametrize("targets", [["a", "b"], ["none"]])
def test_every_command_takes_dropped_arms(tmp_path, raydg, monkeypatch, targets):
    monkeypatch.setattr(CaptionedFigure, "render", lambda figure, format: b"")
    made = contest(targets, objective="lodo_balanced", lodo=True, cautious=True, seeds=2)
    out = made.write(tmp_path / "out")
    leader = LEADERS[targets[0]]
    for command in ("table", "best", "compare"):
        status, text, _ = raydg(command, out)
        assert status == 0 and f"winner over all arms: {leader}" in flat(text)
        assert "Selected by balanced leave-one-domain-out" in flat(text) and "cautious" in text
    assert ("65.0" if targets[1:] else "80.0") in raydg("leaderboard", out)[1]
    text = raydg("status", out)[1]
    assert f"The best arm on {targets[0]} is {leader}." in text and OUT_OF_TIME in text
    assert raydg("dashboard", out, "--out", tmp_path / "journal")[0] == 0
    if not targets[1:]:  # Figures are slow to draw.
        assert raydg("report", out, "--out", tmp_path / "page.html")[0] == 0
