"""Checking the data, training a first model on a sample of it, and writing `fit`'s spec."""

import logging
import math
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import torch
import yaml

from raydg.atomic import atomically
from raydg.data.layouts.folders import NoDomains
from raydg.data.layouts.listing import Listing, list_data
from raydg.errors import InputError
from raydg.models.weights import cache_weights
from raydg.results.files import FIT_MODEL, FIT_SPEC
from raydg.shipping.fitting import portfolio
from raydg.shipping.fitting.portfolio import PROBE, Means, Values
from raydg.shipping.one_run import Trained, train
from raydg.spec.bank import View
from raydg.spec.load import load_spec, typed_values
from raydg.spec.overrides import Overrides
from raydg.spec.recipes import RECIPES
from raydg.spec.resolve import layered_train
from raydg.spec.roles import plan_roles
from raydg.spec.run import RunConfig
from raydg.training.cost.timing import feature_cost
from raydg.training.frozen.extractor import cached_extractor
from raydg.training.prepare.single import local_device
from raydg.training.runtime.device import CPU, release_memory
from raydg.wording import counted, one_line, printable, some_of

log = logging.getLogger(__name__)
HEADER = "# `raydg fit` wrote this spec. `raydg search` takes it like any other.\n"
_FIRST_MODEL_IMAGES = 300


def begin(root: str, out: Path, overrides: Overrides, seconds: float, started: float) -> float:
    """Write the spec and a first model into `out`. Return the seconds of one image's pass."""
    values, listing, sources = _checked(root, overrides)
    images = sum(sample.domain in sources for sample in listing.samples)
    given, has_own_methods = _given_backbones(values), _labels(values) != portfolio.LABELS
    backbones = list(_available(values, given))
    if given and not backbones:
        raise InputError("None of the backbones can be used.")
    backbones = backbones or list(islice(_available(values, portfolio.FIRST_CHOICES), 1))
    first = _first_model(values, backbones[0], len(sources) * len(listing.classes))
    config = RunConfig.model_validate_json(first.row["config"])
    device = local_device(load_spec(values))
    per_image = feature_cost(config, View(), device).per_image
    means = Means(
        images, len(sources), seconds - (time.monotonic() - started), per_image, device != CPU
    )
    _leave_the_device(device)
    if images > portfolio.affordable_images(means) and not values["data"].get("max_per_class"):
        means = means._replace(images=portfolio.affordable_images(means))
        cap = values["data"]["max_per_class"] = _cap(listing, sources, means.images)
        log.warning(
            "The time allows only a sample: %s per domain and class.", counted(cap, "image")
        )
    if not given:
        backbones += _available(values, portfolio.further_backbones(backbones[0], means))
        if not has_own_methods and values["train"].get("centre") != "domain":
            values["methods"] += portfolio.fine_tuning(
                backbones[0], means, values["search"]["seeds"]
            )
    values["backbones"] = backbones
    values["search"]["max_hours"] = seconds / 3600
    write_spec(out, values)
    first.model.save(out / FIT_MODEL)
    log.info("A first model, from a sample, is in %s.", printable(str(out / FIT_MODEL)))
    return per_image


def resumed(spec: Path, overrides: Overrides) -> Values:
    """The stored spec under `overrides`, which may well be those that it was made with."""
    values = _with_probe(typed_values(spec, overrides))
    _require_one_model(values)
    if values["backbones"] != typed_values(spec)["backbones"]:
        values["backbones"] = list(_available(values, values["backbones"]))
    return values


def write_spec(out: Path, values: Values) -> None:
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with atomically(out / FIT_SPEC) as draft:
        draft.write_text(HEADER + text, encoding="utf-8")


def _require_one_model(values: Values) -> None:
    if [name.lower() for name in values["targets"] or []] != ["none"] or not values["search"][
        "across"
    ]:
        raise InputError(
            "fit makes one model, so `targets` and `search.across` stay as they are. "
            "`sources=[...]` keeps domains out of it."
        )


def _checked(root: str, overrides: Overrides) -> tuple[Values, Listing, list[str]]:
    """Return the spec without its backbones, the data's listing and the domains to train on."""
    start = portfolio.skeleton(root, images=1, domains=1)
    _require_one_model(typed_values(start, overrides))
    spec, layout = load_spec(start, overrides), {}
    try:
        listing = list_data(spec.data)
    except NoDomains:
        layout = {"one_domain": True}
        listing = list_data(spec.data.model_copy(update=layout))
    sources, targets = plan_roles(spec, listing.domains)[0]
    if targets:
        raise InputError("fit cannot take a domain that is named `none`. Rename it.")
    counts = Counter((s.domain, s.label) for s in listing.samples if s.domain in sources)
    classes = sorted({label for _, label in counts})
    if len(classes) < 2:
        raise InputError(f"A classifier needs two classes, and {root} has only {classes}.")
    found = f"{counted(counts.total(), 'image')} of {counted(len(classes), 'class')}"
    log.info("%s", printable(f"{found} ({some_of(classes)}), from {some_of(sources, 8)}."))
    for source in sources:
        if missing := [label for label in classes if not counts[source, label]]:
            log.warning("%s", printable(f"{source} has no image of {some_of(missing)}."))
    start = portfolio.skeleton(root, counts.total(), len(sources))
    start["data"] |= layout
    return _with_probe(typed_values(start, overrides)), listing, sources


def _labels(values: Values) -> list[str]:
    return [method.get("label") or method["name"] for method in values["methods"]]


def _with_probe(values: Values) -> Values:
    """The plain probe is an arm whatever else the user lists."""
    has_it = PROBE["label"] in _labels(values)
    return values if has_it else values | {"methods": [PROBE, *values["methods"]]}


def _given_backbones(values: Values) -> list[Values]:
    """The user's backbones. One that is named in `train` is frozen, unless `train` says not."""
    if values.get("backbones"):
        return list(values["backbones"])
    named = values["train"].get("backbone")
    return [{"backbone": named, "frozen": values["train"].get("frozen", True)}] if named else []


def _available(values: Values, backbones: Iterable[Values]) -> Iterator[Values]:
    """Yield the backbones whose weights can be had, and name the others."""
    usable: dict[tuple[str, str], bool] = {}
    for backbone in backbones:
        (arm,) = load_spec(values | {"methods": [PROBE], "backbones": [backbone]}).methods
        settings = layered_train(RECIPES[str(arm.recipe)], [arm])
        key = settings.backbone, settings.weights
        if key not in usable:
            try:
                usable[key] = bool(cache_weights(settings, arm.image_size or 0))
            except InputError as error:
                usable[key] = False
                log.warning("%s is passed over. %s", printable(key[0]), one_line(error))
        if usable[key]:
            yield backbone


def _first_model(values: Values, backbone: Values, groups: int) -> Trained:
    """A probe on a sample. It serves until the search ends, and its features serve the search."""
    cap = min(math.ceil(_FIRST_MODEL_IMAGES / groups), values["data"].get("max_per_class") or 10**9)
    spec = values | {"methods": [PROBE], "backbones": [backbone], "search": {}}
    spec["data"] = values["data"] | {"max_per_class": max(cap, 2)}
    spec["train"] = {key: value for key, value in values["train"].items() if key != "centre"}
    return train(spec)


def _leave_the_device(device: torch.device) -> None:
    """The search's workers need the memory that this process has taken."""
    cached_extractor.cache_clear()
    release_memory(device)


def _cap(listing: Listing, sources: list[str], images: int) -> int:
    """The `data.max_per_class` that keeps at most so many images. It caps both splits."""
    sizes = Counter((s.domain, s.label) for s in listing.samples if s.domain in sources).values()
    caps = range(1, max(sizes))
    return max(1, bisect_right(caps, images, key=lambda cap: sum(min(n, 2 * cap) for n in sizes)))
