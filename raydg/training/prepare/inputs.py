"""Checking everything that a spec's runs read, and putting it in this node's cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from raydg.cache import add_entry
from raydg.data.cache.for_study import StudyData
from raydg.data.cache.usable import UsableData, usable_data
from raydg.data.layouts.listing import Listing, list_data
from raydg.errors import InputError
from raydg.spec.run import Fingerprints, Reading, Slot, configure_run
from raydg.spec.schema import NOT_OF_THE_BACKBONE, Spec, StyleSpec, TrainSpec
from raydg.spec.studies import StudyPlan, plan_studies

# Below this ratio of the largest class to the smallest, plain accuracy does not mislead.
_SKEW = 3


@dataclass(frozen=True)
class Plan:
    """A spec, the listing of its data, and the studies that follow from the two."""

    spec: Spec
    """This copy of the spec has `data.name` filled in."""
    listing: Listing
    studies: list[StudyPlan]


def make_plan(spec: Spec, stored: Sequence[StudyPlan] = ()) -> Plan:
    """Planning is quick, because it decodes no image."""
    listing = list_data(spec.data)
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"name": listing.name})})
    return Plan(spec, listing, plan_studies(spec, listing.domains, stored))


def _effective_images(data: UsableData, is_source: NDArray[np.bool_], objective: str) -> int:
    """Kish's count, 1 / Σw², which is low if a small domain or class weighs as a large one does."""
    by_domain = objective.startswith("lodo")
    rows = is_source if by_domain else is_source & data.is_val
    domains = data.domain_ids[rows] * by_domain
    classes = data.labels[rows] * objective.endswith("balanced")
    cells, sizes = np.unique([domains, classes], axis=1, return_counts=True)
    weights = 1 / (len(set(cells[0])) * np.bincount(cells[0])[cells[0]])
    return round(1 / float((weights**2 / sizes).sum()))


class Inputs:
    """This object puts a plan's data, weights, decoders and code in the cache, each once."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        at_size = cache(lambda data: StudyData(data, plan.listing))
        self.data = at_size(plan.spec.data).whole
        self._readings = cache(lambda data, *roles: at_size(data).reading(*roles))
        # Most studies share their weights and decoders, and each of those can mean a download.
        self._weights = cache(self._cache_weights)
        self._decoders = cache(self._cache_decoder)
        self._tried_frozen: set[str] = set()

    def _reading(self, study: StudyPlan) -> Reading:
        data = study.data(self._plan.spec.data)
        return self._readings(data, tuple(study.sources), tuple(study.scored))

    def matched(self, study: StudyPlan) -> StudyPlan:
        """The study with the settings and counts that follow from its images."""
        usable, train = usable_data(self._reading(study)), study.train
        is_source = usable.is_in(study.sources)
        if train.balance_classes is None:
            sizes = np.bincount(usable.labels[is_source])
            is_skewed = bool(sizes.max() >= _SKEW * sizes.min())
            train = train.model_copy(update={"balance_classes": is_skewed})
        counts = {
            "copies_left_out": usable.left_out,
            "unknown_class_images": usable.of_unknown_classes(study.scored),
        }
        study = study.model_copy(update={"train": train} | counts)
        objective = study.adapted_search(self._plan.spec.search).objective
        judged_on = _effective_images(usable, is_source, objective)
        return study.model_copy(update={"judged_on": judged_on})

    def fingerprints(self, study: StudyPlan) -> Fingerprints:
        """The study's cache entries. `decoder` is the model that decoder training starts from."""
        backbone = TrainSpec(**study.train.model_dump(exclude={*NOT_OF_THE_BACKBONE, "precision"}))
        reading = self._reading(study)
        fingerprints = Fingerprints(
            **reading.fingerprints.model_dump(exclude_none=True),
            weights=self._weights(backbone, reading.data.image_size),
            decoder=self._starting_decoder(study, study.style) if study.style else None,
            code=add_entry("methods", Path(study.file).read_bytes()) if study.file else None,
        )
        if study.file and study.train.frozen and study.method not in self._tried_frozen:
            from raydg.training.frozen.suitability import require_no_pixels

            self._tried_frozen.add(study.method)
            first = configure_run(self._plan.spec, study, Slot(0, 0), study.first, fingerprints, 1)
            require_no_pixels(first, study.space)
        return fingerprints

    def _cache_weights(self, train: TrainSpec, image_size: int) -> str | None:
        if (train.backbone, train.weights, train.frozen) == ("convnet", "none", False):
            return None
        from raydg.models.weights import cache_weights

        return cache_weights(train, image_size)

    def _starting_decoder(self, study: StudyPlan, style: StyleSpec) -> str:
        """Refuse a decoder that has seen a held-out domain, and views that overflow the cache."""
        from raydg.style.files import cached_adain

        spec = self._plan.spec
        fingerprint = self._decoders(style.model_dump_json())
        provenance = cached_adain(fingerprint, None).provenance
        for held_out in [*study.scored, *study.holdouts(spec.search)]:
            provenance.refuse_if_seen(held_out, study.sources)
        images = usable_data(self._reading(study)).images
        training_images = sum(self.data.dataset.counts()[source] for source in study.sources)
        bank_gb = training_images * len(study.sources) * style.reuse * images[0].nbytes / 1e9
        if not study.train.frozen and bank_gb > spec.resources.view_cache_gb:
            raise InputError(
                f"style.reuse: {style.reuse} needs {bank_gb:.2g} GB for one α and target, over "
                f"resources.view_cache_gb ({spec.resources.view_cache_gb:g})."
            )
        return fingerprint

    def _cache_decoder(self, style: str) -> str:
        from raydg.style.files import cache_adain, starting_model

        domains = self._plan.listing.domains
        return cache_adain(starting_model(StyleSpec.model_validate_json(style), domains))
