"""Distributed hyperparameter search for domain generalisation.

`domain_table` and `class_table` are in per cent, as printed tables are. Every other accuracy is a
fraction.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# A thread that spins as it waits keeps its core from the thread that it waits for, whenever another
# program is at work. OpenMP reads this once, as torch loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# Lazy, so that reading results imports neither torch nor Ray.
_EXPORTS = {
    "fit": "raydg.shipping.fitting.fit",
    "run_search": "raydg.search.driver",
    "train": "raydg.shipping.one_run",
    "load_model": "raydg.shipping.model",
    "combine_models": "raydg.shipping.model",
    "load_runs": "raydg.analysis",
    "load_curves": "raydg.analysis",
    "load_predictions": "raydg.results.predictions",
    "domain_table": "raydg.analysis",
    "class_table": "raydg.analysis",
    "best_configs": "raydg.analysis",
    "leaderboard": "raydg.analysis",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'raydg' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted([*_EXPORTS, "__version__"])
