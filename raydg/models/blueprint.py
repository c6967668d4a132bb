"""The settings of a backbone that its name does not give."""

import re
from typing import Any, Literal

import torch
from pydantic import BaseModel

TimmArguments = dict[Literal["act_layer", "global_pool"], str]
# timm's docstrings say that these models' authors read the class token.
_READS_CLASS_TOKEN = re.compile(r"vit_\w+_(dinov3|sapiens2)")


class Blueprint(BaseModel, frozen=True):
    """Cached weights and saved models hold a blueprint, so only the head node needs the Hub."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    bgr: bool = False
    config: dict[str, Any] | None = None
    """A transformers model's config.json."""
    as_classifier: bool = False
    """Whether the model is built as a classifier, since its bare model gives other features."""
    timm_arguments: TimmArguments = {}
    """The arguments that the weights were trained with, where timm's defaults differ."""

    @property
    def is_timm_repository(self) -> bool:
        return (self.config or {}).get("model_type") == "timm_wrapper"

    def as_cached(self) -> str:
        """This text is part of the weights' fingerprint, which an unused field must not change."""
        unused = {name for name in ("as_classifier", "timm_arguments") if not getattr(self, name)}
        return self.model_dump_json(exclude=unused)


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
        with torch.device("meta"):
            pooling = timm.models.model_entrypoint(architecture)().global_pool
        # An argument that changes nothing would still change the fingerprint of stored searches.
        return {} if pooling == "token" else {"global_pool": "token"}
    if "QuickGELU" in str(published.notes) and "quickgelu" not in architecture:
        return {"act_layer": "quick_gelu"}
    return {}
