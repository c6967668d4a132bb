"""Exporting: trace, check the file against the model, and only then put it in its place."""

import copy
import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.images import generator_for, to_bytes, to_float
from raydg.errors import InputError, no_library_warnings
from raydg.methods.parts.front_door import mixtures_in
from raydg.shipping.export.description import description
from raydg.shipping.export.formats import WRITERS, Batches, Runner, traced
from raydg.training.runtime.device import CPU
from raydg.training.runtime.global_state import fresh_globals
from raydg.training.saved import SavedModel
from raydg.training.saved.members import WeightedMean
from raydg.wording import printable

log = logging.getLogger(__name__)
TOLERANCE = 1e-3
_TRIAL_BATCHES = [1, 4]


class _WithLikeness(WeightedMean):
    def forward(self, *batches: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return self.answers(*batches)[:2]


def export_model(
    model: SavedModel, out: Path, *, plain: bool = False, likeness: bool = False
) -> Path:
    """Write the export and FILE.json, which describes it. Return the path of the JSON file."""
    if out.suffix.lower() not in WRITERS or out.is_dir():
        raise InputError(
            f"A model is exported as a .onnx or .pt2 file, not as {out}. `raydg export` without "
            "--plain, or `model.save` in Python, also writes a .safetensors file."
        )
    mixes = bool(mixtures_in(model.network))
    if plain and not mixes:
        raise InputError("--plain is for a front-door mixture, and this model has none.")
    about = out.with_name(f"{out.name}.json")
    likeness |= out.suffix.lower() == ".onnx"
    images = tuple(_trial_images(size) for size, _ in model.card.inputs)
    # The model predicts first, since tracing needs the tables of draws that a prediction makes.
    expected = _in_trial_batches(lambda *batch: model.answers(*batch)[: 1 + likeness], images)
    graph = _copy_to_trace(model, plain, likeness)
    if plain:  # The plain classifier has neither the model's mixture nor its temperature.
        expected = _in_trial_batches(graph, images)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=out.parent) as drafts:
        fault = _write(graph, images, expected, Path(drafts, out.name), model.predicts_from_batch)
        if fault:
            advice = ""
            if mixes and not plain:
                advice = " --plain exports its classifier without the mixture."
            raise InputError(f"This model cannot be exported as {out.suffix}: {fault}.{advice}")
        described = json.dumps(description(model, plain, likeness), indent=2)
        Path(drafts, about.name).write_text(described + "\n")
        for draft in Path(drafts).iterdir():
            draft.replace(out.with_name(draft.name))
    if not likeness and model.card.calibration.estimate:
        log.info("With --likeness, the file can also tell an image that is unlike its sources.")
    if plain:
        log.info(
            "This is the plain classifier. Its validation accuracy is %s; the mixture's is %s.",
            *map(_percent, (model.card.plain_val_acc, model.card.scores.get("val_acc"))),
        )
    return about


def _trial_images(size: int) -> Tensor:
    """Draw grainy blotches of colour, which a network answers much as it does photographs."""
    generator = generator_for("export")
    blotches = F.interpolate(torch.rand(5, 3, 6, 6, generator=generator), size, mode="bilinear")
    grain = torch.randn(blotches.shape, generator=generator)
    return to_float(to_bytes(blotches + 0.05 * grain)).contiguous()


def _in_trial_batches(run: Runner, images: Batches) -> Tensor:
    """Return all outputs side by side."""
    batches = zip(*(one.split(_TRIAL_BATCHES) for one in images), strict=True)
    outputs = (run(*batch) for batch in batches)
    return torch.cat(
        [one if isinstance(one, Tensor) else torch.column_stack([*one]) for one in outputs]
    )


def _copy_to_trace(model: SavedModel, plain: bool, likeness: bool) -> WeightedMean:
    members = copy.deepcopy(model.members)
    for member in members:
        member.drop_unused_views(plain)
        if plain:  # The temperature was fitted to the mixture.
            member.card.temperature = 1.0
        if not likeness:
            member.likeness = None
        elif member.likeness:  # An export judges single images, and no sites.
            member.likeness.sites = torch.zeros(0)
    return (
        (_WithLikeness if likeness else WeightedMean)(members).to(CPU).eval().requires_grad_(False)
    )


@fresh_globals()
@torch.no_grad()
def _write(
    graph: WeightedMean, images: Batches, expected: Tensor, path: Path, predicts_from_batch: bool
) -> str:
    """Write the file and try it on batches of other sizes. Return what is wrong, if anything."""
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # ONNX cannot express its assertions.
    example = tuple(batch[:2] for batch in images)
    try:
        with _silence():
            if predicts_from_batch:
                # This raises, where ONNX's exporter would keep the example's batch size in silence.
                traced(graph, example)
            run = WRITERS[path.suffix.lower()](graph, example, path)
            found = _in_trial_batches(run, images)
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # Exporters raise many kinds, with pages of advice for developers.
        cause = error.__cause__ or error
        if str(cause).startswith("Constraints violated"):
            return "what it does depends on the size of the batch, which a file cannot follow"
        line = str(cause).strip().partition("\n")[0][:300].rstrip(".")
        return printable(f"{type(cause).__name__}: {line}")
    gap = (found - expected).abs().max().item()
    if not gap <= TOLERANCE:  # A gap of NaN is a fault too.
        return f"the file's probabilities would differ from the model's by {gap:.2g}"
    return ""


@contextmanager
def _silence() -> Iterator[None]:
    """The exporters warn, log, and print whole graphs."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with no_library_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _percent(accuracy: float | None) -> str:
    unknown = "not in this model's file (`raydg train DIR --trial N --save FILE` measures it)"
    return unknown if accuracy is None else f"{accuracy:.1%}"
