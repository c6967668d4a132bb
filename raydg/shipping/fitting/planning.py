"""Checking the data, training a first model on a sample of it, and writing `fit`'s spec."""

import logging
import math
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import yaml

from raydg.atomic import atomically
from raydg.data.layouts.folders import NoDomains
from raydg.data.layouts.listing import Listing, list_data
from raydg.errors import InputError
from raydg.models.weights import cache_weights
from raydg.results.files import FIT_MODEL, FIT_SPEC
from raydg.shipping.fitting import portfolio
from raydg.shipping.fitting.portfolio import PROBE, Means, Values
from raydg.shipping.model import Model
from raydg.shipping.one_run import train
from raydg.spec.bank import View
from raydg.spec.load import load_spec, typed_values
from raydg.spec.overrides import Overrides
from raydg.spec.recipes import RECIPES
from raydg.spec.resolve import layered_train
from raydg.spec.roles import plan_roles
from raydg.spec.run import RunConfig
from raydg.spec.studies import plan_studies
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
    size, given = values["data"].get("image_size"), _given_backbones(values)
    choices = [one | {"image_size": size or one["image_size"]} for one in portfolio.FIRST_CHOICES]
    backbones = list(_available(values, given) if given else islice(_available(values, choices), 1))
    if not backbones:
        raise InputError("None of the backbones can be used.")
    plan_studies(load_spec(values | {"backbones": backbones}), listing.domains)  # This may refuse.
    model, per_image, has_gpu = _first_model(
        values, backbones[0], len(sources) * len(listing.classes)
    )
    images = sum(sample.domain in sources for sample in listing.samples)
    left = max(0, seconds - (time.monotonic() - started))
    means = Means(images, len(sources), left, per_image, has_gpu)
    if images > portfolio.affordable_images(means) and not values["data"].get("max_per_class"):
        means = means._replace(images=portfolio.affordable_images(means))
        values["data"]["max_per_class"] = _cap(listing, sources, means.images)
    if not given:
        first, sizes = backbones[0], [size] if size else portfolio.SIZES
        backbones += _available(values, portfolio.further_backbones(first, means, sizes))
        if _labels(values) == portfolio.LABELS and values["train"].get("centre") != "domain":
            values["methods"] += portfolio.fine_tuning(
                first, means, values["search"]["seeds"], sizes
            )
    values["backbones"] = backbones
    values["search"]["max_hours"] = seconds / 3600
    write_spec(out, values)
    model.save(out / FIT_MODEL)
    log.info("A first model, from a sample, is in %s.", printable(str(out / FIT_MODEL)))
    return per_image


def resumed(spec: Path, root: str, overrides: Overrides, seconds: float) -> Values:
    """The stored spec under `overrides`, which may well be those that it was made with."""
    stored = typed_values(spec)
    stored["data"]["root"], stored["search"]["max_hours"] = root, None
    values = _with_probe(typed_values(stored, overrides))
    _refuse_what_fit_decides(values)
    if values["train"].get("backbone") != stored["train"].get("backbone"):
        raise InputError(
            f"{spec.parent} has other backbones. Add to `backbones`, or give another --out."
        )
    if values["backbones"] != stored["backbones"]:
        values["backbones"] = list(_available(values, values["backbones"]))
    values["search"]["max_hours"] = seconds / 3600
    return values


def write_spec(out: Path, values: Values) -> None:
    # Loading turns the text of each space into numbers.
    loaded = load_spec(values | {"backbones": None}).methods
    methods = [
        {"name": typed["name"]} | typed | own.model_dump(include={"space"}, exclude_none=True)
        for typed, own in zip(values["methods"], loaded, strict=True)
    ]
    values = {"data": values["data"]} | values | {"methods": methods}
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with atomically(out / FIT_SPEC) as draft:
        draft.write_text(HEADER + text, encoding="utf-8")


def _refuse_what_fit_decides(values: Values) -> None:
    targets, search = [name.lower() for name in values["targets"] or []], values["search"]
    if targets != ["none"] or not search["across"]:
        raise InputError(
            "fit makes one model, so `targets` and `search.across` stay as they are. "
            "`sources=[...]` keeps domains out of it."
        )
    if search.get("max_hours"):
        raise InputError("fit takes its time from --minutes, and not from search.max_hours.")
    if "weights" in values["train"] and "backbone" not in values["train"]:
        raise InputError("train.weights needs train.backbone too, since fit tries several.")


def _checked(root: str, overrides: Overrides) -> tuple[Values, Listing, list[str]]:
    """Return the spec without its backbones, the data's listing and the domains to train on."""
    start = portfolio.skeleton(root, images=1, domains=1)
    _refuse_what_fit_decides(typed_values(start, overrides))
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
    """The user's backbones. A pretrained one in `train` is frozen, unless `train` says not."""
    if values.get("backbones"):
        return list(values["backbones"])
    named = values["train"].get("backbone")
    is_pretrained = str(named).lower() != "convnet" and values["train"].get("weights") != "none"
    frozen = values["train"].get("frozen", is_pretrained)
    return [{"backbone": named, "frozen": frozen}] if named else []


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


def _first_model(values: Values, backbone: Values, groups: int) -> tuple[Model, float, bool]:
    """Return a probe on a sample, the seconds of one image's pass, and whether a GPU made it."""
    cap = min(math.ceil(_FIRST_MODEL_IMAGES / groups), values["data"].get("max_per_class") or 10**9)
    spec = values | {"methods": [PROBE], "backbones": [backbone], "search": {}}
    spec["data"] = values["data"] | {"max_per_class": max(cap, 2)}
    spec["train"] = {key: value for key, value in values["train"].items() if key != "centre"}
    trained, device = train(spec), local_device(load_spec(spec))
    cost = feature_cost(RunConfig.model_validate_json(trained.row["config"]), View(), device)
    model = trained.model
    # The search's workers need the memory that this process has taken on the device.
    cached_extractor.cache_clear()
    release_memory(device)
    return model, cost.per_image, device != CPU


def _cap(listing: Listing, sources: list[str], images: int) -> int:
    """The `data.max_per_class` that keeps at most so many images. It caps both splits."""
    sizes = Counter((s.domain, s.label) for s in listing.samples if s.domain in sources).values()
    caps = range(1, max(sizes))
    return max(1, bisect_right(caps, images, key=lambda cap: sum(min(n, 2 * cap) for n in sizes)))
