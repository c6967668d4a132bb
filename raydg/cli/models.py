"""The commands that use a saved model: `predict`, `evaluate`, `adapt` and `export`."""

import csv
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from raydg.cli.arguments import Json
from raydg.defaults import DEFAULT_ACCURACY
from raydg.errors import InputError, no_library_warnings
from raydg.wording import aligned, counted, csv_text, printable

if TYPE_CHECKING:
    from raydg.training.saved.model import Pixels

log = logging.getLogger(__name__)

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model file, or DIR/models/METHOD/TARGET for its winner."
    ),
]
MethodFiles = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True, dir_okay=False, help="The .py file of your own method. It is run. Repeatable."
    ),
]
Accuracy = Annotated[
    float,
    typer.Option(
        help="Mark an answer unsure if answers of its confidence were right less often "
        "than this on held-out sources."
    ),
]


class _Prediction(NamedTuple):
    image: str
    name: str
    probabilities: dict[str, float]
    unsure: bool


@no_library_warnings()
def predict(
    model: ModelArgument,
    images: Annotated[
        list[Path], typer.Argument(metavar="PATH", exists=True, help="Images, or folders of them.")
    ],
    accuracy: Accuracy = DEFAULT_ACCURACY,
    method_file: MethodFiles = None,
    as_json: Json = False,
    format: Annotated[Literal["text", "csv", "json"], typer.Option(case_sensitive=False)] = "text",
) -> None:
    """Classify images with a saved model: prints each one's class, and whether it is unsure.

    Folders are searched at any depth, and a GPU is used if there is one. Text has the path, class
    and probability between tabs, and then `unsure` if it is. CSV has image, class, probability,
    p_CLASS for each class, and unsure. JSON has image, class, probabilities and unsure. An
    unreadable file is named and left out, and the exit status is then 2. Models compute in float32,
    so a run that was scored in half precision can differ on a few images.
    """
    from raydg.shipping.paths import image_files

    other = next((path for path in images if path.suffix == ".safetensors"), None)
    if other:
        raise InputError(f"{other} is a second model. Give one, or {other.parent} for the winner.")
    if as_json and format == "csv":
        raise InputError("Give either --json or --format csv.")
    files, unreadable = image_files(images), []
    from raydg.shipping.model import load_for_command
    from raydg.shipping.verdicts import Judge

    saved = load_for_command(model, method_file)
    judge = Judge(saved, accuracy)
    log.info("%s", printable(" ".join(saved.card.calibration.describe(accuracy))))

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
            verdict.name or "",
            dict(zip(saved.classes, verdict.probabilities.tolist(), strict=True)),
            verdict.unsure,
        )
        for file, verdict in judge.verdicts(decoded())
    )
    if as_json or format == "json":
        _print_json(predictions)
    elif format == "csv":
        _print_csv(predictions, saved.classes)
    else:
        for image, name, probabilities, unsure in predictions:
            mark = "\tunsure" if unsure else ""
            print(
                f"{printable(image)}\t{printable(name)}\t{probabilities.get(name, nan):.3f}{mark}"
            )
    if unreadable:
        raise InputError(f"Left out {counted(len(unreadable), 'file')} that could not be read.")


def _print_json(predictions: Iterable[_Prediction]) -> None:
    print("[", end="")
    for i, (image, name, probabilities, unsure) in enumerate(predictions):
        entry = {"image": image, "class": name, "probabilities": probabilities, "unsure": unsure}
        print(", " * bool(i) + json.dumps(entry), end="")
    print("]")


def _print_csv(predictions: Iterable[_Prediction], classes: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    by_class = (f"p_{printable(name)}" for name in classes)
    writer.writerow(["image", "class", "probability", *by_class, "unsure"])
    for image, name, probabilities, unsure in predictions:
        numbers = (f"{p:.6g}" for p in (probabilities.get(name, nan), *probabilities.values()))
        writer.writerow([csv_text(image), csv_text(name), *numbers, json.dumps(unsure)])


@no_library_warnings()
def evaluate(
    model: ModelArgument,
    root: Annotated[
        str,
        typer.Argument(metavar="ROOT", help="Class folders, or anything that data.root takes."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="How to read it, as in data.unreadable=skip."),
    ] = None,
    accuracy: Accuracy = DEFAULT_ACCURACY,
    mistakes: Annotated[
        bool, typer.Option("--mistakes", help="List the wrong answers, the most confident first.")
    ] = False,
    method_file: MethodFiles = None,
    as_json: Json = False,
) -> None:
    """Score a saved model on labelled images.

    Every image counts, whatever its split, so a domain that the model trained on scores too well.

    JSON has, as fractions: accuracy and balanced_accuracy, with accuracy_interval and
    balanced_interval (95%, over images); per_class and per_domain; confidence and calibration_error
    (in ten bins); and answered and answered_accuracy, of the images that are not unsure. It also
    has images, mistakes if asked, and estimate_holds, which is false if a domain lies far from the
    sources and null if that cannot be told.
    """
    from raydg.shipping.model import load_for_command

    saved = load_for_command(model, method_file)
    scores = saved.evaluate(root, overrides or [], accuracy=accuracy, mistakes=mistakes)
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print("\n".join(aligned(list(_score_rows(scores)), right=[1])))
    if scores.get("mistakes"):
        rows = [
            [one["image"], one["label"], str(one["predicted"]), f"{one['probability'] or nan:.3f}"]
            + ["unsure"] * one["unsure"]
            for one in scores["mistakes"]
        ]
        print("", *aligned([["image", "label", "predicted", "probability"], *rows]), sep="\n")


def _score_rows(scores: dict[str, Any]) -> Iterator[list[str]]:
    yield ["images", f"{scores['images']:,}"]
    for name, interval in [("accuracy", "accuracy"), ("balanced accuracy", "balanced")]:
        low, high = scores[f"{interval}_interval"]
        score = scores[name.replace(" ", "_")]
        yield [name, f"{score:.1%}", f"95% interval: {low:.1%} to {high:.1%}"]
    error = f"calibration error: {100 * scores['calibration_error']:.1f} points"
    yield ["mean confidence", f"{scores['confidence']:.1%}", error]
    right = f"right among those: {scores['answered_accuracy']:.1%}" if scores["answered"] else ""
    yield ["not unsure", f"{scores['answered']:.1%}", right]
    for kind in ("domain", "class"):
        yield []
        yield from ([f"{kind} {name}", f"{acc:.1%}"] for name, acc in scores[f"per_{kind}"].items())


@no_library_warnings()
def adapt(
    model: ModelArgument,
    images: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", exists=True, help="One site's images, or folders of them."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .safetensors file.")],
    force: Annotated[
        bool,
        typer.Option("--force", help="Take a sample that is tiny or seems to be mostly one class."),
    ] = False,
    method_file: MethodFiles = None,
) -> None:
    """Adapt a model of train.centre=domain to one site, from that site's unlabelled images.

    The new model holds the site's mean features, and its card has adapted_on, the number of images.
    The mean of a sample that is mostly one class removes that class along with the site. So fewer
    than 20 images are refused, and so is a sample that varies too little between the classes. That
    test misses many skewed samples.
    """
    from raydg.shipping.model import load_for_command

    load_for_command(model, method_file).adapt(images, out, force=force)
    print(printable(f"Wrote {out}."))


@no_library_warnings()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .onnx, .pt2 or .safetensors file.")],
    plain: Annotated[
        bool,
        typer.Option("--plain", help="Leave out a front-door model's mixture of views."),
    ] = False,
    likeness: Annotated[
        bool,
        typer.Option(
            "--likeness", help="Let a .pt2 return each image's likeness too, as ONNX does."
        ),
    ] = False,
    method_file: MethodFiles = None,
) -> None:
    """Write a model as a file that works alone: .onnx or .pt2 without raydg, or .safetensors.

    An .onnx or .pt2 takes float32 RGB [n, 3, size, size] in [0, 1], and returns probabilities. An
    .onnx also returns likeness, which is below 0 for an image that is unlike the training images.
    FILE.json has the classes, the estimate, the limits of confidence, and every step of decoding.
    Members of different sizes get an input each: images_0, images_1 and so on. Over 1.5 GB, an
    .onnx keeps its weights in FILE.data.

    A file is kept only if its probabilities are within 0.001 of the model's. On a blank image, a
    Fourier view's phase is rounding noise, and runtimes can differ by more. Styles are picked by a
    hash of the pixels, so another resize picks others. ARM cannot be exported.

    `torch.export.load(FILE).module()` runs a .pt2 on the CPU. For a GPU, first pass the program to
    `torch.export.passes.move_to_device_pass`.
    """
    from raydg.shipping.model import load_model

    if out.suffix == ".safetensors" and not plain:
        load_model(model, method_file).save(out)
        print(printable(f"Wrote {out}."))
        return
    about = load_model(model, method_file).export(out, plain=plain, likeness=likeness)
    print(printable(f"Wrote {out} and {about}."))
