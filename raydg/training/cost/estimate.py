"""Estimating a search's hours and memory for `raydg plan --measure`.

Each kind of work is timed on a few images, and then multiplied by the images of the whole search.
"""

import logging
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from statistics import fmean
from typing import Any

import numpy as np
import torch

from raydg.cache import look_up
from raydg.data.cache.usable import usable_data
from raydg.data.feed.splits import Splits
from raydg.errors import RaydgError
from raydg.spec.parameters import declaration_of
from raydg.spec.run import (
    DecoderKey,
    RunConfig,
    Slot,
    configure_decoder,
    configure_run,
    with_decoder,
)
from raydg.spec.size import trained_and_validated
from raydg.spec.space import Params, Range, count, values_of
from raydg.spec.studies import StudyPlan
from raydg.training.cost.timing import FeatureCost, Speed, feature_cost, method_speed, style_seconds
from raydg.training.frozen.extractor import in_whole_batches, new_images
from raydg.training.frozen.parts import parts_of
from raydg.training.frozen.passes import DIGEST_BYTES
from raydg.training.prepare.inputs import Inputs, Plan
from raydg.training.prepare.single import local_device, local_threads
from raydg.training.runtime.compiler import require_compiler
from raydg.training.runtime.device import CPU, device_name
from raydg.wording import duration

log = logging.getLogger(__name__)


def estimate_search(plan: Plan) -> dict[str, Any]:
    """Each method is timed on its first target, and its other targets are taken to be as fast."""
    require_compiler(plan.studies)
    inputs, search, device = Inputs(plan), plan.spec.search, local_device(plan.spec)
    threads = max(local_threads(plan.spec, study) for study in plan.studies)

    def configured(study: StudyPlan, params: Params, holdout: str | None = None) -> RunConfig:
        slot = Slot(0, 0, holdout=holdout)
        return configure_run(plan.spec, study, slot, params, inputs.fingerprints(study), threads)

    speeds: dict[str, Speed] = {}
    total, folds, methods = 0.0, [], []
    for study in plan.studies:
        runs = [configured(study, study.first, out) for out in [None, *study.holdouts(search)]]
        if study.method not in speeds:
            log.info("Timing %s.", study.method)
            speed = _in_own_process(runs[0], configured(study, _largest(study)), device)
            speeds[study.method] = speed
            per_run = _run_seconds(study, runs[0], speed)
            log.info("A run of %s takes about %s.", study.method, duration(per_run))
            memory = {"memory_gb": speed.memory_gb, "scaled": speed.scaled}
            methods.append({"method": study.method, "seconds_per_run": per_run} | memory)
        per_fold = study.trials * search.seeds
        on_all_sources = study.run_count(search) - per_fold * len(study.holdouts(search))
        for run in runs:
            repeats = per_fold if run.holdout else on_all_sources
            total += repeats * _run_seconds(study, run, speeds[study.method])
            folds.append((study, run))
    # A run reads only its own kinds of view, and the study's trials between them may read all.
    with_whole_banks = [run.model_copy(update={"bank": study.bank}) for study, run in folds]
    features = _missing_features(with_whole_banks, device)
    hours = (total + _style_seconds(folds, device)) / 3600 + (features["hours"] if features else 0)
    machine = {"device": device_name(device), "threads": threads}
    return machine | {"hours": hours, "features": features, "methods": methods}


def _in_own_process(first: RunConfig, largest: RunConfig, device: torch.device) -> Speed:
    """Time a method in a new process, whose peak memory is then this method's alone."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(method_speed, first, largest, device).result()
    except BrokenExecutor:
        raise RaydgError(
            f"The process that timed {first.method} was killed, most likely because the largest "
            "setting of its space needs more memory than this machine has."
        ) from None


def _largest(study: StudyPlan) -> Params:
    """The point of the study's space that needs the most memory."""
    params = declaration_of(study.algorithm, study.file).all_params(study.train.average)
    largest = study.first | {
        name: values.high if isinstance(values, Range) else max(values)
        for name, values in study.space.items()
        if name in params and params[name].costly
    }
    if "optimizer" in study.train_keys and "optimizer" in study.space:
        # Adam and AdamW keep two numbers for each weight, and SGD one.
        largest["optimizer"] = max(values_of(study.space["optimizer"]), key=lambda o: o != "sgd")
    return largest


def _image_counts(run: RunConfig) -> tuple[int, int, int]:
    """Count the training images, the validation images, and those of all other domains."""
    splits = Splits(usable_data(run.reading), run.data, run.sources, run.seed, CPU)
    unseen = sum(len(splits.test(domain)) for domain in splits.dataset.besides(run.sources))
    return len(splits.train()), len(splits.val()), unseen


def _run_seconds(study: StudyPlan, run: RunConfig, speed: Speed) -> float:
    """Where `epochs` is searched, this is the mean over what a random sampler would propose."""
    train, val, unseen = _image_counts(run)
    lengths = study.space.get("epochs") if "epochs" in study.train_keys else None
    if isinstance(lengths, Range):
        spread = np.geomspace if lengths.log else np.linspace
        lengths = spread(lengths.low, lengths.high, 100).round().astype(int).tolist()
    times = []
    for epochs in lengths or [run.train.epochs]:
        settings = run.train.model_copy(update={"epochs": epochs})
        trained, validations = trained_and_validated(settings, train, len(run.sources))
        predicted = (validations + 1) * val + unseen  # Shifted validation is one more pass.
        times.append(trained * speed.training + predicted * speed.prediction)
    return fmean(times)


def _style_seconds(folds: list[tuple[StudyPlan, RunConfig]], device: torch.device) -> float:
    """Each decoder is trained once, and the reused views are rendered once for each α."""
    first_runs = {study.method: run for study, run in reversed(folds)}
    per_image = cache(lambda method, views: style_seconds(first_runs[method], views, device))
    decoders, rendering = {}, 0.0
    for study, run in folds:
        decoder = configure_decoder(run)
        if decoder and decoder.style.steps:
            images = decoder.style.steps * decoder.style.batch_size
            decoders[decoder.key] = images * per_image(run.method, views=0)
        if decoder and decoder.style.reuse and not run.bank:
            train, val, unseen = _image_counts(run)
            one_alpha = train * per_image(run.method, decoder.style.reuse * len(run.sources))
            one_alpha += (2 * val + unseen) * int(run.params["k"]) * per_image(run.method, 1)
            rendering += one_alpha * min(study.trials, count(study.space.get("alpha", [0])))
    return sum(decoders.values()) + rendering


def _missing_features(runs: list[RunConfig], device: torch.device) -> dict[str, float] | None:
    """The cost of the frozen features that the cache lacks, or None if no run reads any."""
    costs: dict[object, FeatureCost] = {}
    total: dict[str, float] = {"images": 0, "hours": 0, "disk_gb": 0}
    seen = set()
    for run in runs:
        decoder = configure_decoder(run)
        # Until a decoder is trained, the name of its file stands in for its fingerprint.
        trained = with_decoder(run, look_up(DecoderKey(decoder)) or decoder.key) if decoder else run
        for part in parts_of(trained):
            if part.name not in seen and not part.path.exists():
                alike = (
                    run.fingerprints.weights,
                    run.data.image_size,
                    run.train.precision,
                    part.view.kind,
                )
                if alike not in costs:
                    log.info("Timing the features of %s views.", part.view.kind)
                    costs[alike] = feature_cost(run, part.view, device)
                cost, new = costs[alike], new_images(part, device)
                total["images"] += new
                if new:
                    passed = in_whole_batches(new, device)
                    total["hours"] += (passed * cost.per_image + cost.per_part) / 3600
                of_part = part.images * (cost.bytes_per_image + 8)  # Each has its `pixel_hashes`.
                total["disk_gb"] += (of_part + new * (cost.bytes_per_image + DIGEST_BYTES)) / 1e9
            seen.add(part.name)
    return total if seen else None
