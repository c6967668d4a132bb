"""The kinds of view that need no style image."""

import pytest
import torch
import torchvision.transforms.functional as TF
from torch.testing import assert_close

from raydg.style.kinds import KINDS
from raydg.style.views import DRAWS, ViewKind, fixed_view

UNSTYLED = [name for name, kind in KINDS.items() if isinstance(kind, ViewKind)]


def images(n=6, side=56):
    return torch.rand(n, 3, side, side, generator=torch.Generator().manual_seed(0))


def redrawn(name, pictures, *draws):
    row = torch.tensor([*draws, *[0.5] * (DRAWS - len(draws))])
    return KINDS[name].redraw(pictures, row.expand(len(pictures), -1))


@pytest.mark.parametrize("name", UNSTYLED)
def test_a_view_follows_from_its_own_image_and_slot(name):
    kind, pictures = KINDS[name], images()
    views = fixed_view(kind, 0, pictures)
    assert views.min() >= 0 and views.max() <= 1 + 1e-6 and not views.allclose(pictures)
    assert_close(fixed_view(kind, 0, pictures[4:5]), views[4:5])
    assert views.equal(fixed_view(kind, 1, pictures)) != kind.is_random


def test_zoom_is_the_centre_enlarged():
    centre = TF.resize(TF.center_crop(images(), 32), 56, antialias=False)
    inside = (..., slice(1, -1), slice(1, -1))
    assert_close(redrawn("zoom", images())[inside], centre[inside], atol=1e-4, rtol=0)


def test_a_crop_ranges_from_the_whole_image_to_a_box_of_15_per_cent_within_it():
    assert_close(redrawn("crop", images(), 1.0), images().flip(3), atol=1e-4, rtol=0)
    ramp = torch.linspace(0, 1, 56).expand(1, 3, 56, 56)
    corner = redrawn("crop", ramp, 0.0, 0.5, 1.0, 1.0, 0.0)
    assert (corner.min(), corner.max()) == pytest.approx((1 - 0.15**0.5, 1), abs=0.015)


def test_colour_is_torchvisions_jitter():
    expected = TF.adjust_contrast(TF.adjust_brightness(images(), 1.2), 0.6)
    expected = TF.adjust_hue(TF.adjust_saturation(expected, 1.6), -0.125)
    assert_close(redrawn("colour", images(), 0.75, 0, 1, 0.25), expected, atol=2e-3, rtol=0)


def test_blur_is_gaussian_and_can_be_nothing():
    inside = (..., slice(5, -5), slice(5, -5))
    expected = TF.gaussian_blur(images(), 11, 1.0)
    assert_close(redrawn("blur", images(), 1.0)[inside], expected[inside], atol=1e-5, rtol=0)
    assert_close(redrawn("blur", images(), 0.0), images())


def test_levels_undo_a_colour_cast_and_leave_a_blank_image_finite():
    cast = 0.1 + images() * torch.tensor([0.2, 0.5, 0.8])[:, None, None]
    assert_close(redrawn("levels", cast), redrawn("levels", images()), atol=1e-5, rtol=0)
    assert redrawn("levels", torch.ones(1, 3, 8, 8))[0, 0].allclose(torch.tensor(0.485))
