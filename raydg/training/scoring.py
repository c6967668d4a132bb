"""The measured columns of a row, for a method that has been trained."""

import json
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from raydg.data.feed.arrays import ArrayCache
from raydg.data.feed.corruptions import SHIFT_VERSION
from raydg.data.feed.splits import Splits
from raydg.methods import Method, Scores
from raydg.training.evaluate import balanced_accuracy, evaluate, judge

MAX_CONFUSIONS = 1000


def score(
    method: Method, splits: Splits, validated: tuple[Scores, Tensor] | None = None
) -> dict[str, Any]:
    """`validated` is what `judge` gave on source validation, where that is known."""
    config, labels = method.config, splits.val().labels
    val, predicted = validated or judge(method, splits.val())
    shifted = splits.shifted_val(ArrayCache(config.view_cache_gb, splits.device))
    measured: dict[str, Any] = {
        "val_acc": val.acc,
        "val_loss": val.loss,
        "val_shifted": evaluate(method, shifted).acc,
        "val_worst": min(val.domain_acc),
        "val_balanced": balanced_accuracy(labels, predicted),
        "source_acc": json.dumps(dict(zip(config.sources, val.domain_acc, strict=True))),
        "shift_version": SHIFT_VERSION,
        "counts": [_counts(splits, None, labels, predicted)],
        "copies_left_out": splits.dataset.left_out,
        "unknown_class_images": splits.dataset.of_unknown_classes(config.scored),
    }
    accuracies = {}
    for domain in config.scored:
        scores, predicted = judge(method, images := splits.test(domain))
        accuracies[domain] = scores.acc
        measured["counts"].append(_counts(splits, domain, images.labels, predicted))
    mean = fmean(accuracies.values()) if accuracies else None
    if config.holdout:
        return measured | {"holdout_acc": mean}
    return measured | {"test_acc": mean, "target_acc": json.dumps(accuracies)}


def _counts(
    splits: Splits, domain: str | None, labels: Tensor, predicted: Tensor
) -> dict[str, Any]:
    """With the classes numbered as in the whole data set."""
    stored = torch.from_numpy(splits.dataset.stored_labels)
    predicted = stored[predicted].where(predicted >= 0, -1)
    return {"domain": domain} | confusion_counts(stored[labels], predicted)


def confusion_counts(labels: Tensor, predicted: Tensor) -> dict[str, Any]:
    """The cells that are not zero. Beyond the commonest confusions, errors count as class -1."""
    columns = int(max(labels.max(), predicted.max())) + 2
    cells, cell_of, count = (labels * columns + predicted + 1).unique(
        return_inverse=True, return_counts=True
    )
    errors = count * (cells // columns != cells % columns - 1)
    rare = errors.argsort(descending=True, stable=True)[MAX_CONFUSIONS:]
    cells[rare] -= (cells[rare] % columns) * (errors[rare] > 0)
    cells, count = cells[cell_of].unique(return_counts=True)
    lists = {"true": cells // columns, "predicted": cells % columns - 1, "count": count}
    return {name: values.tolist() for name, values in lists.items()}
