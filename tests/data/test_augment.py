import pytest
import torch
import torchvision.transforms.v2.functional as TF
from torch.testing import assert_close
from torchvision.transforms import RandomResizedCrop

from raydg.data.feed.augment import POLICIES, crop, draw_augmentation, recolour
from raydg.data.feed.images import generator_for

IMAGES = torch.rand(40, 3, 32, 32, generator=generator_for("images"))
IMAGES[0], IMAGES[1], IMAGES[2] = 0, 1, IMAGES[2, 0].clone()  # no hue to turn


def drawn(policy, n):
    return draw_augmentation(POLICIES[policy], n, 32, generator_for(0), torch.device("cpu"))


def share(condition):
    return pytest.approx(condition.double().mean().item(), abs=0.02)


@pytest.mark.parametrize("policy", ["standard", "domainbed"])
def test_colours_are_torchvisions(policy):
    colours = drawn(policy, len(IMAGES)).colours
    for actual, x, row in zip(recolour(IMAGES, colours), IMAGES, colours.tolist(), strict=True):
        brightness, contrast, saturation, hue, grey = row
        x = TF.adjust_contrast(TF.adjust_brightness(x, brightness), contrast)
        x = TF.adjust_hue(TF.adjust_saturation(x, saturation), hue)
        assert_close(actual, TF.rgb_to_grayscale(x, 3) if grey else x, rtol=0, atol=3e-4)


def test_a_translation_is_a_whole_pixel_crop_of_the_image_enlarged_by_an_eighth():
    image = IMAGES[-1]
    enlarged = TF.resize(image, [36, 36])
    crops = [TF.crop(enlarged, top, left, 32, 32) for top in range(5) for left in range(5)]
    moved = drawn("translate", 400)(image.expand(400, -1, -1, -1))
    gaps, which = torch.cdist(moved.flatten(1), torch.stack([image, *crops]).flatten(1), 1).min(1)
    assert gaps.max() < 0.01
    assert which.unique().tolist() == list(range(26))
    assert (which == 0).sum().item() == pytest.approx(200, abs=30)


@pytest.mark.parametrize("flip", [1, -1])
def test_a_box_is_torchvisions_resized_crop(flip):
    top, left, height, width = 2, 5, 28, 24
    box = [flip * width / 32, height / 32, (2 * left + width) / 32 - 1, (2 * top + height) / 32 - 1]
    expected = TF.resized_crop(IMAGES, top, left, height, width, [32, 32])
    expected = TF.horizontal_flip(expected) if flip < 0 else expected
    # At the rim torchvision repeats the box's last pixel, and raydg reads the one beyond.
    inner = (..., slice(1, -1), slice(1, -1))
    actual = crop(IMAGES, torch.tensor([box] * len(IMAGES)))
    assert_close(actual[inner], expected[inner], rtol=0, atol=1e-5)


def test_resized_crops_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    canvas = torch.empty(1, 1000, 1000)
    theirs = [RandomResizedCrop.get_params(canvas, [0.7, 1], [3 / 4, 4 / 3]) for _ in range(2000)]
    top, left, height, width = torch.tensor(theirs).T / 1000
    expected = torch.stack([width, height, 2 * left + width - 1, 2 * top + height - 1], dim=1)
    boxes = drawn("domainbed", 2000).boxes
    boxes[:, 0].abs_()
    levels = torch.linspace(0.1, 0.9, 5)
    assert_close(boxes.quantile(levels, dim=0), expected.quantile(levels, dim=0), rtol=0, atol=0.02)
    assert (boxes[:, :2] + boxes[:, 2:].abs() <= 1 + 1e-6).all()


@pytest.mark.parametrize(
    ("policy", "jitter", "strength", "grey"),
    [("standard", 0.8, [0.4, 0.4, 0.4, 0.1], 0.2), ("domainbed", 1.0, [0.3] * 4, 0.1)],
)
def test_each_image_draws_by_the_recipes_odds(policy, jitter, strength, grey):
    augmentation = drawn(policy, 10_000)
    change = augmentation.colours[:, :4] - torch.tensor([1, 1, 1, 0])
    assert share(augmentation.boxes[:, 0] < 0) == 0.5
    assert share((change != 0).any(dim=1)) == jitter
    assert share(augmentation.colours[:, 4]) == grey
    assert change.amax(dim=0).tolist() == pytest.approx(strength, abs=0.01)
    assert (-change.amin(dim=0)).tolist() == pytest.approx(strength, abs=0.01)


def test_flip_moves_images_as_standard_does_and_keeps_their_colours():
    flip, standard = drawn("flip", len(IMAGES)), drawn("standard", len(IMAGES))
    assert (flip.boxes[:, 0] < 0).any()
    assert torch.equal(flip(IMAGES), crop(IMAGES, standard.boxes))


def test_none_changes_nothing():
    assert torch.equal(drawn("none", len(IMAGES))(IMAGES), IMAGES)


def test_views_get_the_parameters_of_their_image_and_the_input_is_kept():
    augmentation, images = drawn("standard", 20), IMAGES.clone()
    assert_close(augmentation(images), torch.cat([augmentation(half) for half in IMAGES.split(20)]))
    assert torch.equal(images, IMAGES)
