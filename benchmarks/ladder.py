"""Which of the steps from plain ERM to the published FAGT carry its gain?

python -m benchmarks.ladder --root ~/data/PACS --out ladder-runs.csv [KEY=VALUE ...] > ladder.csv

Each finished run is appended to `--out`, so the same command resumes. Other settings need another
file. Unlike a search, this script scores the target at every validation, for the oracle's rung.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import torch

from raydg.analysis.statistics.paired import gaps, seed_averages, spread, t_test
from raydg.data.feed.images import ImageSet, generator_for
from raydg.methods.parts.front_door import mixtures_in, without_mixture
from raydg.spec.load import load_spec
from raydg.spec.run import RunConfig
from raydg.training.build import build_method, build_splits
from raydg.training.evaluate import evaluate
from raydg.training.prepare.inputs import Plan, make_plan
from raydg.training.prepare.single import first_run, local_device
from raydg.training.runtime.device import claim_device
from raydg.training.trainer import Trainer

SPEC = Path(__file__).parent / "specs" / "ladder.yaml"
VAL_IMAGES, TEST_IMAGES = 256, 640
RUNGS = {
    "flip": ("flip", False, "val_acc"),
    "jitter": ("jitter", False, "val_acc"),
    "views": ("views", False, "val_acc"),
    "mixture in training": ("mixture", False, "val_acc"),
    "mixture at test": ("mixture", True, "val_acc"),
    "oracle": ("mixture", True, "test_acc"),
    "flip's oracle": ("flip", False, "test_acc"),
}
"""Each rung's training, whether the mixture predicts, and the score that picks the checkpoint."""
STEPS = [
    ("flip", None),
    ("jitter", "flip"),
    ("views", "jitter"),
    ("mixture in training", "views"),
    ("mixture at test", "mixture in training"),
    ("oracle", "mixture at test"),
    ("flip's oracle", "flip"),
    ("mixture at test", "views"),
    ("mixture at test", "jitter"),
    ("oracle", "flip"),
]
"""Each row of the summary has a rung, and the rung that it is compared with."""


def sample(images: ImageSet, count: int, seed: int) -> ImageSet:
    """Draw at most `count` images. All rungs of a seed get the same ones."""
    order = torch.randperm(len(images), generator=generator_for("ladder", seed))
    index = order[:count].sort().values
    return replace(
        images,
        key=f"{images.key}-{count}-{seed}",
        rows=images.rows[index],
        labels=images.labels[index],
        sizes=images.domains_of(index).bincount(minlength=len(images.sizes)),
    )


def checkpoints(config: RunConfig, device: torch.device) -> Iterator[dict[str, Any]]:
    """Train one run. Yield the scores of each validation, and again without a mixture."""
    splits = build_splits(config, claim_device(config.threads, device))
    method = build_method(config, splits)
    trainer = Trainer(method, splits.train())
    val = sample(splits.val(), VAL_IMAGES, config.seed)
    test = sample(splits.test(config.target), TEST_IMAGES, config.seed)

    def scores() -> dict[str, Any]:
        return {
            "step": trainer.steps_done,
            "mixes": bool(mixtures_in(method)),
            "val_acc": evaluate(method, val).acc,
            "test_acc": evaluate(method, test).acc,
        }

    while trainer.steps_done < trainer.total_steps:
        method.train()
        for _ in range(min(trainer.eval_every, trainer.total_steps - trainer.steps_done)):
            trainer.step()
        yield scores()
        if mixtures_in(method):
            with without_mixture(method):
                yield scores()


def climb(plan: Plan, out: Path) -> None:
    """Append the runs that `out` lacks, seed by seed, so that a cut leaves whole seeds."""
    done = pd.read_csv(out).to_dict("records") if out.exists() else []
    for seed, study in product(range(plan.spec.search.seeds), plan.studies):
        run = {"training": study.method, "target": study.target, "seed": seed}
        if any(run.items() <= row.items() for row in done):
            continue
        print(*run.values(), file=sys.stderr)
        rows = checkpoints(first_run(plan, study, seed), local_device(plan.spec, study))
        frame = pd.DataFrame(run | row for row in rows)
        frame.to_csv(out, mode="a", header=not out.exists(), index=False)


def accuracies(runs: pd.DataFrame, rung: str) -> dict[str, dict[int, float]]:
    """Return a rung's target accuracy in per cent, by target and seed, and its average."""
    training, mixes, picked_by = RUNGS[rung]
    own = runs[(runs.training == training) & (runs.mixes == mixes)]
    # The earliest of equally good checkpoints is picked, as in raydg's loop.
    picked = own.loc[own.groupby(["target", "seed"])[picked_by].idxmax()]
    by_target = {
        target: dict(zip(rows.seed, 100 * rows.test_acc, strict=True))
        for target, rows in picked.groupby("target")
    }
    return by_target | {"average": seed_averages(list(by_target.values()))}


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Each step's gain is paired by seed, and its 95% interval is not corrected."""
    rows = []
    for rung, below in STEPS:
        for target, scores in accuracies(runs, rung).items():
            row = {"rung": rung, "over": below, "target": target, "seeds": len(scores)}
            row |= {"accuracy": fmean(scores.values()), "std": spread(scores.values())}
            if below:
                gain = t_test(gaps(scores, accuracies(runs, below)[target]))
                row |= {"gain": gain.mean, "low": gain.low, "high": gain.high}
            rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", required=True, help="the folder of PACS")
    parser.add_argument("--out", type=Path, required=True, help="the CSV file of the runs")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="changes to the spec")
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    spec = load_spec(SPEC, [f"data.root={options.root}", *options.overrides])
    climb(make_plan(spec), options.out)
    print(summary(pd.read_csv(options.out)).round(2).to_csv(index=False), end="")
