"""The report's chapter on what went wrong in held-out domains."""

import io
import logging
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from PIL import Image

from raydg.analysis.sources.held_out import HeldOut, held_out_answers, stored_images
from raydg.analysis.sources.search import SearchStudy
from raydg.analysis.statistics.labels import suspected_labels
from raydg.analysis.tables.caption import titled
from raydg.analysis.tables.table import Cell, Column, Table, number
from raydg.data.cache.dataset import Dataset
from raydg.errors import InputError
from raydg.wording import listed, printable

log = logging.getLogger(__name__)
_THUMBNAILS, _SIDE = 18, 112
_SHADES = (50, 70, 85, 95)


class Thumbnail(NamedTuple):
    """One image as a JPEG in base64, with what the data and the model say of it."""

    jpeg: str
    path: str
    label: str
    answer: str


class Gallery(NamedTuple):
    """Some thumbnails under a title."""

    title: str
    caption: str
    thumbnails: list[Thumbnail]


def held_out_items(studies: Sequence[SearchStudy], images: bool) -> Iterator[Table | Gallery | str]:
    """The grid of one folder and, if its images may be shown, its galleries."""
    try:
        answers = held_out_answers(studies)
    except InputError as damage:  # The other chapters come from other files.
        log.warning("The report lacks its grid of classes by domains. %s", damage)
        return
    if not answers:
        if images:
            log.warning("%s has no predictions on held-out domains to show.", studies[0].folder)
        return
    yield _grid(answers)
    if not images:
        yield "With --images, the report has thumbnails of mistakes and of suspected labels here."
        return
    try:
        data = stored_images(studies[0].manifest)
    except InputError as error:
        raise InputError(f"--images needs the images of {studies[0].folder}. {error}") from None
    every = pd.concat(one.images for one in answers)
    wrong = every[every.predicted != every.label].sort_values("probability", ascending=False)
    yield _gallery(
        "The most confident mistakes",
        "Probabilities are means over the seeds, before any temperature.",
        wrong,
        data,
    )
    yield _gallery(
        "Labels that may be wrong",
        "Neither the model nor similar images of the domain support these. An audit lists all.",
        suspected_labels(answers),
        data,
    )


def _grid(answers: Sequence[HeldOut]) -> Table:
    study = answers[0].study
    columns = [100 * one.images.right.groupby(one.images.label).mean() for one in answers]
    rows: list[list[Cell | str]] = [
        [name, *(_shaded(column.get(label)) for column in columns)]
        for label, name in enumerate(study.classes)
    ]
    arms = listed(one.study.method for one in answers)
    title = f"Accuracy (%) on each class of {study.dataset}, while its domain was held out"
    return Table(
        titled(title, [one.study for one in answers]),
        ["Class", *(Column(one.domain) for one in answers)],
        [rows],
        [f"Darker is worse. These are the winners of {arms}, which led by {study.rule.title}."],
    )


def _shaded(accuracy: float | None) -> Cell:
    if accuracy is None:
        return Cell("-")
    return Cell(number(accuracy, ".0f"), rank=f"shade-{sum(accuracy < least for least in _SHADES)}")


def _gallery(title: str, caption: str, images: pd.DataFrame, data: Dataset) -> Gallery:
    thumbnails = []
    for one in images.head(_THUMBNAILS).itertuples():
        jpeg = io.BytesIO()
        Image.fromarray(data.images[one.Index]).resize((_SIDE, _SIDE)).save(
            jpeg, "JPEG", quality=85
        )
        answer = f"{data.classes[one.predicted]} ({one.probability:.0%})"
        texts = map(printable, [one.image, data.classes[one.label], answer])
        thumbnails.append(Thumbnail(b64encode(jpeg.getvalue()).decode(), *texts))
    return Gallery(title, caption if thumbnails else "There are none.", thumbnails)
