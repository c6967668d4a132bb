"""The settings of a backbone that its name does not give."""

from typing import Any, Literal

from pydantic import BaseModel

TimmArguments = dict[Literal["act_layer", "global_pool"], str]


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
