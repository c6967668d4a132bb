"""A saved model's accuracy on labelled images."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from raydg.confusion import accuracy_interval, balanced_accuracy
from raydg.data.layouts.listing import list_data
from raydg.data.layouts.samples import (
    SPLIT_WORDS,
    FileReader,
    ImageReader,
    Sample,
    as_text,
    only_labelled,
)
from raydg.data.layouts.walk import Parts, Tree, walk
from raydg.errors import InputError, suggest
from raydg.shipping.verdicts import Judge
from raydg.spec.data import DataSpec
from raydg.spec.load import load_spec
from raydg.spec.names import match_name, name_key
from raydg.spec.overrides import Overrides
from raydg.training.calibration import calibration_error
from raydg.training.saved.model import Pixels, SavedModel
from raydg.wording import counted, printable, some_of

log = logging.getLogger(__name__)


def evaluate_model(
    model: SavedModel, root: str, overrides: Overrides, accuracy: float, mistakes: bool
) -> dict[str, Any]:
    """Every image counts once, whatever its split. Classes with no image are left out."""
    judge = Judge(model, accuracy)
    data, classes = _data_at(root, model, overrides), model.card.classes
    samples, reader = _labelled_images(data, classes)
    label_of = _labels((sample.label for sample in samples), classes)
    sources = {name_key(name) for member in model.card.members for name in member.config.sources}
    seen = sorted({sample.domain for sample in samples if name_key(sample.domain) in sources})
    if seen:
        log.info(
            "The model was trained on %s, so these may be images that it has seen.",
            printable(some_of(seen)),
        )
    images = _decoded(model, data, samples, reader)
    answers = pd.DataFrame(
        (as_text(sample.path), as_text(sample.domain), label_of[sample.label], *verdict[1:])
        for sample, verdict in judge.verdicts(images, lambda sample: sample.domain)
    )
    if answers.empty:
        raise InputError(f"No image in {root} can be read.")
    answers.columns = ["image", "domain", "label", "predicted", "name", "probability", "unsure"]
    scores = _scores(answers, classes) | {"estimate_holds": judge.estimate_holds}
    if mistakes:
        wrong = answers[answers.label != answers.predicted]
        wrong = wrong.assign(label=[classes[label] for label in wrong.label], predicted=wrong.name)
        wrong = wrong.drop(columns="name").sort_values(
            "probability", ascending=False, kind="stable"
        )
        scores["mistakes"] = wrong.astype(object).where(wrong.notna(), None).to_dict("records")
    return scores


def _scores(answers: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    right = answers.label == answers.predicted
    by_class, sure = right.groupby(answers.label), right[~answers.unsure]
    confidence = answers.probability.fillna(0).to_numpy()
    return {
        "images": len(right),
        "accuracy": float(right.mean()),
        "accuracy_interval": [*accuracy_interval(right.sum(), len(right))],
        "balanced_accuracy": balanced_accuracy(
            {"true": answers.label, "predicted": answers.predicted}
        ),
        "balanced_interval": [*accuracy_interval(by_class.sum(), by_class.size())],
        "per_class": {classes[label]: mean for label, mean in by_class.mean().items()},
        "per_domain": right.groupby(answers.domain).mean().to_dict(),
        "confidence": float(confidence.mean()),
        "calibration_error": calibration_error(confidence, right.to_numpy()),
        "answered": len(sure) / len(right),
        "answered_accuracy": float(sure.mean()) if len(sure) else None,
    }


def _data_at(root: str, model: SavedModel, overrides: Overrides) -> DataSpec:
    """Describe the images at `root`, to be read as the model's training images were."""
    trained_on = model.card.members[0].config.data
    kept = trained_on.model_dump(include={"unreadable", "keep_truncated", "unlabelled"})
    data = {"root": root, **kept}
    plain, given = (load_spec({"data": data, "methods": "erm"}, o) for o in ((), overrides))
    may_differ = {"data": {"unreadable", "keep_truncated", "columns", "unlabelled"}}
    if given.model_dump(exclude=may_differ) != plain.model_dump(exclude=may_differ):
        raise InputError(
            "Evaluating can only change data.unreadable, data.keep_truncated, data.columns and "
            "data.unlabelled."
        )
    return given.data


def _labelled_images(data: DataSpec, classes: Sequence[str]) -> tuple[list[Sample], ImageReader]:
    """Read any layout that a search takes, or class folders, which are then one domain."""
    root = Path(data.root)
    tree = walk(root) if root.is_dir() else None
    if tree and _has_class_folders(tree, classes):
        return only_labelled(_read_class_folders(tree), data.unlabelled)[0], FileReader(root)
    listing = list_data(data)
    return listing.samples, listing.reader


def _below_split(folder: Parts) -> Parts:
    """Leave out a top folder that names a split, such as `test`."""
    return folder[1:] if len(folder) > 1 and name_key(folder[0]) in SPLIT_WORDS else folder


def _has_class_folders(tree: Tree, classes: Sequence[str]) -> bool:
    """Whether the top folders are classes and not domains, judged by the model's class names."""
    if tree.tables_ending(".parquet", "metadata.jsonl", "metadata.csv"):
        return False
    known, images_by_level = {name_key(name) for name in classes}, Counter[int]()
    folders = {folder: _below_split(folder) for folder in tree.images}
    for folder, parts in folders.items():
        for level, part in enumerate(parts):
            images_by_level[level] += len(tree.images[folder]) * (name_key(part) in known)
    at_top = images_by_level.pop(0, 0)
    deepest = max(map(len, folders.values()), default=0)
    return deepest == 1 or at_top > max(images_by_level.values(), default=at_top)


def _read_class_folders(tree: Tree) -> list[Sample]:
    return [
        Sample(tree.root.name, (*_below_split(folder), "")[0], "/".join((*folder, name)))
        for folder, names in tree.images.items()
        for name in names
    ]


def _labels(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Match by name, since new images may lack some classes, or have them in another order."""
    known, names = [printable(name) for name in classes], set(names)
    keys = set(map(name_key, known))
    unknown = sorted(name for name in names if name_key(printable(name)) not in keys)
    if unknown:
        advice = suggest(unknown[0], classes, f"It knows {some_of(classes, 10)}.")
        named = some_of([repr(name) for name in unknown])
        raise InputError(printable(f"The model has no class {named}. {advice}"))
    return {name: known.index(match_name(printable(name), known, "class")) for name in names}


def _decoded(
    model: SavedModel, data: DataSpec, samples: Sequence[Sample], reader: ImageReader
) -> Iterator[tuple[Sample, Pixels]]:
    skipped = []
    for index, source in reader.read(samples):
        try:
            pixels = model.decode(source, data.keep_truncated)
        except InputError as error:
            if data.unreadable == "stop":
                place = f"{samples[index].path}: " if isinstance(source, bytes) else ""
                advice = "data.unreadable=skip leaves such files out."
                raise InputError(printable(f"{place}{error} {advice}")) from None
            skipped.append(samples[index].path)
        else:
            yield samples[index], pixels
    if skipped:
        files = counted(len(skipped), "unreadable file")
        log.warning("Left out %s: %s.", files, printable(some_of(skipped)))
