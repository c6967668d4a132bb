from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from raydg.cache import add_entry
from raydg.errors import InputError
from raydg.training.run import run
from raydg.training.saved import SavedModel
from raydg.training.saved.combine import combine
from raydg.training.saved.file import read_model
from tests.methods.runs import BATCH_NORM, CPU, splits_of
from tests.shipping.models import FROZEN, combined, member, model_path, probabilities, write_older
from tests.shipping.private import assert_private

KINDS = [["fagt-ccm"], ["fast-reused"], ["fagt", *FROZEN]]


def target_of(method):
    return splits_of(method.config).test("photos")


@pytest.mark.parametrize("kind", KINDS, ids=" ".join)
def test_an_ensemble_is_the_mean_of_its_members_probabilities(kind):
    one, other = (member(*kind, seed=seed) for seed in (0, 1))
    target = target_of(one)
    mean = (probabilities(one, target) + probabilities(other, target)) / 2
    outcome = combined("ensemble", *kind)
    assert_close(probabilities(outcome.method, target), mean, rtol=0, atol=1e-5)
    accuracy = (mean.argmax(dim=1) == target.labels).double().mean().item()
    assert outcome.measured["test_acc"] == accuracy


@pytest.mark.parametrize("way", ["ensemble", "soup"])
@pytest.mark.parametrize("kind", KINDS, ids=" ".join)
def test_a_saved_combination_predicts_from_pixels_as_it_was_scored(kind, way):
    method, pixels = combined(way, *kind).method, target_of(member("erm"))
    found = SavedModel(model_path(*kind, way=way)).of_images(pixels.take(torch.arange(len(pixels))))
    assert_private(model_path(*kind, way=way), method.config)
    assert_close(found, probabilities(method, target_of(method)), rtol=0, atol=1e-5)


def test_a_soup_averages_weights_and_keeps_one_members_styles():
    one, other = (member("fagt-ccm", seed=seed).state_dict() for seed in (0, 1))
    soup = combined("soup", "fagt-ccm").method.state_dict()
    for name in ("network.classifier.weight", "average.network.classifier.weight"):
        assert not one[name].equal(other[name])
        assert_close(soup[name], (one[name] + other[name]) / 2)
    for name in ("fourier.pool", "fourier.draws.styles", "fourier.draws.uniforms"):
        assert soup[name].equal(one[name]) and not soup[name].equal(other[name])


def norms(network):
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


def test_a_soups_statistics_are_the_training_images_in_the_network_that_predicts():
    soup = combined("soup", "erm-avg", *BATCH_NORM).method
    network, train, seen = soup.average.network, splits_of(soup.config).train(), []
    with norms(network)[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        probabilities(soup, train)
    inputs = torch.cat(seen)
    assert_close(norms(network)[0].running_mean, inputs.mean((0, 2, 3)), rtol=0, atol=2e-3)
    assert_close(norms(network)[0].running_var, inputs.var((0, 2, 3)), rtol=0.05, atol=0)


def test_frozen_statistics_stay_as_they_are():
    kind = ("erm", *BATCH_NORM, "train.freeze_bn=true")
    for layer in norms(combined("soup", *kind).method):
        assert not layer.running_mean.any()


def test_an_older_member_has_no_frozen_backbone_and_can_still_be_combined(tmp_path):
    method, card = member("fagt", *FROZEN), read_model(model_path("fagt", *FROZEN)).card
    older = write_older(tmp_path / "m.safetensors", card, method.state_dict(prefix="method/"))
    with pytest.raises(InputError, match="only for combining"):
        SavedModel(older)
    models = [add_entry("models", older.read_bytes()), model_path("fagt", *FROZEN).stem]
    ensemble = combine("ensemble", models, method.config, CPU).method
    target = target_of(method)
    assert_close(probabilities(ensemble, target), probabilities(method, target))


def test_a_missing_member_is_a_failed_outcome():
    outcome = run(member("erm").config, CPU, partial(combine, "soup", ["0" * 16]))
    assert outcome.method is None and "does not exist" in outcome.measured["error"]
