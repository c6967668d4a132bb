"""The search, `status`, `table`, `best` and `predict` read random rows alike."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from raydg import best_configs, domain_table
from raydg.analysis.sources.loading import load_studies
from raydg.errors import InputError
from raydg.results.files import model_file
from raydg.results.folder import Folder
from raydg.results.winner_model import winner_model
from raydg.search.study import read_studies
from tests.analysis.folders import Search

TRIALS, SEEDS = 4, 2
FATES = st.sampled_from([*range(3)] * 8 + ["failed", "missing"])  # few scores, so many ties


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    objective=st.sampled_from(["val_acc", "val_shifted", "val_loss", "lodo"]),
    pruned=st.sets(st.integers(1, TRIALS - 1), max_size=2),
    data=st.data(),
)
def test_all_name_the_same_states_and_winner(raydg, objective, pruned, data):
    fates = {}

    def score(run):
        fate = fates[run.trial, run.seed, run.holdout] = data.draw(FATES)
        if fate in ("failed", "missing"):
            return {"error": fate}
        column = "holdout_acc" if run.holdout else objective.replace("lodo", "val_acc")
        return {column: fate / 10} | ({} if run.holdout else {"test_acc": run.trial / 10})

    search = Search(
        score,
        methods="faft",
        targets="a",
        proposals=[{"beta": number / 10} for number in range(1, TRIALS)],
        search={"seeds": SEEDS, "objective": objective, "racing": True},
    ).drop(lambda row: row["error"] == "missing")
    search.runs = data.draw(st.permutations(search.runs))
    for trial in pruned:  # Its later seeds may have run ahead, and failed.
        search.trials[trial]["pruned_after"] = 1

    states, totals = [], {}
    for trial in range(TRIALS):
        own = {key: fate for key, fate in fates.items() if key[0] == trial}
        required = [fate for key, fate in own.items() if key[2] or objective != "lodo"]
        faults = ("failed" in own.values(), trial in pruned, "missing" in required, True)
        states.append(["failed", "pruned", "open", "complete"][faults.index(True)])
        if states[-1] == "complete":
            total = sum(required)
            totals[trial] = total if objective == "val_loss" else -total
    best = min(totals, key=totals.get, default=None)

    with tempfile.TemporaryDirectory() as scratch:
        out = search.write(Path(scratch), rows_per_file=5)
        for trial in range(TRIALS):
            (path := out / model_file("faft", "a", trial)).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (searched,), (analysed,) = read_studies(Folder(out)), load_studies(out)
        assert [trial.state for trial in searched.trials] == states
        assert [trial.state for trial in analysed.trials.values()] == states
        status, cell = raydg("status", out)[1], domain_table(out)["mean"][0]
        if best is None:
            assert not searched.winner and "(trial" not in status
            assert best_configs(out).trial.isna().all() and cell != cell
            with pytest.raises(InputError, match="no model of the present winner"):
                winner_model(path.parent)
        else:
            assert searched.winner.number == best_configs(out).trial[0] == best
            is_scored = all(fates[best, seed, None] != "missing" for seed in range(SEEDS))
            assert f"(trial {best})" in status
            assert cell == pytest.approx(10 * best) if is_scored else cell != cell
            assert winner_model(path.parent).name == f"trial-{best}.safetensors"
