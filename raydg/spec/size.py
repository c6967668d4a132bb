"""How long a run is, and how much of a machine it can make use of."""

import math

from raydg.spec.schema import TrainSpec
from raydg.spec.studies import StudyPlan

_LARGEST_SMALL_IMAGE = 64


def training_length(settings: TrainSpec, epoch: int) -> tuple[int, int]:
    """The steps of a run, and the steps between its validations. `epoch` is in steps too."""
    total = epoch * (settings.epochs or 1) if settings.steps is None else settings.steps
    usual = epoch if settings.epochs else max(1, math.ceil(total / 10))
    return total, settings.eval_every or usual


def trained_and_validated(settings: TrainSpec, images: int, sources: int) -> tuple[int, int]:
    """How many images a run's steps take from a training set of `images`, and its validations."""
    per_step = images_per_step(settings, sources)
    steps, eval_every = training_length(settings, max(1, images // per_step))
    return steps * per_step, math.ceil(steps / eval_every)


def images_per_step(settings: TrainSpec, sources: int) -> int:
    return settings.batch_size * (sources if settings.batching == "per_domain" else 1)


def is_heavy(study: StudyPlan) -> bool:
    """Whether one run of the study fills a GPU."""
    light_backbone = study.train.backbone == "convnet" or study.train.frozen
    return not light_backbone or bool(study.style and study.style.encoder == "vgg19")


def is_small(study: StudyPlan, image_size: int) -> bool:
    """Whether a run's operations are so short that more threads would only wait for each other."""
    convnet = study.train.backbone == "convnet" and not study.train.frozen
    tiny_style = study.style is None or study.style.encoder == "tiny"
    return convnet and tiny_style and (study.image_size or image_size) <= _LARGEST_SMALL_IMAGE
