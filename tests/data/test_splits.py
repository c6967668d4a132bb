import numpy as np
import pytest
import torch

from raydg.data.cache.prepare import prepare_data
from raydg.data.feed.arrays import cached_arrays
from raydg.data.feed.images import to_bytes
from raydg.data.feed.splits import Splits
from raydg.spec.schema import DataSpec

CPU = torch.device("cpu")
DATA = DataSpec(root="demo://digits", image_size=16, val_fraction=0.2)


@pytest.fixture(scope="module")
def dataset():
    return prepare_data(DATA).dataset


@pytest.fixture
def splits(dataset):
    def make(seed=0, sources=("fonts", "photos"), **data):
        return Splits(dataset, DATA.model_copy(update=data), sources, seed, CPU)

    return make


def rows(images):
    return set(images.rows.tolist())


def rows_of(dataset, *domains):
    ids = [dataset.domains.index(domain) for domain in domains]
    return set(np.flatnonzero(np.isin(dataset.domain_ids, ids)).tolist())


def pixels(images):
    return to_bytes(images.take(torch.arange(len(images))))


@pytest.mark.parametrize("split", ["official", "domainbed"])
def test_training_and_validation_share_out_the_sources_and_nothing_else(dataset, splits, split):
    train, val = splits(split=split).train(), splits(split=split).val()
    assert rows(train) | rows(val) == rows_of(dataset, "fonts", "photos")
    assert not rows(train) & rows(val)
    for images in (train, val):
        assert np.array_equal(pixels(images), dataset.images[images.rows])
        assert np.array_equal(images.labels, dataset.labels[images.rows])
        domains = images.domains_of(torch.arange(len(images)))
        assert np.array_equal(np.array([0, 2])[domains], dataset.domain_ids[images.rows])


def test_the_official_split_is_the_same_for_every_seed_and_tests_the_whole_target(dataset, splits):
    assert dataset.is_val[splits().val().rows].all()
    assert splits(seed=1).val().key == splits().val().key
    assert rows(splits().test("handwriting")) == rows_of(dataset, "handwriting")


def test_domainbed_holds_out_a_fifth_by_the_seed_and_tests_the_rest_of_the_target(dataset, splits):
    first, again, other = (splits(seed, split="domainbed") for seed in (0, 0, 1))
    assert first.val().sizes.tolist() == [174, 174]
    assert rows(first.val()) == rows(again.val()) != rows(other.val())
    assert first.val().key == again.val().key != other.val().key
    assert rows(splits(split="domainbed", split_seed=1).val()) != rows(first.val())
    target = first.test("handwriting")
    assert len(target) == 870 - 174
    assert rows(target) < rows_of(dataset, "handwriting")
    assert rows(target) != rows(other.test("handwriting"))


@pytest.mark.parametrize("split", ["official", "domainbed"])
def test_a_sources_validation_images_do_not_depend_on_the_other_sources(splits, split):
    arrays = cached_arrays(CPU, 1)
    alone, second = splits(sources=["photos"], split=split), splits(split=split)
    n = len(alone.val())
    assert torch.equal(alone.val().rows, second.val().rows[-n:])
    assert torch.equal(pixels(alone.shifted_val(arrays)), pixels(second.shifted_val(arrays))[-n:])


def test_shifted_validation_is_every_validation_image_corrupted_alike_for_all_seeds(
    splits, tmp_path, monkeypatch
):
    val, shifted = splits().val(), splits().shifted_val(cached_arrays(CPU, 1))
    assert torch.equal(shifted.labels, val.labels) and torch.equal(shifted.sizes, val.sizes)
    assert (pixels(shifted) != pixels(val)).flatten(1).any(dim=1).all()
    noisy = slice(3, int(val.sizes[0]), 5)
    gaps = torch.cdist(*(pixels(images)[noisy].flatten(1).float() for images in (shifted, val)))
    assert gaps.argmin(dim=1).tolist() == list(range(len(gaps)))
    monkeypatch.setattr("raydg.cache.Key.path", tmp_path / "empty")
    assert torch.equal(pixels(splits(seed=1).shifted_val(cached_arrays(CPU, 1))), pixels(shifted))
