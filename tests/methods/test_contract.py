"""What every method must do, a user's own included."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from raydg.errors import InputError
from raydg.methods import Range
from raydg.spec.run import Slot, configure_run
from raydg.training.build import method_class
from raydg.training.evaluate import evaluate
from raydg.training.run import run
from tests.methods.exceptions import INERT, SLOW
from tests.methods.runs import (
    BATCH_NORM,
    METHODS,
    assert_resumes,
    configured,
    first_batch,
    keys,
    methods_where,
    planned,
    predicted,
    splits_of,
    target_images,
    trained,
    trained_once,
    untrained,
    update,
)

every_method = pytest.mark.parametrize("name", METHODS)
SOURCE_SCORES = ["val_acc", "val_loss", "val_shifted", "source_acc", "checkpoint_step"]


def measured(config):
    columns = run(config).measured
    assert columns.get("error") is None
    return columns


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """A few demo digits as folders: whole, with `photos` scrambled, and with one source."""
    root = tmp_path_factory.mktemp("copies")
    dataset, random = splits_of(configured("erm")).dataset, np.random.default_rng(0)
    for i, image in enumerate(dataset.images):
        domain, label = dataset.domains[dataset.domain_ids[i]], dataset.labels[i]
        versions = {"whole": (image, label), "scrambled": (image, label)}
        if domain == "photos":
            noise = random.integers(256, size=image.shape, dtype=np.uint8)
            versions["scrambled"] = (noise, random.integers(10))
        for copy, (pixels, digit) in versions.items():
            (folder := root / copy / domain / str(digit)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{i}.png")
    shutil.copytree(root / "whole", root / "one-source", ignore=shutil.ignore_patterns("fonts"))
    return root


@every_method
def test_it_learns_digits(name):
    longer = [*keys("train", steps=100, batch_size=16), "space={k: 1, queue_size: 32}"]
    config = configured(name, "data.max_per_class=40", *longer)
    method, splits = trained(config), splits_of(config)
    on_sources, on_target = (0.2, 0.15) if name in SLOW else (0.6, 0.4)  # chance is 0.1
    assert evaluate(method, splits.val()).acc > on_sources
    assert evaluate(method, splits.test(config.target)).acc > on_target


def other_values(value, param):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, str):
        return [choice for choice in param.search or param.choices if choice != value]
    whole = isinstance(value, int)
    numbers = [value // 3, value + 1, 2 * value] if whole else [value / 10, 5 * value or 0.5]
    if isinstance(param.search, Range):
        numbers.append(param.search.low)  # SAND-mask's tanh is flat all around its default.
    return [number for number in numbers if number != value and param.low <= number <= param.high]


@every_method
def test_the_seed_and_each_of_its_hyperparameters_change_the_result(name):
    """Every choice does, and a smaller number or else a larger."""
    config, plan = configured(name), planned(name)
    declared = method_class(config).declares.all_params(average=False)
    assert config.params.keys() == declared.keys() >= {"lr", "weight_decay", "batch_size"}

    usual = predicted(trained_once(name))

    def changes_the_result(params, seed=0):
        changed = configure_run(
            plan.spec, plan.studies[0], Slot(1, seed), params, config.fingerprints, threads=1
        )
        return (predicted(trained(changed)) - usual).abs().max() > 1e-5

    def matters(key, other):
        if name == "fast-reused" and str(other).startswith("released"):
            return True  # The released draws need fresh views, and are refused here.
        return changes_the_result(config.params | {key: other})

    assert changes_the_result(config.params, seed=1)
    inert = set()
    for key, value in config.params.items():
        enough = all if isinstance(value, str) else any
        if not enough(matters(key, other) for other in other_values(value, declared[key])):
            inert.add(key)
    assert inert <= set(INERT.get(name, ()))


@methods_where(lambda declared: not declared.predicts_from_batch)
def test_a_prediction_depends_on_its_image_alone(name):
    config = configured(name, *BATCH_NORM, *keys("train", steps=2, batch_size=4))
    method, images = trained(config), target_images(config, 6)
    together = predicted(method, images)
    assert (together - together[0]).abs().max() > 1e-4
    alone = torch.cat([predicted(method, image[None]) for image in images[:3]])
    assert_close(alone, together[:3])
    assert_close(predicted(method, images.flip(0)), together.flip(0))
    among_strangers = torch.cat([images[:2], 1 - images])
    assert_close(predicted(method, among_strangers)[:2], together[:2])


@every_method
def test_scrambling_the_target_changes_neither_decoder_nor_validation(name, copies):
    """So a run also repeats, bit for bit."""
    whole, scrambled = (configured(name, f"data.root={copies / c}") for c in ("whole", "scrambled"))
    assert not torch.equal(target_images(whole), target_images(scrambled))
    assert whole.fingerprints.decoder == scrambled.fingerprints.decoder
    before, after = measured(whole), measured(scrambled)
    assert [after[key] for key in SOURCE_SCORES] == [before[key] for key in SOURCE_SCORES]


@every_method
def test_a_resumed_run_ends_bit_for_bit_as_an_uninterrupted_one(name):
    """Step 3 lies between two validations, and dropout draws from torch's own stream."""
    settings = keys("train", eval_every=2, dropout=0.1, checkpoint="best", width=8)
    assert_resumes(configured(name, *settings), steps=[3])


@methods_where(lambda declared: declared.min_sources > 1)
def test_it_refuses_one_source(name):
    with pytest.raises(InputError, match=f"{name} needs at least"):
        planned(name, "sources=fonts")


@methods_where(lambda declared: declared.min_sources == 1)
def test_it_trains_on_one_source(name, copies):
    config = configured(name, f"data.root={copies / 'one-source'}")
    assert config.sources == ["handwriting"]
    assert (predicted(trained(config)) - predicted(untrained(config))).abs().max() > 0.01


@every_method
def test_blank_images_give_finite_numbers(name):
    config = configured(name)
    method, batch = untrained(config), first_batch(config)
    greys = torch.tensor([0.0, 0.5, 1.0, 1.0] * 2)  # the ConvNet's first features of 0.5 are 0
    batch = replace(batch, images=greys[:, None, None, None].expand_as(batch.images))
    with torch.no_grad():
        method.after_step(batch)
    update(method, batch)
    gradients = [p.grad for p in method.network.parameters() if p.grad is not None]
    assert gradients and all(t.isfinite().all() for t in [*gradients, *method.parameters()])
    assert_close(predicted(method, batch.images).exp().sum(dim=1), torch.ones(8))


@every_method
def test_with_averaging_the_averaged_weights_alone_predict(name):
    method = trained(configured(name, "train.average=true"))
    result = predicted(method)
    assert not torch.equal(result, predicted(untrained(method.config)))
    for parameter in method.network.parameters():
        parameter.data.zero_()
    assert torch.equal(predicted(method), result)
