"""Temperatures and thresholds, from answers whose true calibration is known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from raydg.errors import InputError
from raydg.training import predictions
from raydg.training.calibration import Calibration, calibrate, calibration_error


def table(log_p, labels):
    data = SimpleNamespace(stored_labels=np.arange(log_p.shape[1] + 1), labels=np.asarray(labels))
    return predictions.tabulate(data, "site", np.arange(len(labels)), log_p)


def overconfident(times, images=3000, classes=5, seed=0):
    random = np.random.default_rng(seed)
    logits = 3 * random.normal(size=(images, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return log_softmax(times * logits, axis=1), labels


def certain(right, wrong=0):
    return table(np.log([[0.999, 0.001]] * (right + wrong)), [0] * right + [1] * wrong)


@pytest.mark.parametrize("times", [0.5, 1, 4])
def test_the_temperature_undoes_a_known_overconfidence(times):
    assert calibrate({"a": [table(*overconfident(times))]})[0] == pytest.approx(times, rel=0.1)


def test_it_does_so_where_only_the_likeliest_classes_were_stored(monkeypatch):
    monkeypatch.setattr(predictions, "VALUES_PER_DOMAIN", 3000 * 30)
    stored = table(*overconfident(2, classes=100))
    assert len(stored["classes"][0]) == 30
    assert calibrate({"a": [stored]})[0] == pytest.approx(2, rel=0.1)


def test_where_too_few_were_stored_the_thresholds_are_still_right(monkeypatch):
    monkeypatch.setattr(predictions, "VALUES_PER_DOMAIN", 1)
    log_p, labels = overconfident(2, classes=100)
    temperature, thresholds = calibrate({"a": [table(log_p, labels)]})
    threshold = Calibration(thresholds=thresholds).threshold_for(0.8)
    right = (log_p.argmax(axis=1) == labels)[np.exp(log_p.max(axis=1)) >= threshold.confidence]
    assert temperature == 1 and right.mean() == pytest.approx(threshold.accuracy, abs=0.01)


@pytest.mark.parametrize("accuracy", [0.85, 0.95])
def test_a_threshold_gives_its_accuracy_on_new_images(accuracy):
    temperature, thresholds = calibrate({"a": [table(*overconfident(3))]})
    threshold = Calibration(thresholds=thresholds).threshold_for(accuracy)
    log_p, labels = overconfident(3, seed=1)
    kept = softmax(log_p / temperature, axis=1).max(axis=1) >= threshold.confidence
    assert kept.mean() == pytest.approx(threshold.answered, abs=0.03)
    assert (log_p.argmax(axis=1) == labels)[kept].mean() == pytest.approx(accuracy, abs=0.02)


def test_a_few_right_answers_promise_nothing_however_many_seeds_repeat_them():
    few, more = (Calibration(thresholds=calibrate({"a": [certain(n)] * 10})[1]) for n in (12, 30))
    assert (few.least_confidence(0.95), more.least_confidence(0.95)) == (math.inf, 0)
    assert "every answer is unsure. --accuracy 0.92 can" in few.describe(0.95)[1]


def test_a_large_source_counts_as_much_as_a_small_one():
    _, thresholds = calibrate({"large": [certain(900)], "small": [certain(50, 50)]})
    assert thresholds[0].accuracy == 0.75


def test_a_class_that_the_run_lacked_is_simply_wrong():
    lacking = table(np.log([[0.999, 0.001]] * 200), [0] * 150 + [2] * 50)
    assert calibrate({"a": [lacking]}) == calibrate({"a": [certain(150, 50)]})


def test_with_no_held_out_source_confidence_counts_at_face_value():
    assert Calibration().least_confidence(0.9) == 0.9
    for accuracy in (95, 1, -0.1, math.nan):
        with pytest.raises(InputError, match="fraction below 1"):
            Calibration().least_confidence(accuracy)


def test_calibration_error_weighs_each_bin_by_its_images():
    confidence, right = np.array([1.0, 0.9, 0.95, 0.55]), np.array([True, False, False, True])
    assert calibration_error(confidence, right) == pytest.approx((1.85 + 0.45) / 4)
