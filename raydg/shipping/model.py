"""`raydg.load_model` and `raydg.combine_models`."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from raydg.atomic import atomically
from raydg.defaults import DEFAULT_ACCURACY
from raydg.errors import InputError
from raydg.shipping.adaptation import adapted_members
from raydg.shipping.paths import AnyPath, image_files, path_to_save
from raydg.shipping.verdicts import Judge, Verdict
from raydg.spec.class_file import class_file
from raydg.spec.overrides import Overrides
from raydg.training.runtime.device import claim_device, named_device
from raydg.training.saved import SavedModel
from raydg.training.saved.card import ModelCard
from raydg.training.saved.members import Member
from raydg.training.saved.saving import file_bytes
from raydg.wording import some_of

if TYPE_CHECKING:
    import pandas as pd

AnyPaths = AnyPath | Iterable[AnyPath]


class Model(SavedModel):
    """A saved model, with what its commands do."""

    @property
    def classes(self) -> list[str]:
        """The names of its classes, in the order of its probabilities."""
        return self.card.classes

    @property
    def estimate(self) -> dict[str, Any] | None:
        """How its configuration scored on each source while that was held out, if any was."""
        estimate = self.card.calibration.estimate
        return estimate.model_dump() if estimate else None

    def predict(self, paths: AnyPaths) -> "pd.DataFrame":
        """Probabilities: a row per image and a column per class. A path may be a folder."""
        import pandas as pd

        index, verdicts = self._verdicts(paths, DEFAULT_ACCURACY)
        return pd.DataFrame([one.probabilities.numpy() for one in verdicts], index, self.classes)

    def classify(self, paths: AnyPaths, accuracy: float = DEFAULT_ACCURACY) -> "pd.DataFrame":
        """A row per image: its `class`, `probability`, and whether it is `unsure` at `accuracy`."""
        import pandas as pd

        index, verdicts = self._verdicts(paths, accuracy)
        rows = [(one.name, one.confidence, one.unsure) for one in verdicts]
        return pd.DataFrame(rows, index, ["class", "probability", "unsure"])

    def _verdicts(self, paths: AnyPaths, accuracy: float) -> tuple["pd.Index", list[Verdict]]:
        import pandas as pd

        files = image_files(_as_paths(paths))
        found = Judge(self, accuracy).verdicts((file, self.decode(file)) for file in files)
        # The names are objects, since Arrow's strings refuse a name that is not UTF-8.
        index = pd.Index([str(file) for file in files], dtype=object, name="image")
        return index, [verdict for _, verdict in found]

    def evaluate(
        self,
        root: AnyPath,
        overrides: Overrides = (),
        *,
        accuracy: float = DEFAULT_ACCURACY,
        mistakes: bool = False,
    ) -> dict[str, Any]:
        """Accuracies on labelled images, as fractions. `overrides` are keys of `data`.

        `accuracy` decides which answers are unsure, and `mistakes` adds the list of wrong ones.
        """
        from raydg.shipping.evaluation import evaluate_model

        return evaluate_model(self, os.fspath(root), overrides, accuracy, mistakes)

    def adapt(self, paths: AnyPaths, out: AnyPath, *, force: bool = False) -> None:
        """Save a model for one site, from its unlabelled images. It needs `train.centre: domain`.

        A sample that is tiny or seems to be mostly one class is refused, unless `force` is set.
        """
        path_to_save(out)  # A typo is refused before the images cost a pass.
        _write(out, self.card, adapted_members(self, image_files(_as_paths(paths)), force))

    def export(self, out: AnyPath, *, plain: bool = False, likeness: bool = False) -> Path:
        """Write `.onnx` or `.pt2`, and return the path of the JSON file that describes it.

        With `likeness`, a `.pt2` returns that beside the probabilities, as an `.onnx` always does.
        """
        from raydg.shipping.export import export_model

        return export_model(self, Path(out).expanduser(), plain=plain, likeness=likeness)

    def save(self, out: AnyPath) -> None:
        """Write it as one `.safetensors` file that works alone, frozen backbones included."""
        _write(out, self.card, self.members)


def load_model(
    model: AnyPath,
    method_file: AnyPath | type | Sequence[AnyPath | type] | None = None,
    *,
    device: str | torch.device = "cpu",
) -> Model:
    """`model` is a model file, or DIR/models/METHOD/TARGET for that study's winner.

    A model of your own method needs `method_file`: that method's file, or its class. For
    members of several such methods, give a list.
    """
    named = [method_file] if isinstance(method_file, str | os.PathLike | type) else method_file
    method_files = [class_file(one) if isinstance(one, type) else one for one in named or []]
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
    return Model(path, *_as_paths(method_files), device=named_device(device))


def load_for_command(model: AnyPath, method_file: Sequence[Path] | None) -> Model:
    """A command has its process to itself, and computes on the best device that it finds."""
    return load_model(model, method_file, device=claim_device(torch.get_num_threads()))


def combine_models(
    models: Sequence[Model], out: AnyPath, weights: Sequence[float] | None = None
) -> None:
    """Save one model that gives the weighted mean of these loaded models' probabilities.

    They may differ in method, backbone and image size. `weights` are equal by default.
    """
    if not models or not all(isinstance(model, SavedModel) for model in models):
        raise InputError("combine_models takes a list of models from raydg.load_model.")
    weights = [1.0] * len(models) if weights is None else [float(weight) for weight in weights]
    if len(weights) != len(models) or not all(0 < weight < math.inf for weight in weights):
        raise InputError(f"Give one weight above 0 for each model, not {weights}.")
    classes, members = models[0].classes, []
    for model, weight in zip(models, weights, strict=True):
        if model.classes != classes:
            raise InputError(
                f"Only models of the same classes can be combined. One has {some_of(classes, 10)}, "
                f"and another has {some_of(model.classes, 10)}."
            )
        for member in model.members:
            share = member.card.weight * weight / sum(weights)
            members.append(replace(member, card=member.card.model_copy(update={"weight": share})))
    _write(out, ModelCard(classes=classes, members=[member.card for member in members]), members)


def _write(out: AnyPath, card: ModelCard, members: Sequence[Member]) -> None:
    with atomically(path_to_save(out)) as draft:
        draft.write_bytes(file_bytes(card, members))


def _as_paths(paths: AnyPaths) -> list[Path]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).expanduser() for path in several]
