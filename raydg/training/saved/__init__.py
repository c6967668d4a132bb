"""Saved models. A model is a list of weighted members, and one run is a list of one."""

from raydg.training.saved.model import SavedModel
from raydg.training.saved.saving import cache_model, model_bytes

__all__ = ["SavedModel", "cache_model", "model_bytes"]
