import json
import random

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score

from raydg import confusion
from raydg.training.evaluate import predict_and_score
from raydg.training.predictions import MAX_CONFUSIONS, confusion_counts
from raydg.training.run import run
from raydg.training.scoring import score
from tests.methods.runs import CPU, configured, splits_of, untrained


def test_a_runs_counts_and_objectives_are_those_of_its_predictions():
    config = configured("erm", "train.steps=12", "train.eval_every=4")
    outcome, splits = run(config, CPU), splits_of(config)
    measured = outcome.measured
    for domain, images in [("photos", splits.test("photos")), (None, splits.val())]:
        predicted = predict_and_score(outcome.method, images).log_p.argmax(dim=1)
        stored = confusion.confusion_matrix(confusion.counts_of(measured["counts"], domain), 10)
        assert (stored[:, :10] == confusion_matrix(images.labels, predicted)).all()
    assert measured["val_balanced"] == pytest.approx(
        balanced_accuracy_score(images.labels, predicted)
    )
    right = (predicted == images.labels).double().split(images.sizes.tolist())
    assert measured["val_worst"] == min(part.mean().item() for part in right) < measured["val_acc"]
    assert json.loads(measured["target_acc"]) == {"photos": measured["test_acc"]}


def count_in_an_attribute(method):
    method.calls = getattr(method, "calls", 0) + 1
    return method.calls


def count_in_a_list(method):
    vars(method).setdefault("seen", []).append(None)
    return len(method.seen)


@pytest.mark.parametrize(
    "draw",
    [
        lambda method: random.random(),
        lambda method: np.random.rand(),
        lambda method: torch.rand(()).item(),
        lambda method: torch.rand((), generator=method.generator).item(),
        count_in_an_attribute,
        count_in_a_list,
    ],
    ids=["python", "numpy", "torch", "the method's own generator", "attribute", "list"],
)
def test_what_a_method_draws_or_keeps_on_one_domain_changes_no_prediction_on_another(draw):
    config = configured("erm", "sources=[fonts]", "targets=all")
    splits = splits_of(config)
    first, second = splits.dataset.besides(config.sources)

    def predictions_on_second(draws_on_first):
        method = untrained(config)

        def predict(query):
            on_first = query.origin.key == splits.test(first).key
            drawn = sum(draw(method) for _ in range(draws_on_first if on_first else 1))
            return (drawn * torch.arange(10.0)).log_softmax(0).expand(len(query.images), -1)

        method.predict = predict
        rows = score(method, splits).predictions.to_pylist()
        return [row for row in rows if row["domain"] == second]

    assert predictions_on_second(1) == predictions_on_second(5) != []


def test_counts_of_many_classes_are_capped_and_keep_each_class_exact():
    rng, classes = np.random.default_rng(0), 345
    labels, guesses = rng.integers(classes, size=(2, 50_000))
    predicted = np.where(rng.random(50_000) < 0.4, labels, guesses)
    predicted[labels == 7] = 8
    counts = confusion_counts(labels, predicted)
    assert len(counts["count"]) <= 2 * classes + MAX_CONFUSIONS
    matrix = confusion.confusion_matrix(counts, classes)
    assert (matrix.sum(), matrix[7, 8]) == (50_000, (labels == 7).sum())
    exact = recall_score(labels, predicted, average=None)
    assert confusion.class_accuracies(counts, classes) == pytest.approx(exact)


def test_a_class_without_images_has_no_accuracy():
    counts = confusion_counts(np.array([0, 0, 2]), np.array([0, -1, 1]))
    np.testing.assert_equal(confusion.class_accuracies(counts, 4), [0.5, np.nan, 0, np.nan])
