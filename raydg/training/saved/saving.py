"""Writing a model's file. It holds no code, path or image, and nothing of a target.

Beside the weights, classes and decoding, it holds the estimate with the sources' names, the run's
settings, the mean features of each class, each source and each class in each source, and up to 256
axes along which they vary. No mean is that of fewer than three images. With Fourier views it holds
the amplitude spectra of 64 training images per source, without their phases, and with AdaIN views
the channel statistics of up to 256. An .onnx or .pt2 lacks the settings, and with `--plain` the
styles. An adapted model holds its site's mean features.
"""

import copy
import logging
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from raydg.cache import add_entry, entry_path, is_usable
from raydg.data.cache.usable import usable_data
from raydg.data.feed.images import CHUNK, Query, generator_for
from raydg.errors import machine_fault
from raydg.hashing import fingerprint_of
from raydg.methods import Method
from raydg.methods.parts.front_door import mixtures_in, without_mixture
from raydg.models.checkpoint import State
from raydg.models.stored_names import stored_state
from raydg.models.weights import cached_blueprint, serialise
from raydg.spec.bank import View
from raydg.spec.paths import transformers_source
from raydg.spec.run import Reading
from raydg.style.adain import AdaIN
from raydg.style.kinds import KINDS
from raydg.training.build import build_splits, method_class
from raydg.training.evaluate import evaluate
from raydg.training.frozen.centring import Source
from raydg.training.frozen.extractor import Extractor, cached_extractor, style_images
from raydg.training.frozen.parts import Extraction, extraction_of, views_of
from raydg.training.frozen.splits import CentredSplits, FrozenSplits
from raydg.training.runtime.device import CPU, autocast, device_of, place
from raydg.training.runtime.global_state import fresh_globals, seed_everything
from raydg.training.saved.card import (
    NOT_WHOLE,
    MemberCard,
    ModelCard,
    shareable,
    shareable_blueprint,
    shareable_scores,
)
from raydg.training.saved.combine import Ensemble
from raydg.training.saved.file import prefixed
from raydg.training.saved.likeness import likeness_of
from raydg.training.saved.loading import blank_adain, blank_method
from raydg.training.saved.members import Member, Styles, style_pools
from raydg.training.splits import RunSplits

log = logging.getLogger(__name__)
FrozenPart = Extractor | Styles
_SAMPLE, _FEWEST_OF_A_CLASS = 4096, 8

# A worker saves many runs on one backbone, and hashes that only once.
_part_names: WeakKeyDictionary[FrozenPart, str] = WeakKeyDictionary()


def model_bytes(method: Method, measured: dict[str, Any]) -> bytes:
    """Return the model file of a trained method or an ensemble. That file works alone."""
    return file_bytes(*_as_model(method, measured))


def cache_model(
    method: Method, measured: dict[str, Any], *, is_member: bool = False
) -> tuple[str, tuple[str, ...]]:
    """Put the file and each of its frozen parts into the cache's `models`, for a search folder.

    Returns the fingerprints of the file and of the parts. A future member of a combination is
    spared the pass over its training images that gives a model its likeness.
    """
    card, members = _as_model(method, measured, is_member)
    parts = _frozen_parts(members)
    for name, part in parts.items():
        if not is_usable(entry_path("models", name)):
            add_entry("models", serialise(_tensors_of(part)))
    return add_entry("models", file_bytes(card, members, with_parts=False)), tuple(parts)


def file_bytes(card: ModelCard, members: Sequence[Member], *, with_parts: bool = True) -> bytes:
    """Return the file of these members, leaving out of the card what may not be shared."""
    tensors: State = {}
    for number, member in enumerate(members):
        tensors |= prefixed(f"members.{number}.", stored_state(member.method))
        if member.centring:
            tensors |= prefixed(f"centring.{number}.", member.centring._asdict())
        if member.likeness:
            tensors |= member.likeness.state_dict(prefix=f"likeness.{number}.")
    if with_parts:
        for name, part in _frozen_parts(members).items():
            tensors |= prefixed(f"frozen.{name}.", _tensors_of(part))
    stored = [_stored_card(member) for member in members]
    card = card.model_copy(update={"members": stored, "scores": shareable_scores(card.scores)})
    return serialise(tensors, card.model_dump_json())


def _stored_card(member: Member) -> MemberCard:
    card = member.card
    is_transformers = transformers_source(card.config.train.backbone)
    changes = {
        "config": shareable(card.config),
        "blueprint": shareable_blueprint(card.blueprint),
        "backbone": member.extractor and _name_of(member.extractor),
        "styles": member.stored_styles and _name_of(member.stored_styles),
        "transformers_version": version("transformers") if is_transformers else None,
    }
    return card.model_copy(update=changes)


def _frozen_parts(members: Sequence[Member]) -> dict[str, FrozenPart]:
    parts = (part for one in members for part in (one.extractor, one.stored_styles) if part)
    return {_name_of(part): part for part in parts}


def _name_of(part: FrozenPart) -> str:
    if part not in _part_names:
        _part_names[part] = fingerprint_of(serialise(_tensors_of(part)))
    return _part_names[part]


def _tensors_of(part: FrozenPart) -> State:
    if isinstance(part, Extractor):
        return stored_state(part.backbone)
    pools = prefixed("pools.", dict(zip(part.names, part.pools, strict=True)))
    return pools | (part.adain.state_dict(prefix="adain.") if part.adain else {})


@torch.no_grad()
def _as_model(
    method: Method, measured: dict[str, Any], is_member: bool = False
) -> tuple[ModelCard, list[Member]]:
    splits = build_splits(method.eval().config, device_of(method))
    methods = list(method) if isinstance(method, Ensemble) else [method]
    members = [_as_member(one, 1 / len(methods), splits) for one in methods]
    if not is_member:
        members[0].likeness = likeness_of(_training_features(methods[0], splits))
    card = ModelCard(
        classes=splits.dataset.classes,
        members=[member.card for member in members],
        scores=shareable_scores(measured),
    )
    if mixtures_in(method) and not method.config.refit:
        with without_mixture(method):
            card.plain_val_acc = evaluate(method, splits.val()).acc
    if not card.whole:
        log.warning(NOT_WHOLE)
    return card, members


def _as_member(method: Method, weight: float, splits: RunSplits) -> Member:
    config, extractor, styles = method.config, None, None
    if config.train.frozen:
        source, views = extraction_of(config), views_of(config)[1:]
        extractor = cached_extractor(source, splits.device)
        if any(view.style for view in views):
            styles = _styles(source, config.reading, views, splits.device)
    modules = [*method.modules(), styles and styles.adain]
    card = MemberCard(
        config=shareable(config),
        weight=weight,
        decoding=splits.dataset.decoding,
        blueprint=cached_blueprint(config.fingerprints.weights),
        adain=next((one.provenance for one in modules if isinstance(one, AdaIN)), None),
    )
    if config.fingerprints.code:
        card.whole = _is_whole(method, card, splits)
    centring = splits.centring if isinstance(splits, CentredSplits) else None
    return Member(card, method, extractor, styles, centring)


@fresh_globals()
def _training_features(method: Method, splits: RunSplits) -> list[Source]:
    """A sample of each source's classes, as `WeightedMean.answers` will see a new image."""
    train, sources = splits.train(), []
    frozen = splits.uncentred() if isinstance(splits, FrozenSplits) else None
    most = max(_SAMPLE // (len(train.sizes) * method.class_count), _FEWEST_OF_A_CLASS)
    seed_everything(0)  # A user's method may draw random numbers.
    for places in torch.arange(len(train)).split(train.sizes.tolist()):
        order = places[torch.randperm(len(places), generator=generator_for("likeness"))]
        labels = train.labels[order]
        sample = torch.cat([order[labels == label][:most] for label in labels.unique()])
        with autocast(splits.device, method.config.train.precision):
            features = [
                frozen.take(train.rows[some]) if frozen else method.features(train.take(some))
                for some in sample.split(CHUNK)
            ]
        sources.append(Source(torch.cat(features).flatten(1).float().cpu(), train.labels[sample]))
    return sources


@lru_cache(maxsize=1)
def _styles(
    source: Extraction, reading: Reading, views: tuple[View, ...], device: torch.device
) -> Styles:
    """A study's runs all have the same styles, so a worker keeps the last ones."""
    extractor, dataset = cached_extractor(source, device), usable_data(reading)
    pools = style_pools(
        views,
        lambda domain: style_images(source, dataset, domain).to(device),
        extractor,
        extractor.adain,
    )
    return Styles(pools, source.per_source, extractor.adain, KINDS)


@fresh_globals()
def _is_whole(method: Method, card: MemberCard, splits: RunSplits) -> bool:
    """Whether a method that is built from the state dict predicts as the trained one does."""
    state, width = copy.deepcopy(method.state_dict()), splits.feature_width
    expected = _probabilities(method, splits.val().chunks())
    method.load_state_dict(state)  # A method may adapt as it predicts.
    try:
        kind = method_class(card.config)
        rebuilt = blank_method(card, method.class_count, kind, blank_adain(card), width)
        rebuilt.load_state_dict(state)
        place(rebuilt.eval(), splits.device)
        # A saved model gives its method the pixels alone, without the set that they came from.
        queries = (query if width else Query(query.images) for query in splits.val().chunks())
        found = _probabilities(rebuilt, queries)
    except Exception as error:  # The user's code can raise anything.
        if machine_fault(error):
            raise
        return False
    # A GPU's kernels and a compiled network may round differently from one module to the next.
    is_exact = splits.device == CPU and not card.config.train.compile
    return found.allclose(expected, atol=1e-4 if is_exact else 1e-2)


def _probabilities(method: Method, queries: Iterable[Query]) -> Tensor:
    seed_everything(0)  # A method may predict at random, as Monte Carlo dropout does.
    with autocast(device_of(method), method.config.train.precision):
        return torch.cat([method.predict(query).exp() for query in queries]).cpu()
