"""What a backbone's name does not say about it."""

from typing import Any, Literal

from pydantic import BaseModel

TimmArguments = dict[Literal["act_layer", "global_pool"], str]


class Blueprint(BaseModel, frozen=True):
    """It travels with the weights and with a saved model, so that only the head downloads."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    bgr: bool = False
    config: dict[str, Any] | None = None
    """A transformers model's config.json."""
    as_classifier: bool = False
    """The features are what the model's classifier reads, which its bare model does not give."""
    timm_arguments: TimmArguments = {}
    """Where timm's defaults are not what the weights were trained with."""

    @property
    def is_timm_repository(self) -> bool:
        return (self.config or {}).get("model_type") == "timm_wrapper"

    def as_cached(self) -> str:
        """This text is part of the weights' fingerprint, which a field at rest must not change."""
        at_rest = {name for name in ("as_classifier", "timm_arguments") if not getattr(self, name)}
        return self.model_dump_json(exclude=at_rest)
