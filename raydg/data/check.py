"""Reads every image of a data set, and gives the findings and sheet of `raydg data check`."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from raydg.data.cache.decode import Decoding, Remarks, decode_samples
from raydg.data.cache.rows import Rows, choose_rows
from raydg.data.cache.survey import Scale, survey_images
from raydg.data.layouts.listing import Listing
from raydg.data.layouts.samples import as_text
from raydg.spec.benchmarks import BenchmarkMatch, match_benchmark
from raydg.spec.schema import DataSpec

log = logging.getLogger(__name__)
# These are the sizes of the contact sheet's parts, in pixels, and its limits.
_TILE = 64
_PER_CELL = 4
_CELL_WIDTH = _PER_CELL * (_TILE + 2) + 12
_ROW_HEIGHT = _TILE + 2
_LEFT, _TOP = 160, 28
_MAX_CLASSES, _MAX_DOMAINS = 400, 16


@dataclass(frozen=True)
class SplitSizes:
    """A domain's images per split, and whether the data set made that split itself."""

    train: int
    val: int
    official: bool


@dataclass(frozen=True)
class Findings:
    """What a check found in a data set. Counts are of readable images."""

    name: str
    layout: str
    domains: dict[str, int]
    classes: list[str]
    counts: dict[str, dict[str, int]]
    """The number of images, by domain and then by class."""
    splits: dict[str, SplitSizes]
    unreadable: dict[str, str]
    missing_classes: dict[str, list[str]]
    duplicates: dict[str, list[list[str]]]
    """Groups of equal images that reach across `domains`, `splits` or `classes`."""
    benchmark: BenchmarkMatch | None
    scale: Scale | None
    decoding: Decoding
    unlabelled: dict[str, int]
    """How many images of each domain are left out for having no label."""


def check_data(data: DataSpec, listing: Listing) -> Findings:
    rows = choose_rows(listing.samples, data)
    survey = survey_images(listing.reader, rows.samples, data, _TILE)
    for warning in survey.warnings:
        log.warning("%s", warning)

    readable = [(rows.samples[row], rows.is_val[row]) for row in survey.readable]
    per_class = Counter((sample.domain, sample.label) for sample, _ in readable)
    per_split = Counter((sample.domain, bool(is_val)) for sample, is_val in readable)
    counts = {d: {c: per_class[d, c] for c in listing.classes} for d in listing.domains}
    totals = {domain: sum(own.values()) for domain, own in counts.items()}
    missing = {d: [c for c, count in own.items() if not count] for d, own in counts.items()}
    peaks = [remarks.peak for remarks in survey.readable.values() if remarks.peak is not None]
    return Findings(
        name=listing.name,
        layout=listing.layout,
        domains=totals,
        classes=listing.classes,
        counts=counts,
        splits={
            d: SplitSizes(per_split[d, False], per_split[d, True], d in rows.official)
            for d in listing.domains
        },
        unreadable=survey.unreadable,
        missing_classes={domain: classes for domain, classes in missing.items() if classes},
        duplicates=_duplicates(rows, survey.readable),
        benchmark=match_benchmark(totals, len(listing.classes)),
        scale=Scale(survey.decoding.bit_depth, len(peaks), max(peaks)) if peaks else None,
        decoding=survey.decoding,
        unlabelled=listing.unlabelled,
    )


def _duplicates(rows: Rows, readable: dict[int, Remarks]) -> dict[str, list[list[str]]]:
    """Each group of equal images goes under the widest boundary that it crosses."""
    found: dict[str, list[list[str]]] = {"domains": [], "splits": [], "classes": []}
    by_pixels = defaultdict(list)
    for row, remarks in readable.items():
        by_pixels[remarks.digest].append(row)
    for group in (group for group in by_pixels.values() if len(group) > 1):
        samples = [rows.samples[row] for row in group]
        sides: dict[str, set[object]] = {
            "domains": {sample.domain for sample in samples},
            "splits": set(rows.is_val[group]),
            "classes": {sample.label for sample in samples},
        }
        if crossed := [boundary for boundary, values in sides.items() if len(values) > 1]:
            found[crossed[0]].append([as_text(sample.path) for sample in samples])
    return found


def contact_sheet(listing: Listing, decoding: Decoding) -> Image.Image:
    """Draw a row for each class, with a few of its images from each domain."""
    from matplotlib import get_data_path  # matplotlib is slow to import.

    columns = {name: i for i, name in enumerate(listing.domains[:_MAX_DOMAINS])}
    rows = {name: i for i, name in enumerate(listing.classes[:_MAX_CLASSES])}
    size = _LEFT + len(columns) * _CELL_WIDTH, _TOP + len(rows) * _ROW_HEIGHT
    sheet = Image.new("RGB", size, "gainsboro")
    font = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 13)
    pen = ImageDraw.Draw(sheet)
    for name, column in columns.items():
        pen.text((_LEFT + column * _CELL_WIDTH, _TOP / 2), name[:32], "black", font, "lm")
    for name, row in rows.items():
        pen.text((_LEFT - 8, _TOP + (row + 0.5) * _ROW_HEIGHT), name[:20], "black", font, "rm")

    shown, corners = [], []
    filled: Counter[tuple[str, str]] = Counter()
    for index in np.random.RandomState(0).permutation(len(listing.samples)):
        sample = listing.samples[index]
        cell = sample.domain, sample.label
        if sample.domain in columns and sample.label in rows and filled[cell] < _PER_CELL:
            left = _LEFT + columns[sample.domain] * _CELL_WIDTH + filled[cell] * (_TILE + 2)
            corners.append((left, _TOP + rows[sample.label] * _ROW_HEIGHT))
            shown.append(sample)
            filled[cell] += 1
    for index, pixels, _ in decode_samples(listing.reader, shown, _TILE, decoding):
        if not isinstance(pixels, str):
            sheet.paste(Image.fromarray(pixels), corners[index])
    return sheet
