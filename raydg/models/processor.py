"""The normalisation that a transformers model's image processor applies."""

import logging
from pathlib import Path
from typing import Any

from PIL import Image

from raydg.errors import InputError
from raydg.models.blueprint import Blueprint
from raydg.models.network import IMAGENET
from raydg.models.repository import Repository, quiet_transformers

log = logging.getLogger(__name__)


def normalisation(repository: Repository, config: dict[str, Any]) -> Blueprint:
    with quiet_transformers() as transformers:
        if config["model_type"] == "timm_wrapper":
            return _measured(transformers.TimmWrapperImageProcessor(config["pretrained_cfg"]))
        folder = Path(repository.name)
        if not folder.is_absolute() or any(folder.glob("*processor_config.json")):
            return _measured(repository.load(transformers.AutoImageProcessor))
    log.warning(
        "%s has no preprocessor_config.json, so ImageNet's mean %s and deviation %s are "
        "assumed. Save the model's image processor there too.",
        *(repository.name, *IMAGENET),
    )
    return Blueprint(mean=IMAGENET[0], std=IMAGENET[1])


def _measured(processor: Any) -> Blueprint:
    """Processors have many switches, so see what this one makes of plain colours."""
    plain = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    inputs = processor(plain, return_tensors="pt")
    pixels = inputs["pixel_values"].double()
    if pixels.dim() == 4:
        black, white, red = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2]
    elif pixels.dim() == 3 and "spatial_shapes" in inputs:  # NaFlex's patches have channels last.
        black, white, red = pixels[:, 0, :3]
    else:
        raise InputError(
            f"{type(processor).__name__} gives its model tiles, frames or packed patches. raydg "
            "takes only models that read one whole image, and SigLIP 2's NaFlex."
        )
    std = 1 / (white - black)
    return Blueprint(
        mean=(-black * std).round(decimals=6).tolist(),
        std=std.round(decimals=6).tolist(),
        bgr=bool(red[0] == black[0]),
    )
