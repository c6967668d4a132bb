"""What a search made of each image while the image's domain was held out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raydg.analysis.grouping import grouped
from raydg.analysis.sources.search import SearchStudy
from raydg.data.cache.dataset import Dataset, is_intact, open_dataset
from raydg.data.cache.prepare import prepare_data
from raydg.errors import InputError
from raydg.results.estimate import folds_of
from raydg.results.manifest import Manifest
from raydg.results.predictions import over_all_classes, read_image_paths, read_predictions
from raydg.results.trials import Run, best_arm
from raydg.spec.data import DataSpec
from raydg.training.predictions import labels_and_predicted


class HeldOut(NamedTuple):
    """The answers of one winner's runs on a domain that they did not train on."""

    study: SearchStudy
    domain: str
    images: pd.DataFrame
    """By the image's number: its path `image`, `domain`, `label`, the `predicted` class with its
    `probability`, and the share of the runs that got it `right`. Classes are numbers."""
    probabilities: NDArray[np.float32]
    """[images, classes], as means over the runs."""


def leaders(studies: Sequence[SearchStudy]) -> list[SearchStudy]:
    """For each target of one folder, the arm that is best by its rule."""
    by_target = grouped(studies, lambda study: study.target).values()
    best = (best_arm({arm: arm.winner for arm in arms}, arms[0].rule.score) for arms in by_target)
    return [*filter(None, best)]


def held_out_answers(studies: Sequence[SearchStudy]) -> list[HeldOut]:
    """Each domain of one folder that a leader held out. A target's runs are preferred to a
    held-out source's, since they trained on more."""
    chosen: dict[str, tuple[SearchStudy, list[str]]] = {}
    for study, domain, runs in _runs_by_domain(leaders(studies)):
        if names := [run.run for run in runs if run.status == "ok" and isinstance(run.run, str)]:
            chosen.setdefault(domain, (study, names))
    return [_answers(domain, *chosen[domain]) for domain in sorted(chosen)]


def stored_images(manifest: Manifest, root: str | None = None) -> Dataset:
    """The decoded images of a search. `root` says where their files are now."""
    if is_intact(manifest.data.fingerprint):
        return open_dataset(manifest.data.fingerprint)
    data = DataSpec(**manifest.spec["data"] | ({"root": root} if root else {}))
    found = prepare_data(data)
    if found.fingerprint != manifest.data.fingerprint:
        raise InputError(f"{data.root} has changed since the search ran on it.")
    return found.dataset


def _runs_by_domain(studies: Sequence[SearchStudy]) -> Iterator[tuple[SearchStudy, str, list[Run]]]:
    winners = [(study, study.winner) for study in studies if study.winner]
    for study, trial in winners:
        whole = [run for run in trial.runs if run.phase == "search"]
        yield from ((study, target, study.fresh_runs or whole) for target in study.scored)
    for study, trial in winners:
        yield from ((study, source, runs) for source, runs in folds_of(trial).items())


def _answers(domain: str, study: SearchStudy, runs: Sequence[str]) -> HeldOut:
    # Under DomainBed's split each seed is scored on other images, so the means go by image.
    paths, classes = read_image_paths(study.folder), len(study.classes)
    tables = [read_predictions(study.folder, run, [domain]) for run in runs]
    numbers = np.unique(np.concatenate([table["image"].to_numpy() for table in tables]))
    sums = np.zeros((len(numbers), classes), np.float32)
    labels, right, counts = np.zeros((3, len(numbers)), int)
    for table in tables:
        places = numbers.searchsorted(table["image"].to_numpy())
        labels[places], predicted = labels_and_predicted(table, [domain])
        sums[places] += np.nan_to_num(np.exp(over_all_classes(table, classes)))
        right[places] += labels[places] == predicted
        counts[places] += 1
    means = (sums / counts[:, None]).astype(np.float32)
    columns = {"image": paths.take(numbers).to_pylist(), "domain": domain, "label": labels}
    columns |= {"predicted": means.argmax(axis=1), "probability": means.max(axis=1).astype(float)}
    return HeldOut(study, domain, pd.DataFrame(columns | {"right": right / counts}, numbers), means)
