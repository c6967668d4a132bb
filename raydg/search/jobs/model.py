"""Training a stored run again, to keep its model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from raydg.cache import add_entry
from raydg.results.estimate import calibrated, folds_of
from raydg.results.files import best_model_file, combination_file, features_file, model_file
from raydg.results.schema import Row
from raydg.results.trials import ON_TARGET, score_gap
from raydg.search.jobs.base import Report
from raydg.search.jobs.run import RunJob, keep_model, move_product, with_model
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.run import Slot

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelJob(RunJob):
    """Keeps the model of a winner's seed 0, or of a combination's member. It adds no row."""

    is_best: bool = False
    """The model is that of the winner over all of a target's arms."""
    scores: Row | None = None
    """For a refitted model, which has no validation images, the scores of its seed's stored run."""

    @property
    def key(self) -> str:
        """The model's file in the search folder."""
        if self.is_member:
            return self.member_file
        file = best_model_file if self.is_best else model_file
        return file(self.config.method, self.config.target, self.config.trial)

    def stored(self, search: SearchState) -> Report | None:
        """Put the folder's file into the cache, where a combination reads it."""
        if not search.folder.exists(self.key):
            return None
        content = search.folder.read(self.key)
        # Earlier releases, whose tensors have other names, did not check that the file of a user's
        # method holds all of its state. Such a run is trained again.
        if self.config.fingerprints.code and b'"members.0.' not in content:
            return None
        return Report(product=("models", add_entry("models", content)))

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.run import run
        from raydg.training.saved.combine import score_model
        from raydg.training.saved.target_sample import cache_target_sample

        outcome = run(self.config, device, keeper=self.keeper)
        if outcome.method and self.scores:
            outcome = outcome._replace(measured=self.scores)
        report = with_model(Report(outcome.measured, fault=outcome.fault), outcome, self.is_member)
        if self.is_member or not (outcome.method and report.product):
            return report
        sample = cache_target_sample(outcome.method)
        # A user's method may keep state that its file lacks, so the file is what is scored.
        if self.config.fingerprints.code:
            outcome = run(self.config, device, partial(score_model, report.product[1]))
        if not outcome.method:
            return Report(outcome.measured, fault=outcome.fault)
        report = replace(report, measured=outcome.measured)
        return replace(report, by_product=("models", sample)) if sample else report

    def store(self, report: Report, search: SearchState) -> None:
        self._store_model(report, search)
        search.states.drop(self.state_name)

    def _store_model(self, report: Report, search: SearchState) -> None:
        config = self.config
        if not report.product:
            if not self.is_member:  # A member's failure is reported by its combination.
                study, error = f"{config.method} on {config.target}", report.measured["error"]
                search.problems.append(f"Could not save the model of {study}: {error}")
            return
        row = search.study_of(config).rows[Slot(config.trial, config.seed, config.phase)]
        gap = score_gap(row, report.measured)
        if gap and not config.refit:
            log.warning(
                "%s does not give its row's scores: %s. A GPU, another CPU or thread count, "
                "unseeded draws, or state outside a method's state_dict can cause that.",
                self.key,
                gap,
            )
        features = features_file(config.method, config.target, config.trial)
        move_product(report.by_product, search, features)
        keep_model(report, search, self.key)
        if self.is_member:
            self.stored(search)  # A combination is waiting to read the model from the cache.
        else:
            calibrate_models(search, search.study_of(config))


def calibrate_models(search: SearchState, study: Study) -> None:
    """Bring the cards of the winner's models up to date with its held-out sources, of which a
    later command may have added some."""
    if not study.winner or not folds_of(study.winner):
        return
    method, target, trial = study.plan.method, study.plan.target, study.winner.number
    paths = [model_file(method, target, trial), best_model_file(method, target, trial)]
    for way in study.search.combine:
        paths.append(combination_file(method, way, target, trial, study.search.confirm_seeds))
    for path in filter(search.folder.exists, paths):
        stored = search.folder.read(path)
        model = calibrated(stored, search.folder, study.winner)
        if model != stored:
            search.folder.write(path, model)


def is_missing(search: SearchState, study: Study) -> bool:
    """Whether the winner's model is wanted, and is neither stored nor under way."""
    return study.plan.keeps_model(study.search) and _lacks(search, study, model_file)


def best_is_missing(search: SearchState, study: Study) -> bool:
    return study is study.leader and _lacks(search, study, best_model_file)


def _lacks(search: SearchState, study: Study, file: Callable[[str, str, int], str]) -> bool:
    if not study.winner:
        return False
    path = file(study.plan.method, study.plan.target, study.winner.number)
    if path not in search.started_or_done and search.folder.exists(path):
        search.started_or_done.add(path)
    return path not in search.started_or_done


def of_winner(search: SearchState, study: Study) -> ModelJob | None:
    return _job(search, study) if study.is_decided and is_missing(search, study) else None


def of_best_arm(search: SearchState, study: Study) -> ModelJob | None:
    is_due = all(arm.is_decided for arm in study.rivals) and best_is_missing(search, study)
    return _job(search, study, is_best=True) if is_due else None


def _job(search: SearchState, study: Study, is_best: bool = False) -> ModelJob | None:
    # The winner's runs on all sources come first, and they may fail.
    if not (study.winner and study.winner.has(ON_TARGET)):
        return None
    slot, refit = Slot(study.winner.number, 0), study.search.refit
    config = search.configure(study, slot).model_copy(update={"refit": refit})
    job = ModelJob(config, is_best=is_best, scores=study.rows[slot] if refit else None)
    search.started_or_done.add(job.key)
    return job
