"""Which images a data set has, found without decoding any."""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from raydg.data.layouts.columns import Headings
from raydg.data.layouts.demo import DEMO_ROOT, read_demo
from raydg.data.layouts.folders import read_folders, read_one_domain
from raydg.data.layouts.image_files import what_to_do_with
from raydg.data.layouts.manifest import find_metadata, read_image_folder, read_manifest
from raydg.data.layouts.parquet import read_hub, read_parquet
from raydg.data.layouts.samples import Found, ImageReader, Sample, as_text, only_labelled
from raydg.data.layouts.walk import walk
from raydg.errors import InputError, near_miss
from raydg.spec.labels import class_names, domain_names
from raydg.spec.names import name_key
from raydg.spec.schema import DataSpec


@dataclass(frozen=True)
class Listing:
    """A data set's samples, with one spelling for each domain and class."""

    name: str
    domains: list[str]
    classes: list[str]
    demo: bool
    layout: str
    samples: list[Sample] = field(repr=False)
    """The samples are sorted by domain, class and file name, so every layout gives one order."""
    reader: ImageReader = field(repr=False)
    unlabelled: dict[str, int]
    """How many images of each domain are left out for having no label."""


def list_data(data: DataSpec) -> Listing:
    found = _read_root(data.root, data.columns or {}, data.one_domain)
    samples, unlabelled = only_labelled(found.samples, data.unlabelled)
    text = cache(_printable)
    pairs = Counter((text(sample.domain), text(sample.label)) for sample in samples)
    domain_of = domain_names(pairs)
    class_of = class_names(Counter((label, domain_of[d]) for d, label in pairs.elements()))
    samples = [Sample(domain_of[text(s.domain)], class_of[text(s.label)], *s[2:]) for s in samples]
    classes = sorted(set(class_of.values()), key=lambda name: (name_key(name), name))
    rank = {name: i for i, name in enumerate(classes)}
    samples.sort(key=lambda s: (s.domain, rank[s.label], _file_name(s), s.split or "", s.path))
    return Listing(
        name=data.name or _printable(found.name),
        domains=sorted(set(domain_of.values())),
        classes=classes,
        demo=data.root == DEMO_ROOT,
        layout=found.layout,
        samples=samples,
        reader=found.reader,
        unlabelled={text(domain): count for domain, count in unlabelled.items()},
    )


def _read_root(root: str, named: Headings, one_domain: bool) -> Found:
    if root == DEMO_ROOT:
        return read_demo()
    if root.startswith("hf://"):
        return read_hub(root, named)
    if "://" in root:
        raise InputError(
            f"Cannot read {root}: the root is a local path, hf://OWNER/NAME or {DEMO_ROOT}."
        )
    path = Path(os.path.abspath(os.path.expanduser(root)))  # noqa: PTH100, PTH111 (never raise)
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise InputError(f"The data {path} does not exist. {_path_hint(path)}".strip())
    if not path.is_dir():
        if advice := what_to_do_with(path):
            raise InputError(advice)
        if path.suffix.lower() == ".parquet":
            return read_parquet(path.stem, path.parent, [path], named)
        return read_manifest(path, named)
    tree = walk(path)
    # A search folder may lie among the images, and its results are Parquet files too.
    tables = [
        table
        for table in tree.tables_ending(".parquet")
        if not any((above / "search.json").exists() for above in table.parents[:2])
    ]
    # A copy of a Hub data set may have pictures for its README, but not in class folders.
    if tables and all(len(folder) < 2 for folder in tree.images):
        return read_parquet(path.name, path, tables, named)
    metadata = find_metadata(tree, named)
    if metadata:
        return read_image_folder(tree, metadata, named)
    if named:
        raise InputError(f"data.columns is for a manifest or Parquet data, and {root} is neither.")
    return read_one_domain(tree) if one_domain else read_folders(tree)


def _path_hint(path: Path) -> str:
    folder = next(above for above in path.parents if os.path.isdir(above))  # noqa: PTH112
    missing, *rest = path.relative_to(folder).parts
    meant = near_miss(missing, (entry.name for entry in folder.glob("*")))
    return f"Did you mean {str(folder.joinpath(meant, *rest))!r}?" if meant else ""


def _file_name(sample: Sample) -> str:
    return unicodedata.normalize("NFC", sample.path.rpartition("/")[2])


def _printable(name: str) -> str:
    """The name with its accents composed, and with any bytes that are not UTF-8 spelt out."""
    return unicodedata.normalize("NFC", as_text(name))
