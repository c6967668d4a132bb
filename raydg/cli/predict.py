"""`raydg predict`."""

import csv
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from raydg.cli.arguments import Json, MethodFiles, ModelArgument
from raydg.errors import InputError, no_library_warnings
from raydg.wording import counted, csv_text, printable

if TYPE_CHECKING:
    from raydg.training.saved.model import Pixels

log = logging.getLogger(__name__)


class PredictFormat(StrEnum):
    """How predictions are printed."""

    text = "text"
    csv = "csv"
    json = "json"


class _Prediction(NamedTuple):
    image: str
    name: str
    probabilities: dict[str, float]


@no_library_warnings()
def predict(
    model: ModelArgument,
    images: Annotated[
        list[Path], typer.Argument(metavar="PATH", exists=True, help="Images, or folders of them.")
    ],
    method_file: MethodFiles = None,
    as_json: Json = False,
    format: Annotated[PredictFormat, typer.Option(case_sensitive=False)] = PredictFormat.text,
) -> None:
    """Classify images with a saved model: prints each one's path, class and probability."""
    from raydg.shipping.images import image_files

    other = next((path for path in images if path.suffix == ".safetensors"), None)
    if other:
        raise InputError(f"{other} is a second model. Give one, or {other.parent} for the winner.")
    if as_json and format == "csv":
        raise InputError("Give either --json or --format csv.")
    files, unreadable = image_files(images), []
    from raydg.shipping.model import load_for_command

    saved = load_for_command(model, method_file)

    def decoded() -> Iterator[tuple[Path, "Pixels"]]:
        for file in files:
            try:
                yield file, saved.decode(file)
            except InputError as error:
                log.warning("%s", printable(str(error)))
                unreadable.append(file)

    predictions = (
        _Prediction(
            str(file),
            saved.classes[int(row.argmax())],
            dict(zip(saved.classes, row.tolist(), strict=True)),
        )
        for file, row in saved.classified(decoded())
    )
    if as_json or format == "json":
        _print_json(predictions)
    elif format == "csv":
        _print_csv(predictions, saved.classes)
    else:
        for image, name, probabilities in predictions:
            print(f"{printable(image)}\t{printable(name)}\t{probabilities[name]:.3f}")
    if unreadable:
        raise InputError(f"Left out {counted(len(unreadable), 'file')} that could not be read.")


def _print_json(predictions: Iterable[_Prediction]) -> None:
    print("[", end="")
    for i, (image, name, probabilities) in enumerate(predictions):
        entry = json.dumps({"image": image, "class": name, "probabilities": probabilities})
        print(f", {entry}" if i else entry, end="")
    print("]")


def _print_csv(predictions: Iterable[_Prediction], classes: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        ["image", "class", "probability", *(f"p_{printable(name)}" for name in classes)]
    )
    for image, name, probabilities in predictions:
        numbers = (f"{p:.6g}" for p in (probabilities[name], *probabilities.values()))
        writer.writerow([csv_text(image), csv_text(name), *numbers])
