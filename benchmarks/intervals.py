"""How often raydg's 95% intervals hold the truth, on simulated answers whose truth is known.

    python -m benchmarks.intervals [--repeats N]

Images differ in how hard they are, seeds in how good they are, and each run adds noise of its own.
Two methods find partly different images hard. A line of CSV is printed for each case, in per cent.
"""

import argparse
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.stats import norm

from raydg.analysis.statistics import images, paired
from raydg.confusion import accuracy_interval

IMAGE, TASTE, SEED, NOISE = 1.0, 0.4, 0.05, 0.3
SPREAD = float(np.linalg.norm([IMAGE, TASTE, SEED, NOISE]))
SHARES = [0.6, 0.25, 0.1, 0.05]
CASES = [
    (140, 0.87, 10, False),
    (140, 0.98, 10, False),
    (2000, 0.87, 5, False),
    (300, 0.6, 10, True),
]


def one_study(
    random: np.random.Generator, count: int, accuracy: float, seeds: int, balanced: bool
) -> dict[str, bool]:
    """Whether each interval holds its truth, and `compare` stars a method against itself."""
    groups = random.choice(len(SHARES), count, p=SHARES) if balanced else np.zeros(count, int)
    ease = norm.ppf(accuracy) * SPREAD + random.normal(0, IMAGE, count)

    def runs(taste: np.ndarray, skills: np.ndarray) -> images.BySeed:
        drawn = skills[:, None] + random.normal(0, NOISE, (seeds, count))
        right = enumerate(ease + taste + drawn > 0)
        return {seed: pd.DataFrame({"right": row, "group": groups}) for seed, row in right}

    def counts(run: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(groups)
        return np.bincount(groups, run.right)[sizes > 0], sizes[sizes > 0]

    def scores(method: images.BySeed) -> paired.BySeed:
        return {seed: float(np.divide(*counts(run)).mean()) for seed, run in method.items()}

    taste, other_taste = random.normal(0, TASTE, (2, count))
    skills = random.normal(0, SEED, (3, seeds))
    method, again, other = map(runs, [taste, taste, other_taste], skills)
    # `evaluate` speaks of one model, whose truth includes its seed's skill.
    of_first = norm.cdf((norm.ppf(accuracy) * SPREAD + skills[0, 0]) / np.sqrt(SPREAD**2 - SEED**2))
    own = scores(method)
    miss, gaps = abs(fmean(own.values()) - accuracy), paired.gaps(own, scores(other))
    low, high = accuracy_interval(*counts(method[0]))
    with_itself = paired.gaps(own, scores(again))
    return {
        "table": miss <= paired.spread(own.values(), "ci", images.of_score(method)),
        "table_by_seeds": miss <= paired.spread(own.values(), "ci"),
        "compare": not paired.t_test(gaps, 1, images.of_difference(method, other)).is_clear,
        "compare_by_seeds": not paired.t_test(gaps).is_clear,
        "evaluate": low <= of_first <= high,
        "stars_itself": paired.t_test(with_itself, 1, images.of_difference(method, again)).is_clear,
    }


def rates(repeats: int, *case: object) -> pd.Series:
    random = np.random.default_rng(0)
    return 100 * pd.DataFrame(one_study(random, *case) for _ in range(repeats)).mean()


def lines(repeats: int) -> Iterator[dict]:
    for case in CASES:
        named = dict(zip(["images", "accuracy", "seeds", "balanced"], case, strict=True))
        yield named | rates(repeats, *case).round(1).to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=1000)
    print(pd.DataFrame(lines(parser.parse_args().repeats)).to_csv(index=False), end="")
