"""Fixing a new site's mean features, from its unlabelled images, into a model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from raydg.data.feed.images import CHUNK, to_float
from raydg.errors import InputError
from raydg.training.saved.members import Member
from raydg.training.saved.model import Pixels, SavedModel
from raydg.wording import counted, printable, some_of

log = logging.getLogger(__name__)

FEWEST_IMAGES = 20
"""The error of a mean of this many images adds a twentieth to the features' variance."""
_OVERRIDE = "To adapt all the same, pass --force, or force=True in Python."


def adapted_members(model: SavedModel, files: Sequence[Path], force: bool) -> list[Member]:
    """The model's members, with the means of these images. The model itself stays as it is."""
    centrings = {i: one.centring for i, one in enumerate(model.members) if one.centring}
    if not centrings:
        raise InputError(
            "This model was not trained to be adapted. Train it on a frozen backbone with "
            "train.centre=domain."
        )
    sums = {i: torch.zeros_like(one.means, dtype=torch.float64) for i, one in centrings.items()}
    of_images: dict[int, list[Tensor]] = {i: [] for i in centrings}
    count, images = 0, _decoded(model, files)
    while chunk := list(islice(images, CHUNK)):
        batches = (to_float(torch.from_numpy(np.stack(one))) for one in zip(*chunk, strict=True))
        features = model.frozen_features(*batches)
        count += len(chunk)
        for i in centrings:
            sums[i] += features[i].double().sum(dim=0)
            of_images[i].append(features[i][:, 0].clone())
    if count < 2:  # The mean of one image would be that image's own features.
        raise InputError(f"A site's mean cannot be taken from {counted(count, 'readable image')}.")
    mixedness = np.average(
        [one.mixedness(torch.cat(of_images[i])) for i, one in centrings.items()],
        weights=[model.members[i].card.weight for i in centrings],
    )
    if fault := sample_fault(count, float(mixedness)):
        if not force:
            raise InputError(f"{fault} {_OVERRIDE}")
        log.warning(fault)
    members = list(model.members)
    for i, centring in centrings.items():
        members[i] = replace(
            members[i],
            card=members[i].card.model_copy(update={"adapted_on": count}),
            centring=centring._replace(means=(sums[i] / count).float()),
        )
    return members


def sample_fault(count: int, mixedness: float) -> str:
    """Why the mean of a sample would not stand for its site, if it would not."""
    if count < FEWEST_IMAGES:
        return (
            f"{counted(count, 'image')} are too few to give a site's mean. Give at least "
            f"{FEWEST_IMAGES}, as they come at the site."
        )
    if mixedness < 1:
        return (
            "These images seem to be mostly of one class: their spread along the directions that "
            f"part the classes is {mixedness:.0%} of the least that the sources lead one to expect "
            "of a mixed sample. Their mean would remove that class along with the site, which can "
            "make the model worse. Give images of all classes."
        )
    return ""


def _decoded(model: SavedModel, files: Sequence[Path]) -> Iterator[Pixels]:
    unreadable = []
    for file in files:
        try:
            yield model.decode(file)
        except InputError:
            unreadable.append(str(file))
    if unreadable:
        left_out = counted(len(unreadable), "unreadable file")
        log.warning("Left out %s: %s.", left_out, printable(some_of(unreadable)))
