"""Training and scoring one run, which becomes a row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from raydg.cache import Kind, entry_name, entry_path
from raydg.hashing import fingerprint_of
from raydg.results.files import frozen_file, member_file
from raydg.results.schema import run_row
from raydg.results.segments import as_parquet
from raydg.search.jobs.base import Report, Unmet, WorkerJob
from raydg.search.jobs.decoder import DecoderJob
from raydg.search.jobs.features import FeatureJob
from raydg.search.sharing import run_name
from raydg.search.state import SearchState
from raydg.search.study import Study
from raydg.spec.run import RunConfig, Slot, configure_decoder, with_decoder
from raydg.training.frozen.parts import parts_of
from raydg.training.resuming.keeper import Keeper
from raydg.training.rungs import Bars

if TYPE_CHECKING:
    import torch

    from raydg.training.run import Outcome


@dataclass(frozen=True)
class RunJob(WorkerJob):
    """Trains one method with one configuration and seed, and adds the run's row."""

    config: RunConfig
    has_decoder: bool = False
    has_features: bool = False
    is_member: bool = False
    """The run's model is kept, to become a member of an ensemble or a soup."""
    bars: Bars | None = None
    keeper: Keeper | None = None
    """The run's line to the driver, which it gets as it is sent."""

    @property
    def state_name(self) -> str:
        """Studies that share a run share its saved state, whichever of them resumes it."""
        return self.name or fingerprint_of([run_name(self.config), self.key])

    @property
    def key(self) -> object:
        config = self.config
        return config.method, config.target, config.trial, config.seed, config.holdout

    @property
    def run(self) -> RunConfig | None:
        return self.config

    def reuse(self, search: SearchState) -> bool:
        return self.name is not None and search.share_run(self.config, self.name)

    def needs(self, search: SearchState) -> list[WorkerJob]:
        """A run waits for its study's decoders, which train side by side, and then features."""
        if self._lacks_decoder:
            study = search.study_of(self.config)
            holdouts = [None, *study.plan.holdouts(study.search)]
            runs = (search.configure(study, Slot(0, 0, holdout=holdout)) for holdout in holdouts)
            decoders = filter(None, map(configure_decoder, runs))
            return [DecoderJob(decoder, self.config.train.frozen) for decoder in decoders]
        return [] if self.has_features else [FeatureJob(part) for part in parts_of(self.config)]

    def with_products(self, reports: Mapping[object, Report]) -> Self:
        decoder = configure_decoder(self.config)
        if decoder and not self.has_decoder:
            report = reports[DecoderJob(decoder).key]
            if not report.product:
                raise Unmet(f"Its decoder failed: {report.measured['error']}")
            config = with_decoder(self.config, report.product[1])
            return replace(self, config=config, has_decoder=True)
        return replace(self, has_features=True)

    def cache_entries(self) -> list[str]:
        features = [entry_name("features", part.name) for part in parts_of(self.config)]
        return self.config.fingerprints.cache_entries() + features

    @property
    def _lacks_decoder(self) -> bool:
        return bool(self.config.style) and not self.has_decoder

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.run import run

        outcome = run(self.config, device, keeper=self.keeper, bars=self.bars)
        predictions = outcome.predictions and as_parquet(outcome.predictions)
        report = Report(outcome.measured, outcome.curve, predictions, fault=outcome.fault)
        return with_model(report, outcome, is_member=True) if self.is_member else report

    def store(self, report: Report, search: SearchState) -> None:
        keep_model(report, search, self.member_file)
        row = run_row(self.config, report.measured | {"run": self.name})
        search.add_run(row, report.curve, report.predictions)
        search.states.drop(self.state_name)

    @property
    def member_file(self) -> str:
        config = self.config
        return member_file(config.method, config.target, config.trial, config.seed)


def with_model(report: Report, outcome: "Outcome", is_member: bool = False) -> Report:
    """On a worker, make the outcome's model, if it has one, the product of the report."""
    from raydg.training.runtime.global_state import fresh_globals
    from raydg.training.saved import cache_model

    if not outcome.method:
        return report
    with fresh_globals():
        model, frozen_parts = cache_model(outcome.method, outcome.measured, is_member=is_member)
    return replace(report, product=("models", model), frozen_parts=frozen_parts)


def keep_model(report: Report, search: SearchState, path: str) -> None:
    """On the driver, store a job's model. Its own file comes last, and marks the job as done."""
    for part in report.frozen_parts:
        if not search.folder.exists(frozen_file(part)):
            search.folder.write(frozen_file(part), entry_path("models", part).read_bytes())
    move_product(report.product, search, path)


def move_product(product: tuple[Kind, str] | None, search: SearchState, path: str) -> None:
    """Move a job's product, if it has one, from the driver's cache into the search folder."""
    if product:
        cached = entry_path(*product)
        search.folder.write(path, cached.read_bytes())
        cached.unlink()


def due(search: SearchState, study: Study) -> RunJob | None:
    return _job(search, study, study.start_next())


def of_winner(search: SearchState, study: Study) -> RunJob | None:
    return _job(search, study, study.start_for_winner()) if study.is_decided else None


def of_new_trial(search: SearchState, study: Study) -> RunJob | None:
    return due(search, study) if search.propose(study) else None


def ahead_of_racing(search: SearchState, study: Study) -> RunJob | None:
    return _job(search, study, study.start_next(ahead=True))


def _job(search: SearchState, study: Study, slot: Slot | None) -> RunJob | None:
    if not slot:
        return None
    is_member = slot.phase == "confirm" and bool(study.search.combine)
    config = search.configure(study, slot)
    name = run_name(config)
    if is_member:  # Each study keeps its own members' models, so it has to train them itself.
        name = fingerprint_of([name, config.method])
    return RunJob(config, name=name, is_member=is_member, bars=search.bars(study, slot))
