"""What a trial's held-out sources say of a new site, and writing that into its models' cards."""

import json
import math
from collections import defaultdict
from statistics import fmean

from raydg.results.folder import Folder
from raydg.results.predictions import read_predictions
from raydg.results.trials import OBJECTIVES, Run, Trial
from raydg.training.calibration import Calibration, Estimate, calibrate

_SIZE_BYTES = 8  # A safetensors file starts with the size of its header, which is JSON.


def folds_of(trial: Trial) -> dict[str, list[Run]]:
    """By source, the runs that held it out. There are none unless every seed has all of them."""
    by_source = defaultdict(list)
    if trial.holdouts and trial.has(OBJECTIVES["lodo"]):
        for run in sorted(trial.runs, key=lambda run: run.seed):
            if run.phase == "lodo":
                by_source[str(run.holdout)].append(run)
    return dict(sorted(by_source.items()))


def estimate_of(trial: Trial) -> Estimate | None:
    folds = folds_of(trial)
    if not folds:
        return None
    plain = {source: fmean(run.holdout_acc for run in runs) for source, runs in folds.items()}
    balanced = {
        source: fmean(
            math.nan if run.holdout_balanced is None else run.holdout_balanced for run in runs
        )
        for source, runs in folds.items()
    }
    if any(map(math.isnan, balanced.values())):
        balanced = {}
    return Estimate(
        accuracy=fmean(plain.values()),
        balanced_accuracy=fmean(balanced.values()) if balanced else None,
        worst=min(plain.values()),
        per_domain=plain,
        per_domain_balanced=balanced,
    )


def calibrated(model: bytes, folder: Folder, trial: Trial) -> bytes:
    """The file of one of the trial's models, with the trial's estimate, temperature and thresholds.

    Only the card changes, so a model can gain them after it was trained.
    """
    folds, end = folds_of(trial), _SIZE_BYTES + int.from_bytes(model[:_SIZE_BYTES], "little")
    if not folds:
        return model
    header = json.loads(model[_SIZE_BYTES:end])
    card = json.loads(header["__metadata__"]["raydg"])
    if "members" not in card:  # A file of an earlier release stays as it is.
        return model
    temperature, calibration = 1.0, Calibration(estimate=estimate_of(trial))
    if all(run.run for runs in folds.values() for run in runs):
        temperature, calibration.thresholds = calibrate(
            {
                source: [read_predictions(folder, str(run.run), [source]) for run in runs]
                for source, runs in folds.items()
            }
        )
    card |= calibration.model_dump()
    card["members"] = [member | {"temperature": temperature} for member in card["members"]]
    header["__metadata__"]["raydg"] = json.dumps(card)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _SIZE_BYTES)
    return len(text).to_bytes(_SIZE_BYTES, "little") + text + model[end:]
