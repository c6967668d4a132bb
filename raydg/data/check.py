"""Read every image of a data set and say what is there."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from raydg.data.cache.decode import ORDINARY, Decoding, Remarks, decode_samples
from raydg.data.cache.rows import Rows, choose_rows, validation_split
from raydg.data.cache.scale import Scale, at_one_scale
from raydg.data.layouts.listing import Listing
from raydg.data.layouts.samples import as_text
from raydg.spec.benchmarks import BenchmarkMatch, match_benchmark
from raydg.spec.schema import DataSpec

log = logging.getLogger(__name__)
_CHECKED_SIZE = 64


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
    """By domain, then class."""
    splits: dict[str, SplitSizes]
    unreadable: dict[str, str]
    missing_classes: dict[str, list[str]]
    duplicates: dict[str, list[list[str]]]
    """Groups of equal images that reach across `domains`, `splits` or `classes`."""
    benchmark: BenchmarkMatch | None
    scale: Scale | None = None
    decoding: Decoding = ORDINARY
    unlabelled: dict[str, int] = field(default_factory=dict)
    """By domain, the images that are left out for having no label."""


def check_data(data: DataSpec, listing: Listing) -> Findings:
    rows = choose_rows(listing.samples, data)
    faults, survey = at_one_scale(data, rows.samples, partial(_read_all, listing, rows))
    for warning in survey.warnings:
        log.warning("%s", warning)

    readable = [(s, rows.is_val[row]) for row, s in enumerate(rows.samples) if row not in faults]
    per_class = Counter((sample.domain, sample.label) for sample, _ in readable)
    per_split = Counter((sample.domain, bool(is_val)) for sample, is_val in readable)
    counts = {d: {c: per_class[d, c] for c in listing.classes} for d in listing.domains}
    totals = {domain: sum(own.values()) for domain, own in counts.items()}
    missing = {d: [c for c, count in own.items() if not count] for d, own in counts.items()}
    return Findings(
        name=listing.name,
        layout=listing.layout,
        domains=totals,
        classes=listing.classes,
        counts=counts,
        splits={
            d: SplitSizes(per_split[d, False], per_split[d, True], bool(validation_split([*own])))
            for d, own in groupby(listing.samples, lambda sample: sample.domain)
        },
        unreadable={as_text(rows.samples[row].path): faults[row] for row in sorted(faults)},
        missing_classes={domain: classes for domain, classes in missing.items() if classes},
        duplicates=_duplicates(rows, survey.remarks),
        benchmark=match_benchmark(totals, len(listing.classes)),
        scale=survey.scale,
        decoding=survey.decoding,
        unlabelled=listing.unlabelled,
    )


def _read_all(
    listing: Listing, rows: Rows, decoding: Decoding, remarks: dict[int, Remarks]
) -> dict[int, str]:
    """Why each unreadable row is so."""
    decoded = decode_samples(listing.reader, rows.samples, _CHECKED_SIZE, decoding, remarks)
    return {row: pixels for row, pixels in decoded if isinstance(pixels, str)}


def _duplicates(rows: Rows, remarks: dict[int, Remarks]) -> dict[str, list[list[str]]]:
    """Each group goes under the widest boundary that it crosses."""
    found: dict[str, list[list[str]]] = {"domains": [], "splits": [], "classes": []}
    by_pixels = defaultdict(list)
    for row in sorted(remarks):
        by_pixels[remarks[row].digest].append(row)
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
