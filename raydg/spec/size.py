"""How much of a machine a study's runs can make use of."""

from raydg.spec.studies import StudyPlan

_LARGEST_SMALL_IMAGE = 64


def is_heavy(study: StudyPlan) -> bool:
    """Whether one run of the study fills a GPU."""
    light_backbone = study.train.backbone == "convnet" or study.train.frozen
    return not light_backbone or bool(study.style and study.style.encoder == "vgg19")


def is_small(study: StudyPlan, image_size: int) -> bool:
    """Whether a run's operations are so short that more threads would only wait for each other."""
    convnet = study.train.backbone == "convnet" and not study.train.frozen
    tiny_style = study.style is None or study.style.encoder == "tiny"
    return convnet and tiny_style and image_size <= _LARGEST_SMALL_IMAGE
