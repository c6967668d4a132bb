"""`raydg.load_model`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from raydg.errors import InputError
from raydg.shipping.evaluation import evaluate_model
from raydg.shipping.images import image_files
from raydg.spec.class_file import class_file
from raydg.spec.overrides import Overrides
from raydg.training.device import claim_device, named_device
from raydg.training.saved import SavedModel

if TYPE_CHECKING:
    import pandas as pd

AnyPath = str | os.PathLike[str]


class Model(SavedModel):
    """A saved model, with what its commands do."""

    @property
    def classes(self) -> list[str]:
        """The names of its classes, in the order of its probabilities."""
        return self.card.classes

    def predict(self, paths: AnyPath | Iterable[AnyPath]) -> "pd.DataFrame":
        """Probabilities: a row per image and a column per class. A path may be a folder."""
        import pandas as pd

        several = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = image_files([Path(path).expanduser() for path in several])
        rows = [row.numpy() for row in self.probabilities(files)]
        # As objects, since Arrow's strings refuse a name that is not UTF-8.
        index = pd.Index([str(file) for file in files], dtype=object, name="image")
        return pd.DataFrame(rows, index, self.classes)

    def evaluate(self, root: AnyPath, overrides: Overrides = ()) -> dict[str, Any]:
        """Accuracies on labelled images, as fractions. `overrides` are keys of `data`."""
        return evaluate_model(self, os.fspath(root), overrides)

    def export(self, out: AnyPath, *, plain: bool = False) -> Path:
        """Write `.onnx` or `.pt2`, and return the path of the JSON file that describes it."""
        from raydg.shipping.export import export_model

        return export_model(self, Path(out).expanduser(), plain=plain)


def load_model(
    model: AnyPath, method_file: AnyPath | type | None = None, *, device: str | torch.device = "cpu"
) -> Model:
    """`model` is a model file, or DIR/models/METHOD/TARGET for that study's winner.

    A model of your own method needs `method_file`: that method's file, or its class.
    """
    if isinstance(method_file, type):
        method_file = class_file(method_file)
    if "://" in os.fspath(model):
        raise InputError(f"{model} is not on this machine. Copy the model's file here.")
    path = Path(model).expanduser()
    if path.suffix.lower() in (".onnx", ".pt2"):
        raise InputError(
            f"{path} is an export, for other programs to run. Name the model that it was exported "
            "from: DIR/models/METHOD/TARGET, or a .safetensors file."
        )
    if path.suffix != ".safetensors" and not path.is_file():
        from raydg.results.winner_model import winner_model

        path = winner_model(path)
    return Model(
        path, Path(method_file).expanduser() if method_file else None, named_device(device)
    )


def load_for_command(model: AnyPath, method_file: AnyPath | None) -> Model:
    """A command has its process to itself, and computes on the best device that it finds."""
    return load_model(model, method_file, device=claim_device(torch.get_num_threads()))
