"""What the models of `benchmarks.fit` said of themselves, beside what their unseen domain gave.

    python -m benchmarks.trust ROOT FITS UNRELATED...

FITS is that benchmark's `--out`. Each UNRELATED folder holds images of something else, of which a
seeded sample is shown to each model. "Before" is a model's confidence without its temperature,
taken at face value. A line of CSV is printed for each domain, in per cent.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import raydg
from raydg.defaults import DEFAULT_ACCURACY
from raydg.shipping.paths import image_files
from raydg.shipping.verdicts import Judge
from raydg.training.calibration import calibration_error

UNRELATED_IMAGES = 100
LOWER_ACCURACY = 0.7


def measure(file: Path, site: Path, unrelated: list[Path]) -> dict[str, object]:
    model, files = raydg.load_model(file), image_files([site])
    judge, card = Judge(model, DEFAULT_ACCURACY), model.card
    verdicts = [verdict for _, verdict in judge.verdicts((f, model.decode(f)) for f in files)]
    right = np.array([model.classes[v.predicted] for v in verdicts]) == [
        f.parent.name for f in files
    ]
    after = torch.stack([verdict.probabilities for verdict in verdicts]).double()
    before = (after.log() * card.members[0].temperature).softmax(dim=1).amax(dim=1).numpy()
    after, sure = after.amax(dim=1).numpy(), ~np.array([verdict.unsure for verdict in verdicts])
    shares = {
        "validation": card.scores["val_acc"],
        "estimate": card.estimate.accuracy,
        "lowest_source": card.estimate.worst,
        "highest_source": max(card.estimate.per_domain.values()),
        "truth": right.mean(),
        "error_before": calibration_error(before, right),
        "error_after": calibration_error(after, right),
        "right_but_unsure": 1 - sure[right].mean(),
    }
    answered = {
        "before": before >= DEFAULT_ACCURACY,
        "after": sure,
        "before_70": before >= LOWER_ACCURACY,
        "confident_70": after >= card.least_confidence(LOWER_ACCURACY),
    }
    for name, kept in answered.items():
        shares[f"answered_{name}"] = kept.mean()
        shares[f"accuracy_{name}"] = right[kept].mean() if kept.any() else np.nan
    for folder in unrelated:
        sample = random.Random(0).sample(image_files([folder]), UNRELATED_IMAGES)
        answers = [one for _, one in model.classified((f, model.decode(f)) for f in sample)]
        unlike = np.array([one.likeness < 0 for one in answers])
        confidence = np.array([one.probabilities.max() for one in answers])
        shares[f"unlike_{folder.name}"] = unlike.mean()
        shares[f"unsure_{folder.name}"] = (
            unlike | (confidence < card.least_confidence(DEFAULT_ACCURACY))
        ).mean()
    about = {"domain": site.name, "model": card.members[0].config.method, "images": len(files)}
    about["estimate_holds"] = judge.estimate_holds
    return about | {name: round(100 * share, 1) for name, share in shares.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("fits", type=Path)
    parser.add_argument("unrelated", type=Path, nargs="+")
    options = parser.parse_args()
    for number, file in enumerate(sorted(options.fits.glob("*/fit/model.safetensors"))):
        line = measure(file, options.root / file.parents[1].name, options.unrelated)
        print(pd.DataFrame([line]).to_csv(index=False, header=not number), end="", flush=True)
