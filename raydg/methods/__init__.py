"""One file per method, named as the method is. These names are all that a user's own needs."""

from raydg.data.feed.batches import Batch
from raydg.data.feed.images import Query
from raydg.methods.parts.base import Method, Scores, Setup
from raydg.methods.parts.optimizers import Optimizers
from raydg.spec.methods import Declaration, Protocol
from raydg.spec.space import Param, Range
from raydg.style.views import ViewKind

__all__ = [
    "Batch",
    "Declaration",
    "Method",
    "Optimizers",
    "Param",
    "Protocol",
    "Query",
    "Range",
    "Scores",
    "Setup",
    "ViewKind",
]
