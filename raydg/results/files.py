"""Where a search folder keeps files other than tables."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from raydg.cache import entry_name

IMAGES = "images.parquet"
TENSORBOARD = "tensorboard"
# `fit` leaves these three beside its search, the first two before the search begins.
FIT_SPEC, FIT_MODEL, FIT_REPORT = "spec.yaml", "model.safetensors", "report.html"


def predictions_file(run: str) -> str:
    return f"predictions/{_quoted(run)}.parquet"


def model_file(method: str, target: str, trial: int) -> str:
    """A winner's saved model."""
    return f"models/{_quoted(method)}/{_quoted(target)}/trial-{trial}.safetensors"


def best_model_file(method: str, target: str, trial: int) -> str:
    """The saved model of the winner over all of a target's arms."""
    return f"models/best/{_quoted(target)}/{_quoted(method)}-trial-{trial}.safetensors"


def screen_file(name: str) -> str:
    """How a backbone did on a sample of some sources."""
    return f"screens/{name}.json"


def features_file(method: str, target: str, trial: int) -> str:
    """Some of the target's features under that model, which holds nothing of a target itself."""
    return f"features/{_quoted(method)}/{_quoted(target)}/trial-{trial}.safetensors"


def member_file(method: str, target: str, trial: int, seed: int) -> str:
    """The model of a confirmation run, kept to be combined."""
    study = f"models/{_quoted(method)}/{_quoted(target)}"
    return f"{study}/members/trial-{trial}-seed-{seed}.safetensors"


def combination_file(method: str, way: str, target: str, trial: int, members: int) -> str:
    """An ensemble or a soup of a trial's first `members` confirmation runs."""
    study = f"models/{_quoted(method)}+{way}/{_quoted(target)}"
    return f"{study}/trial-{trial}-of-{members}-runs.safetensors"


def frozen_file(name: str) -> str:
    """A frozen backbone or styles, which models share. No method's folder has a dot in its name."""
    return f"models/frozen.parts/{name}.safetensors"


def board_folder(run: Mapping[str, Any]) -> str:
    """Where TensorBoard finds the curve of the run that has this key."""
    without = f"-without-{_quoted(run['holdout'])}" if run["holdout"] else ""
    study = f"{TENSORBOARD}/{_quoted(run['method'])}/{_quoted(run['target'])}"
    return f"{study}/trial-{run['trial']}/seed-{run['seed']}{without}"


def decoder_file(key: str) -> str:
    return f"decoders/{key}.safetensors"


def code_file(fingerprint: str) -> str:
    return entry_name("methods", fingerprint)


def _quoted(label: str) -> str:
    """Keeps any label inside the folder, and apart from a combination's `+`."""
    return quote(label, safe="").replace(".", "%2E")
