"""Everything that decides one run."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from pydantic import Field

from raydg.cache import Key, Kind, add_entry, cache_root, entry_name
from raydg.hashing import fingerprint_of
from raydg.spec.bank import ViewBank
from raydg.spec.data import IN_DATA_FINGERPRINT
from raydg.spec.schema import DataSpec, Section, Spec, StyleSpec, TrainSpec
from raydg.spec.space import Params
from raydg.spec.studies import StudyPlan

Phase = Literal["search", "confirm", "lodo"]
FIRST_CONFIRM_SEED = 1_000_000
_NOT_OF_THE_DATA = dict.fromkeys(["weights", "decoder", "code"])
# These keys of `style` do not steer a decoder's training. The first four decide where it starts,
# which has a fingerprint of its own.
_NOT_OF_TRAINING = {
    "encoder",
    "encoder_weights",
    "decoder",
    "trained_on",
    "reuse",
    "alphas",
}


class Slot(NamedTuple):
    """A run's place within its study."""

    trial: int
    seed: int
    phase: Phase = "search"
    holdout: str | None = None


class Fingerprints(Section):
    """What a run reads, by the names of entries in the node's cache."""

    data: str
    copies: str | None = None
    bit_depth: int | None = None
    """The bit depth at which `data` was decoded, if it differs from the whole data set's."""
    weights: str | None = None
    decoder: str | None = None
    code: str | None = None

    @property
    def of_features(self) -> str:
        """A frozen backbone at one image size, by which the time of its passes is kept."""
        return f"{self.weights}-{self.data}"

    def cache_entries(self) -> list[str]:
        kinds: dict[Kind, str | None] = {
            "data": self.data,
            "copies": self.copies,
            "weights": self.weights,
            "decoders": self.decoder,
            "methods": self.code,
        }
        return [entry_name(kind, name) for kind, name in kinds.items() if name]


class Reading(Section):
    """All that decides which images a run may use, and how they are split."""

    data: DataSpec
    fingerprints: Fingerprints
    sources: tuple[str, ...]
    holdout: str | None = None
    targets: tuple[str, ...] = ()


class RunConfig(Section):
    """One run in full. Its row keeps this, so that it can be replayed."""

    data: DataSpec
    recipe: str
    method: str
    algorithm: str
    method_file: str | None = None
    """The name of a user's own file, for messages."""
    target: str
    """The target's name. Where `targets` is set, this is only the study's label."""
    targets: list[str] | None = None
    sources: list[str]
    """The domains trained on: neither a target nor the holdout."""
    pretrained_on: list[str] = Field(default_factory=list)
    """The domains that the starting weights have seen, where raydg trained those weights."""
    holdout: str | None
    trial: int
    seed: int
    phase: Phase
    params: Params
    train: TrainSpec
    style: StyleSpec | None
    bank: ViewBank | None = None
    refit: bool = False
    """The run trains on the validation images too, so its scores on those mean nothing."""
    threads: int
    view_cache_gb: float
    recompute: bool | None = None
    """With None, activations are recomputed only if the run does not fit its GPU otherwise."""
    fingerprints: Fingerprints

    @property
    def reading(self) -> Reading:
        return Reading(
            data=self.data,
            fingerprints=self.fingerprints.model_copy(update=_NOT_OF_THE_DATA),
            sources=self.sources,
            holdout=self.holdout,
            targets=self._targets,
        )

    @property
    def _targets(self) -> list[str]:
        return [self.target] if self.targets is None else self.targets

    @property
    def held_out(self) -> list[str]:
        """The domains that nothing in this run may have seen."""
        return [*self._targets, self.holdout] if self.holdout else self._targets

    @property
    def scored(self) -> list[str]:
        """The domains that the run is scored on."""
        return [self.holdout] if self.holdout else self.held_out


def configure_run(
    spec: Spec,
    study: StudyPlan,
    slot: Slot,
    params: Params,
    fingerprints: Fingerprints,
    threads: int,
) -> RunConfig:
    train = {name: params[name] for name in study.train_keys}
    return RunConfig(
        data=study.data(spec.data),
        recipe=str(study.recipe or spec.recipe),
        method=study.method,
        algorithm=study.algorithm,
        method_file=study.file and _file_name(study.file),
        target=study.target,
        targets=study.targets,
        sources=[source for source in study.sources if source != slot.holdout],
        pretrained_on=study.pretrained_on,
        **slot._asdict(),
        params=params,
        train=study.train.model_copy(update=train | ({"steps": None} if "epochs" in train else {})),
        style=study.style,
        bank=study.bank and study.bank.for_trial(params),
        threads=threads,
        view_cache_gb=spec.resources.view_cache_gb,
        recompute=spec.resources.recompute,
        fingerprints=fingerprints,
    )


def _file_name(file: str) -> str | None:
    """A class's file has only a hash for a name, so errors give its whole path in the cache."""
    return None if PurePath(file).is_relative_to(cache_root()) else PurePath(file).name


class DecoderConfig(Section):
    """Everything that decides one decoder training."""

    reading: Reading
    style: StyleSpec
    threads: int
    fingerprints: Fingerprints
    """Here `decoder` is the model to start from."""

    @property
    def sources(self) -> list[str]:
        return list(self.reading.sources)

    @property
    def key(self) -> str:
        """The name of the decoder's file. Within one search, equal names mean the same decoder."""
        training = self.style.model_dump(exclude=_NOT_OF_TRAINING, exclude_defaults=True)
        # Stored names include these even at their defaults. A newer key counts only once it is set.
        training |= self.style.model_dump(include={"steps", "batch_size", "lr", "size"})
        scale = filter(None, [self.fingerprints.bit_depth])
        return fingerprint_of([self.fingerprints.decoder, self.sources, training, *scale])


@dataclass(frozen=True)
class DecoderKey(Key[str]):
    """A trained decoder in the cache. The result is its fingerprint."""

    kind = "decoders"
    config: DecoderConfig
    arithmetic: str | None = None
    """The software and hardware that trained it, or None where a decoder of any will do."""

    def ignored(self) -> dict[str, Any]:
        # What is held out matters only through the copies of it that the sources leave out.
        held_out = [] if self.config.fingerprints.copies else ["holdout", "targets"]
        reading = {"data": IN_DATA_FINGERPRINT} | dict.fromkeys(held_out, True)
        return {"config": {"reading": reading, "style": _NOT_OF_TRAINING, "threads": True}}

    def read(self, file: Path) -> str:
        return add_entry("decoders", file.read_bytes())


def configure_decoder(run: RunConfig) -> DecoderConfig | None:
    """The decoder that `run` needs, given that its fingerprints name the starting model."""
    if not run.style:
        return None
    return DecoderConfig(
        reading=run.reading,
        style=run.style,
        threads=run.threads,
        fingerprints=run.fingerprints.model_copy(update={"weights": None, "code": None}),
    )


def with_decoder(run: RunConfig, decoder: str) -> RunConfig:
    fingerprints = run.fingerprints.model_copy(update={"decoder": decoder})
    return run.model_copy(update={"fingerprints": fingerprints})
