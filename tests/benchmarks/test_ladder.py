"""The ladder's rungs are ordinary runs, and only an oracle looks at the target."""

import pandas as pd
import pytest

from benchmarks import ladder
from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.run import run
from tests.methods.runs import CPU, configured, keys, splits_of

TINY = [
    "data={root: 'demo://digits', image_size: 16, max_per_class: 6}",
    "targets=photos",
    "search.seeds=1",
    "resources.gpus_per_run=0",
    *keys("train", backbone="test_resnet", weights="none", precision="float32"),
    *keys("train", steps=5, eval_every=2, batch_size=8, lr=0.006),
    *keys("style", encoder="tiny", steps=2),
]


def test_rungs_score_as_ordinary_runs_and_a_cut_study_resumes(tmp_path):
    plan, out = make_plan(load_spec(ladder.SPEC, TINY)), tmp_path / "runs.csv"
    ladder.climb(plan, out)
    whole = out.read_text()
    out.write_text("".join(whole.splitlines(keepends=True)[:-6]))
    ladder.climb(plan, out)
    assert out.read_text() == whole

    runs = pd.read_csv(out)
    flip, _, _, mixture = (first_run(plan, study, 0) for study in plan.studies)
    in_training = mixture.model_copy(update={"params": mixture.params | {"front_door": "training"}})
    configs = {"flip": flip, "mixture in training": in_training, "mixture at test": mixture}
    for rung, config in configs.items():
        outcome, (training, mixes, _) = run(config, CPU), ladder.RUNGS[rung]
        own = runs[(runs.training == training) & (runs.mixes == mixes)]
        assert own.val_acc.tolist() == pytest.approx(outcome.curve["val_acc"])
        expected = pytest.approx(100 * outcome.measured["test_acc"])
        assert ladder.accuracies(runs, rung)["photos"] == {0: expected}


def test_only_an_oracle_picks_on_the_target_and_gains_are_paired():
    curve = [(0.5, 0.7), (0.9, 0.4), (0.9, 0.5)]
    runs = pd.DataFrame(
        {"training": training, "mixes": mixes, "target": target, "seed": seed}
        | {"val_acc": val, "test_acc": test + seed / 10 + mixes * (seed + 1) * gain}
        for training, mixes in dict.fromkeys(rung[:2] for rung in ladder.RUNGS.values())
        for target, gain in [("a", 0.0), ("b", 0.02)]
        for seed in range(3)
        for val, test in curve
    )
    rows = ladder.summary(runs).query("target == 'average'").drop_duplicates("rung")
    assert rows.accuracy.tolist() == pytest.approx([50, 50, 50, 50, 52, 82, 80])
    # The gains are 1, 2 and 3, and t is 4.303 for two degrees of freedom.
    at_test = rows.set_index("rung").loc["mixture at test", ["gain", "low", "high"]]
    assert at_test.tolist() == pytest.approx([2, -0.484, 4.484], abs=1e-3)


def test_a_sample_keeps_each_image_with_its_label_and_domain():
    images = splits_of(configured("erm")).train()
    some = ladder.sample(images, 20, seed=0)
    index = (some.rows[:, None] == images.rows).nonzero()[:, 1]
    assert len(set(index.tolist())) == 20
    assert some.labels.equal(images.labels[index])
    assert some.domains_of(index.argsort()).equal(images.domains_of(index))
