"""How a timm model must be built to compute what its weights were trained for."""

import re
from typing import Any

import torch

from raydg.models.blueprint import TimmArguments

# timm's docstrings say that these models' authors read the class token, while timm takes the mean.
_READS_CLASS_TOKEN = re.compile(r"vit_\w+_(dinov3|sapiens2)")


def authors_arguments(name: str, classes: int = 0) -> TimmArguments:
    """The arguments that make timm build ARCHITECTURE[.TAG] as the weights' authors did.

    `classes` is the size of a checkpoint's head. A head that the authors did not publish shows
    that the checkpoint was fine-tuned in timm, and so with timm's defaults.
    """
    import timm

    architecture = name.partition(".")[0]
    if name != architecture and name not in timm.list_pretrained(f"{architecture}.*"):
        name = architecture
    published = timm.get_pretrained_cfg(name)
    if not published or classes not in (0, published.num_classes):
        return {}
    if _READS_CLASS_TOKEN.match(architecture):
        return {"global_pool": "token"}
    if "QuickGELU" in str(published.notes) and "quickgelu" not in architecture:
        return {"act_layer": "quick_gelu"}
    return {}


def as_trained(config: dict[str, Any], image_size: int) -> dict[str, Any]:
    """Complete the `model_args` of timm's config.json, for a headless model at this image size."""
    import timm

    architecture, described = config["architecture"], config["pretrained_cfg"]
    arguments = dict(config.get("model_args") or {})
    classes = arguments.pop("num_classes", config.get("num_classes") or 0)
    with torch.device("meta"):
        model: Any = timm.create_model(architecture, **arguments)
    # Before timm saved `model_args`, only this key told how a head's input was pooled.
    pooling, usual = config.get("global_pool"), getattr(model, "global_pool", None)
    if pooling and isinstance(usual, str) and pooling != usual:
        arguments["global_pool"] = pooling
    built_for = tuple(model.pretrained_cfg["input_size"][1:])
    fixed = model.pretrained_cfg.get("fixed_input_size") and built_for != (image_size, image_size)
    if fixed or "img_size" in arguments:
        arguments["img_size"] = image_size
    arguments.update(authors_arguments(f"{architecture}.{described.get('tag')}", classes))
    return config | {"model_args": arguments} if arguments or config.get("model_args") else config
