"""Training a winner's seed 0 again, to keep its weights."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from raydg.results.files import features_file, model_file
from raydg.results.trials import ON_TARGET, score_gap
from raydg.search.jobs.base import Report
from raydg.search.jobs.run import RunJob, move_product
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.run import RunConfig, Slot

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelJob(RunJob):
    """Its product is the saved model, and its by-product the target's features. It adds no row."""

    @property
    def key(self) -> str:
        return model_file(self.config.method, self.config.target, self.config.trial)

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.combine import combine
        from raydg.training.global_state import fresh_globals
        from raydg.training.run import run
        from raydg.training.saved import cache_model
        from raydg.training.target_sample import cache_target_sample

        outcome = run(self.config, device)
        if not outcome.method:
            return Report(outcome.measured, fault=outcome.fault)
        with fresh_globals():
            model = cache_model(outcome.method, outcome.measured)
            sample = cache_target_sample(outcome.method)
            # A user's method may keep state that its file lacks, so the file is what is scored.
            if self.config.fingerprints.code:
                outcome = combine(self.config, [model], "ensemble", device)
        if not outcome.method:
            return Report(outcome.measured, fault=outcome.fault)
        report = Report(outcome.measured, product=("models", model))
        return replace(report, by_product=("models", sample)) if sample else report

    def store(self, report: Report, search: SearchState) -> None:
        if report.product:
            warn_of_gap(self.config, report, search, self.key)
            features = features_file(self.config.method, self.config.target, self.config.trial)
            move_product(report.by_product, search, features)
            move_product(report.product, search, self.key)  # Last, since it marks the job as done.
        else:
            study, error = f"{self.config.method} on {self.config.target}", report.measured["error"]
            search.problems.append(f"Could not save the model of {study}: {error}")


def warn_of_gap(config: RunConfig, report: Report, search: SearchState, path: str) -> None:
    row = search.study_of(config).rows[Slot(config.trial, config.seed, config.phase)]
    if gap := score_gap(row, report.measured):
        log.warning(
            "%s does not give its row's scores: %s. A GPU, another CPU or thread count, unseeded "
            "draws, or state outside a method's state_dict can cause that.",
            *(path, gap),
        )


def is_missing(search: SearchState, study: Study) -> bool:
    """A search that holds nothing out is run for its model."""
    if not (study.winner and (study.search.save_models or not study.plan.scored)):
        return False
    path = model_file(study.plan.method, study.plan.target, study.winner.number)
    if path not in search.settled and search.folder.exists(path):
        search.settled.add(path)
    return path not in search.settled


def of_winner(search: SearchState, study: Study) -> ModelJob | None:
    if not (study.winner and search.is_decided(study) and is_missing(search, study)):
        return None
    if not study.winner.has(ON_TARGET):  # Its runs on all sources come first, and may fail.
        return None
    job = ModelJob(search.configure(study, Slot(study.winner.number, 0)))
    search.settled.add(job.key)
    return job
