"""What early stopping adds to racing, replayed on searches that trained every step.

    python -m benchmarks.stopping DIR... [--grid]

`benchmarks/specs/curves-*.yaml` are such searches. Each study is replayed by the search's own code,
with its trials and seeds in many orders. Regret is the validation accuracy that the winner loses to
the full search's, in points. `--grid` tries other rungs and margins, and reads no target.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import raydg
from raydg.results.folder import Folder
from raydg.search import stopping
from raydg.search.study import Study, read_studies
from raydg.training.rungs import is_hopeless

ORDERS = 100
RUNGS = [(0.1, 0.3, 0.5), (0.2, 0.4, 0.6), (0.3, 0.5, 0.7)]
MARGINS = [1.0, 2.0, 3.0, 4.0]


class Recorded(NamedTuple):
    name: str
    study: Study
    rows: list[list[dict]]
    """By trial and seed, each with its `curve`."""


def recorded(folder: str) -> Iterator[Recorded]:
    curves = raydg.load_curves(folder).groupby(["method", "target", "trial", "seed"])
    for study in read_studies(Folder(folder)):
        rows = [[] for _ in study.trials]
        for _, row in sorted(study.rows.items()):
            points = curves.get_group(tuple(row[name] for name in curves.keys))
            rows[row["trial"]].append(row | {"curve": points[["step", "val_acc"]].to_dict("list")})
        yield Recorded(f"{study.plan.method} on {rows[0][0]['dataset']}", study, rows)


def replay(full: Study, rows: list[list[dict]], stops: bool) -> tuple[float, int]:
    """The steps that a search takes, in whole runs, and its winner."""
    search = full.search.model_copy(update={"racing": True, "early_stopping": stops})
    study, curves, cost = Study(full.plan, search), {}, 0.0
    while (slot := study.start_next()) or len(study.trials) < len(rows):
        if not slot:
            study.add_trial({})
            continue
        row = rows[slot.trial][slot.seed] | slot._asdict()
        whole = curve = row["curve"]
        bars = stopping.bars_of(study, slot, lambda row: curves[row["trial"], row["seed"]])
        for count in range(1, len(whole["step"])) if bars else ():
            so_far = {name: values[:count] for name, values in whole.items()}
            if is_hopeless(bars, so_far, whole["step"][-1]):
                curve, row = so_far, row | {"status": "stopped"}
                break
        curves[slot.trial, slot.seed] = curve
        cost += curve["step"][-1] / whole["step"][-1]
        study.record(row)
        study.prune()
    return cost, study.winner.number


def measure(one: Recorded, stops: bool) -> dict[str, float]:
    random, found = np.random.default_rng(0), []
    for _ in range(ORDERS):
        trials = [0, *1 + random.permutation(len(one.rows) - 1)]
        seeds = random.permutation(len(one.rows[0]))
        rows = [[one.rows[trial][seed] for seed in seeds] for trial in trials]
        val, test = (
            100 * np.mean([[row[column] for row in trial] for trial in rows], axis=1)
            for column in (one.study.objective.column, "test_acc")
        )
        cost, winner = replay(one.study, rows, stops)
        found.append([cost, val.max() - val[winner], test[winner] - test[val.argmax()]])
    cost, regret, target = np.mean(found, axis=0)
    return {"times_fewer": len(rows) * len(seeds) / cost, "regret": regret, "on_target": target}


def lines(studies: list[Recorded], grid: bool) -> Iterator[dict]:
    for one in studies:
        yield {"study": one.name, "rungs": "racing alone"} | measure(one, stops=False)
        for rungs, margin in (
            product(RUNGS, MARGINS) if grid else [(stopping.RUNGS, stopping.MARGIN)]
        ):
            with patch.multiple(stopping, RUNGS=rungs, MARGIN=margin):
                setting = {"study": one.name, "rungs": " ".join(map(str, rungs)), "margin": margin}
                yield setting | measure(one, stops=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", metavar="DIR")
    parser.add_argument("--grid", action="store_true")
    options = parser.parse_args()
    studies = [one for folder in options.folders for one in recorded(folder)]
    columns = [
        "study",
        "rungs",
        "margin",
        "times_fewer",
        "regret",
        *["on_target"] * (not options.grid),
    ]
    print(pd.DataFrame(lines(studies, options.grid))[columns].round(2).to_csv(index=False), end="")
