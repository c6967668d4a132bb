"""A search's hours and memory, from a few timed steps of each method."""

import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import fmean
from typing import Any

import numpy as np
import torch

from raydg.data.cache.usable import usable_data
from raydg.data.feed.splits import Splits
from raydg.spec.parameters import declaration_of
from raydg.spec.run import RunConfig, Slot, configure_run
from raydg.spec.schema import SearchSpec, TrainSpec
from raydg.spec.space import Params, Range, count, values_of
from raydg.spec.studies import StudyPlan
from raydg.training.compiler import require_compiler
from raydg.training.device import CPU
from raydg.training.frozen.estimate import estimate_features
from raydg.training.inputs import Inputs, Plan
from raydg.training.length import trained_and_validated
from raydg.training.rates import Rates, measure
from raydg.training.single import local_device, local_threads
from raydg.wording import duration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cost:
    """Seconds, but for `memory_gb`."""

    run: float
    views: float
    """Rendering the reused views of one α."""
    decoder: float
    memory_gb: float
    device: str


def estimate_search(plan: Plan) -> dict[str, Any]:
    """Each method is timed on its first target, and its other targets are taken to be as fast."""
    inputs, search = Inputs(plan), plan.spec.search
    threads = max(local_threads(plan.spec, study) for study in plan.studies)
    require_compiler(plan.studies)
    device, method_count = local_device(plan.spec), len({study.method for study in plan.studies})

    def configured(study: StudyPlan, params: Params, holdout: str | None = None) -> RunConfig:
        slot = Slot(0, 0, holdout=holdout)
        return configure_run(plan.spec, study, slot, params, inputs.fingerprints(study), threads)

    rates: dict[str, Rates] = {}
    per_run: dict[str, float] = {}
    decoders: dict[tuple[object, ...], float] = {}
    total, frozen = 0.0, []
    for study in plan.studies:
        folds = [configured(study, study.first, out) for out in [None, *study.holdouts(search)]]
        if (method := study.method) not in rates:
            log.info("Timing %s, method %d of %d.", method, len(rates) + 1, method_count)
            rates[method] = _measured(folds[0], configured(study, _largest(study)), device)
            per_run[method] = _cost(study, folds[0], rates[method]).run
            log.info("A run of %s takes about %s.", method, duration(per_run[method]))
        for fold in folds:
            cost = _cost(study, fold, rates[method])
            total += _runs(study, fold, search) * cost.run + _alphas(study) * cost.views
            decoders[*fold.sources, repr(study.style)] = cost.decoder
        frozen += folds if study.train.frozen else []
    features = estimate_features(frozen, device) if frozen else None
    hours = (total + sum(decoders.values())) / 3600
    return {
        "device": rates[method].device,
        "threads": threads,
        "hours": hours + (features["hours"] if features else 0),
        "features": features,
        "methods": [
            {
                "method": method,
                "seconds_per_run": per_run[method],
                "memory_gb": measured.memory_gb,
                "scaled": measured.scaled,
            }
            for method, measured in rates.items()
        ],
    }


def _measured(first: RunConfig, largest: RunConfig, device: torch.device) -> Rates:
    """In a process of its own, so that its peak memory is this method's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, first, largest, device).result()


def _largest(study: StudyPlan) -> Params:
    params = declaration_of(study.algorithm, study.file).all_params(study.train.average)
    largest = study.first | {
        name: values.high if isinstance(values, Range) else max(values)
        for name, values in study.space.items()
        if name in params and params[name].costly
    }
    if "optimizer" in study.train_keys and "optimizer" in study.space:
        # Adam and AdamW keep two numbers for each weight, and SGD one.
        largest["optimizer"] = next(o for o in values_of(study.space["optimizer"]) if o != "sgd")
    return largest


def _runs(study: StudyPlan, fold: RunConfig, search: SearchSpec) -> int:
    return study.trials * search.seeds + (0 if fold.holdout else search.confirm_seeds)


def _alphas(study: StudyPlan) -> float:
    return min(study.trials, count(study.space.get("alpha", [0])))


def _cost(study: StudyPlan, run: RunConfig, rates: Rates) -> Cost:
    splits = Splits(usable_data(run.reading), run.data, run.sources, run.seed, CPU)
    train, val = len(splits.train()), len(splits.val())
    test = sum(len(splits.test(domain)) for domain in run.scored)

    def run_seconds(settings: TrainSpec) -> float:
        trained, validations = trained_and_validated(settings, train, len(run.sources))
        return trained * rates.training + ((validations + 1) * val + test) * rates.prediction

    return Cost(
        run=fmean(map(run_seconds, _lengths(study, run.train))),
        views=train * rates.training_views + (2 * val + test) * rates.prediction_views,
        decoder=run.style.steps * run.style.batch_size * rates.decoder if run.style else 0,
        memory_gb=rates.memory_gb,
        device=rates.device,
    )


def _lengths(study: StudyPlan, train: TrainSpec) -> list[TrainSpec]:
    """Where `epochs` is searched, with values that are spread as a random sampler's would be."""
    if "epochs" not in study.train_keys or not (epochs := study.space.get("epochs")):
        return [train]
    if isinstance(epochs, Range):
        spread = np.geomspace if epochs.log else np.linspace
        epochs = spread(epochs.low, epochs.high, 100).round().astype(int).tolist()
    return [train.model_copy(update={"epochs": value}) for value in epochs]
