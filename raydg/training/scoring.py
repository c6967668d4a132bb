"""The predictions and the measured columns of a method that has been trained."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import torch

from raydg.data.feed.arrays import cached_arrays
from raydg.data.feed.corruptions import SHIFT_VERSION
from raydg.data.feed.splits import Splits
from raydg.methods import Method
from raydg.training.evaluate import Evaluation, balanced_accuracy, evaluate, predict_and_score
from raydg.training.predictions import scores_of, tabulate


class Scored(NamedTuple):
    """What is measured of a trained method."""

    measured: dict[str, Any]
    """Columns of its run's row."""
    predictions: pa.Table
    """On source validation, and on every domain that it did not train on."""


def score(method: Method, splits: Splits, validated: Evaluation | None = None) -> Scored:
    """`validated` is the method's evaluation on source validation, where that is known."""
    config, val = method.config, splits.val()
    scores, log_p = validated or predict_and_score(method, val)
    shifted = splits.shifted_val(cached_arrays(splits.device, config.view_cache_gb))
    measured = {
        "val_acc": scores.acc,
        "val_loss": scores.loss,
        "val_shifted": evaluate(method, shifted).acc,
        "val_worst": min(scores.domain_acc),
        "val_balanced": balanced_accuracy(val.labels, log_p),
        "source_acc": json.dumps(dict(zip(config.sources, scores.domain_acc, strict=True))),
        "shift_version": SHIFT_VERSION,
    }
    sizes = val.sizes.tolist()
    by_domain = list(zip(config.sources, val.rows.split(sizes), log_p.split(sizes), strict=True))
    for domain in splits.dataset.besides(config.sources):
        images = splits.test(domain)
        if len(images):
            with _leaving_no_trace(method):
                by_domain.append((domain, images.rows, predict_and_score(method, images).log_p))
    predictions = pa.concat_tables(
        tabulate(splits.dataset, domain, rows.numpy(), values.numpy())
        for domain, rows, values in by_domain
    )
    return Scored(measured | scores_of(predictions, config, splits.dataset), predictions)


@contextmanager
def _leaving_no_trace(method: Method) -> Iterator[None]:
    """A user's method may draw random numbers or adapt as it predicts. Its predictions on a
    target must change neither those on a held-out source nor the saved model."""
    state = copy.deepcopy(method.state_dict())
    with torch.random.fork_rng(devices=[]):
        yield
    method.load_state_dict(state)
