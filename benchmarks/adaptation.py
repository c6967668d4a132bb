"""What adapting to a site gains, how a skewed or small sample spoils it, and what the guard sees.

    python -m benchmarks.adaptation ROOT [KEY=VALUE...]

Each domain is the site in turn. A sample of it gives the means, and all of it is scored, by
balanced accuracy. Samples are drawn with replacement, since a small site has few of some classes.
A sample is harmful if it leaves the model below that of `train.centre: sources` with the same seed.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor

from raydg.data.feed.images import FeatureArray, ImageSet, Query, generator_for
from raydg.methods import Method
from raydg.shipping.adaptation import FEWEST_IMAGES, sample_fault
from raydg.spec.load import load_spec
from raydg.spec.run import RunConfig
from raydg.training.build import build_method
from raydg.training.evaluate import balanced_accuracy
from raydg.training.frozen.extractor import compute_part
from raydg.training.frozen.splits import CentredSplits, FrozenSplits
from raydg.training.loop import Loop
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.runtime.device import CPU

SEEDS, DRAWS = 3, 8
SIZES = (5, 10, 20, 50, 100)
SHARES = (None, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""The share of one class, each in turn, with the others equally likely. None is the site's mix."""
SPEC = {
    "methods": ["erm", "multiview"],
    "train": {"backbone": "hf://facebook/dinov2-small", "frozen": True, "balance_classes": True},
    "space": {},
}


def trained(config: RunConfig, centre: str) -> tuple[Method, Any]:
    config = config.model_copy(update={"train": config.train.model_copy(update={"centre": centre})})
    # These splits compute only the features that are read, so none for shifted validation.
    kind = CentredSplits if centre == "domain" else FrozenSplits
    splits = kind.of(config, CPU, read=compute_part)
    method = build_method(config, splits)
    Loop(method, splits.train(), splits.val()).finish()
    return method.eval(), splits


@torch.no_grad()
def scored(method: Method, site: ImageSet, features: Tensor) -> float:
    """The balanced accuracy, in per cent, where the site's images have these features."""
    index = torch.arange(len(site))
    pixels = FeatureArray(features, cast(FeatureArray, site.pixels).hashes(site.rows), index)
    images = replace(site, pixels=pixels, rows=index)
    log_p = method.predict(Query(images.take(index), images, index))
    return 100 * balanced_accuracy(site.labels, log_p)


def sample(labels: Tensor, size: int, share: float | None, draw: int, seed: int) -> Tensor:
    generator = generator_for("adaptation", size, share, draw, seed)
    if share is None:
        return torch.randint(len(labels), (size,), generator=generator)
    classes = labels.unique()
    is_largest, chances = labels == classes[draw % len(classes)], 1 / labels.bincount()[labels]
    largest = torch.multinomial(chances * is_largest, size, True, generator=generator)
    others = torch.multinomial(chances * ~is_largest, size, True, generator=generator)
    return largest.where(torch.arange(size) < round(share * size), others)


def measured(config: RunConfig) -> Iterator[dict[str, Any]]:
    plain, uncentred = trained(config, "sources")
    method, splits = trained(config, "domain")
    site, centring = uncentred.test(config.target), cast(CentredSplits, splits).centring
    columns = torch.arange(len(centring.means))[:, None].expand(-1, len(site))
    features = site.pixels.views(site.rows, columns).transpose(0, 1)
    run = {
        "method": config.method,
        "site": config.target,
        "seed": config.seed,
        "sources": scored(plain, site, features),
        "not adapted": scored(method, site, features - centring.means),
        "whole site": scored(method, site, features - features.mean(dim=0)),
        "whole site's spread": centring.mixedness(features[:, 0]),
    }
    for size, share, draw in product(SIZES, SHARES, range(DRAWS)):
        drawn = features[sample(site.labels, size, share, draw, config.seed)]
        yield run | {
            "size": size,
            "share": f"{share:4.0%}" if share else "site's",
            "adapted": scored(method, site, features - drawn.mean(dim=0)),
            "refused": 100 * bool(sample_fault(size, centring.mixedness(drawn[:, 0]))),
        }


def report(frame: pd.DataFrame) -> None:
    frame["harmful"] = frame.adapted < frame.sources
    of_run = ["sources", "not adapted", "whole site", "whole site's spread"]
    enough = frame[frame["size"] >= FEWEST_IMAGES]
    tables = {
        "By site": frame.groupby(["method", "site"])[of_run].mean(),
        "Over sites": frame.groupby("method")[of_run].mean(),
        "By sample": frame.pivot_table("adapted", ["method", "share"], "size"),
        "Refused, %": frame.pivot_table("refused", "share", "size"),
        "Refused, %, by site, of samples that are large enough": enough.pivot_table(
            "refused", "share", "site"
        ),
        "Refused, %, of samples that are large enough": enough.groupby(
            ["method", "harmful"]
        ).refused.agg(["mean", "size"]),
        "By verdict": enough.groupby(["method", "refused"])[["sources", "adapted"]].mean(),
    }
    for title, table in tables.items():
        print(f"{title}\n{table.round(2).to_string()}\n")


def main(root: str, *overrides: str) -> None:
    plan = make_plan(load_spec(SPEC | {"data": {"root": root, "image_size": 112}}, overrides))
    firsts = [first_run(plan, study, 0) for study in plan.studies]
    configs = [one.model_copy(update={"seed": seed}) for one in firsts for seed in range(SEEDS)]
    report(pd.DataFrame([row for config in configs for row in measured(config)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
