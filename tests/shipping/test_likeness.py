"""The test of single images and of whole sites, on features whose structure is known."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from raydg.training.frozen.centring import Source
from raydg.training.saved.likeness import Site, likeness_of

WIDTH, CLASSES = 40, 4


def site(style, images=200, shift=1.0, label=None, seed=0):
    """Each class and each style has an axis of its own, beside one that all images share."""
    generator = torch.Generator().manual_seed(100 * seed + style)
    labels = torch.arange(images) % CLASSES if label is None else torch.full([images], label)
    features = 3 * F.one_hot(labels, WIDTH) + 0.3 * torch.randn(images, WIDTH, generator=generator)
    features[:, 10 + style] += shift
    features[:, -1] += 5
    return Source(features, labels)


def odd_site(style):
    """Its class 0 looks like nothing else, as photographs of faces do among drawings."""
    source = site(style)
    source.features[source.labels == 0] += 3 * (torch.eye(WIDTH)[30] - torch.eye(WIDTH)[0])
    return source


def unlike(likeness, source):
    return (likeness(source.features)[0] < 0).double().mean()


def is_far(likeness, source):
    return likeness.is_beyond_reach(Site().add(likeness(source.features)[1]))


def test_a_new_style_passes_and_a_new_subject_does_not():
    likeness = likeness_of([site(style) for style in range(3)])
    assert unlike(likeness, site(5)) < 0.1
    assert unlike(likeness, site(0, label=7)) == 1


def test_a_class_that_one_source_shows_otherwise_does_not_let_other_subjects_pass():
    likeness = likeness_of([site(0), site(1), odd_site(2)])
    assert unlike(likeness, site(0, label=7)) == 1 and unlike(likeness, site(5)) < 0.1


def test_where_sources_are_much_alike_few_of_their_images_fail():
    likeness = likeness_of([site(0, seed=seed) for seed in range(3)])
    assert unlike(likeness, site(0, images=1000, seed=9)) < 0.03


def test_sources_that_get_each_other_all_wrong_still_give_limits():
    shifted = Source(site(1).features, (site(1).labels + 1) % CLASSES)
    assert unlike(likeness_of([site(0), shifted]), site(0, label=7)) > 0.9


def test_a_site_is_far_by_its_style_and_not_by_its_classes_or_its_size():
    likeness = likeness_of([site(style) for style in range(7)])
    assert is_far(likeness, site(9, shift=3))
    assert not is_far(likeness, site(9, shift=0.5, label=2))
    assert not any(is_far(likeness, site(1, images=2, seed=seed)) for seed in range(5))


def test_one_source_is_judged_by_its_halves():
    order = torch.randperm(400, generator=torch.Generator().manual_seed(0))
    likeness = likeness_of([Source(*(part[order] for part in site(0, 400)))])
    assert unlike(likeness, site(0, seed=1)) < 0.1 and unlike(likeness, site(0, label=7)) == 1


def test_no_mean_is_that_of_a_single_image():
    lone = site(3, images=1, label=8)
    likeness = likeness_of([site(0), site(1), lone])
    assert (len(likeness.classes), len(likeness.sites)) == (CLASSES, 2)
    assert likeness_of([site(0, images=4), site(1, images=4)]) is None


def test_a_class_passes_in_the_form_that_only_one_source_shows():
    likeness = likeness_of([*(site(style) for style in range(6)), odd_site(6)])
    new = odd_site(8)
    assert unlike(likeness, Source(*(part[new.labels == 0] for part in new))) < 0.1
    assert unlike(likeness, site(0, label=7)) == 1


@pytest.mark.parametrize("lone", ["class", "source", "cell"])
def test_no_stored_mean_or_axis_depends_on_a_lone_image(lone):
    """If it did, a difference of the stored means would give that image's features."""
    last = site(2)
    others = {"class": last.labels >= 0, "source": last.labels < 0, "cell": last.labels != 0}[lone]
    stored = []
    for seed in (1, 2):
        image = site(2, images=1, label=8 if lone == "class" else 0, seed=seed)
        source = Source(*(torch.cat([a[others], b]) for a, b in zip(last, image, strict=True)))
        likeness = likeness_of([site(0), site(1), source])
        stored.append([likeness.axes, likeness.classes, likeness.directions, likeness.sites])
    assert_close(*stored)


def test_sources_with_one_image_of_each_class_judge_images_but_no_sites():
    likeness = likeness_of([site(0, images=CLASSES, seed=seed) for seed in range(30)])
    assert (len(likeness.directions), len(likeness.sites)) == (CLASSES, 0)
    assert likeness.reach.isinf()
    assert unlike(likeness, site(0, seed=40)) < 0.1 and unlike(likeness, site(0, label=7)) == 1


def test_a_site_with_features_that_are_no_numbers_is_far():
    (broken := site(0)).features[0] = torch.nan
    assert is_far(likeness_of([site(style) for style in range(3)]), broken)
