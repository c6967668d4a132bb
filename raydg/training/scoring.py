"""Scoring a trained method, which gives its run's predictions and measured columns."""

import copy
import json
import time
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from torch import Tensor, nn

from raydg.cache import entry_path
from raydg.data.feed.arrays import cached_arrays
from raydg.data.feed.corruptions import SHIFT_VERSION
from raydg.data.feed.images import ImageSet
from raydg.data.feed.splits import Splits
from raydg.methods import Method
from raydg.training.evaluate import Evaluation, balanced_accuracy, evaluate, predict_and_score
from raydg.training.predictions import scores_of, tabulate
from raydg.training.runtime.global_state import seed_everything


class Scored(NamedTuple):
    """What is measured of a trained method."""

    measured: dict[str, Any]
    """These are columns of the run's row."""
    predictions: pa.Table
    """These cover source validation, and every domain that the method did not train on."""


def score(method: Method, splits: Splits, validated: Evaluation | None = None) -> Scored:
    """`validated` is the method's evaluation on source validation, where that is known."""
    config, val = method.config, splits.val()
    scores, log_p = validated or predict_and_score(method, val)
    shifted = splits.shifted_val(cached_arrays(splits.device, config.view_cache_gb))
    # Validation has warmed the network up on batches of these sizes, and scores wait for a GPU.
    started = time.perf_counter()
    shifted_acc = evaluate(method, shifted).acc
    per_image = (time.perf_counter() - started) / len(shifted)
    reads_views = config.style and config.style.reuse and not config.train.frozen
    measured = {
        "val_acc": scores.acc,
        "val_loss": scores.loss,
        "val_shifted": shifted_acc,
        "val_worst": min(scores.domain_acc),
        "val_balanced": balanced_accuracy(val.labels, log_p),
        "source_acc": json.dumps(dict(zip(config.sources, scores.domain_acc, strict=True))),
        "shift_version": SHIFT_VERSION,
        # A run reads its reused views from the cache, and a saved model has to draw them.
        "predict_seconds": None if reads_views else per_image,
        "model_bytes": _size_of(method),
    }
    sizes = val.sizes.tolist()
    by_domain = list(zip(config.sources, val.rows.split(sizes), log_p.split(sizes), strict=True))
    for domain in splits.dataset.besides(config.sources):
        images = splits.test(domain)
        if len(images):
            by_domain.append((domain, images.rows, _predict_leaving_no_trace(method, images)))
    predictions = pa.concat_tables(
        tabulate(splits.dataset, domain, rows.numpy(), values.numpy())
        for domain, rows, values in by_domain
    )
    return Scored(measured | scores_of(predictions, config, splits.dataset), predictions)


def _size_of(method: Method) -> int:
    """A run on features holds neither its backbone nor its AdaIN model, but the cache has both."""
    tensors = [t for t in method.state_dict().values() if isinstance(t, Tensor)]
    read = method.config.fingerprints
    entries = [entry_path("weights", str(read.weights)), entry_path("decoders", str(read.decoder))]
    files = [path for path in entries if method.config.train.frozen and path.exists()]
    return sum(t.numel() * t.element_size() for t in tensors) + sum(
        path.stat().st_size for path in files
    )


def _predict_leaving_no_trace(method: Method, images: ImageSet) -> Tensor:
    """A user's method may draw random numbers or adapt as it predicts. Its predictions on a
    target must change neither those on a held-out source nor the saved model."""
    seed_everything(method.config.seed)
    for module in method.modules():
        generator = getattr(module, "generator", None)
        if isinstance(generator, torch.Generator):
            generator.manual_seed(generator.initial_seed())
    state = copy.deepcopy(method.state_dict())
    attributes = {module: _attributes_of(module) for module in method.modules()}
    log_p = predict_and_score(method, images).log_p
    for module, before in attributes.items():
        module.__dict__ = before
    method.load_state_dict(state)
    return log_p


def _attributes_of(module: nn.Module) -> dict[str, Any]:
    """A method may also adapt by setting an attribute, or by adding to a list or a dictionary."""
    return {
        name: copy.copy(value) if type(value) in (list, dict) else value
        for name, value in vars(module).items()
    }
