"""A run's predictions as a table, and the scores that follow from them. This needs no torch."""

import json
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raydg.confusion import balanced_accuracy
from raydg.data.cache.usable import UsableData
from raydg.spec.run import RunConfig

VALUES_PER_DOMAIN = 2**17
FEWEST_CLASSES = 2
MAX_CONFUSIONS = 1000
NO_CLASS = -1
PREDICTIONS = pa.schema(
    [
        ("domain", pa.string()),
        ("image", pa.int32()),
        ("label", pa.int32()),
        ("classes", pa.list_(pa.int32())),
        ("log_probabilities", pa.list_(pa.float16())),
    ]
)
"""The table has one row per image. Images and classes are numbered as in the whole data set."""
Labels = NDArray[np.int64]


def tabulate(data: UsableData, domain: str, images: Labels, log_p: NDArray[np.float64]) -> pa.Table:
    """The predictions on some images of one domain. `log_p` is [images, the head's classes].

    Each image keeps its likeliest classes, in order. Their number depends on this domain alone,
    so that a target's size cannot change what is known of a source.
    """
    kept = max(FEWEST_CLASSES, VALUES_PER_DOMAIN // len(images))
    order = np.argsort(-log_p, axis=1, kind="stable")[:, :kept]
    is_nan = np.isnan(log_p).any(axis=1, keepdims=True)
    classes = np.where(is_nan, NO_CLASS, data.stored_labels[order])
    values = np.take_along_axis(log_p, order, axis=1).clip(min=np.finfo(np.float16).min)
    starts = np.arange(0, order.size + 1, order.shape[1])
    columns = [
        pa.repeat(domain, len(images)),
        images,
        data.stored_labels[data.labels[images]],
        pa.ListArray.from_arrays(starts, classes.ravel()),
        pa.ListArray.from_arrays(starts, values.astype(np.float16).ravel()),
    ]
    return pa.table(columns, schema=PREDICTIONS)


def scores_of(predictions: pa.Table, config: RunConfig, data: UsableData) -> dict[str, Any]:
    """The columns of a row that depend on which domains its study scores."""
    validation = labels_and_predicted(predictions, config.sources)
    counts, accuracies = [{"domain": None} | confusion_counts(*validation)], {}
    for domain in config.scored:
        labels, predicted = labels_and_predicted(predictions, [domain])
        accuracies[domain] = float(np.mean(labels == predicted))
        counts.append({"domain": domain} | confusion_counts(labels, predicted))
    scores = {
        "counts": counts,
        "copies_left_out": data.left_out,
        "unknown_class_images": data.of_unknown_classes(config.scored),
    }
    mean = fmean(accuracies.values()) if accuracies else None
    if config.holdout:
        return scores | {"holdout_acc": mean, "holdout_balanced": balanced_accuracy(counts[-1])}
    return scores | {"test_acc": mean, "target_acc": json.dumps(accuracies)}


def labels_and_predicted(predictions: pa.Table, domains: list[str]) -> tuple[Labels, Labels]:
    own = predictions.filter(pc.field("domain").isin(domains))
    predicted = pc.list_element(own["classes"], 0)
    return own["label"].to_numpy().astype(np.int64), predicted.to_numpy().astype(np.int64)


def confusion_counts(labels: Labels, predicted: Labels) -> dict[str, Any]:
    """Count each pair of label and prediction. Only the commonest confusions keep their class."""
    pairs = np.stack([labels, predicted], axis=1)
    cells, cell_of, count = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    errors = count * (cells[:, 0] != cells[:, 1])
    rare = np.argsort(-errors, kind="stable")[MAX_CONFUSIONS:]
    cells[rare[errors[rare] > 0], 1] = NO_CLASS
    cells, count = np.unique(cells[cell_of.ravel()], axis=0, return_counts=True)
    return {
        "true": cells[:, 0].tolist(),
        "predicted": cells[:, 1].tolist(),
        "count": count.tolist(),
    }
