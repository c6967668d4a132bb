"""A model's card: what its file says about its tensors, and what is kept out of it."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from raydg.data.cache.decode import ORDINARY, Decoding
from raydg.models.blueprint import Blueprint
from raydg.spec.paths import is_weight_file, path_keys
from raydg.spec.run import RunConfig
from raydg.style.adain import Provenance
from raydg.training.calibration import Calibration

WITHHELD = "withheld"
NOT_WHOLE = (
    "This model does not predict as it did when it was scored: its method reads something that is "
    "not saved. Keep what `predict` reads in parameters or buffers."
)
_SCORES = ("val_acc", "val_shifted")
# A stranger's card gives these names, and they become file names.
PartName = Annotated[str, Field(pattern=r"^[0-9a-z]+$")]


class MemberInput(NamedTuple):
    """How an image file becomes the pixels that a member reads."""

    size: int
    decoding: Decoding


class MemberCard(BaseModel):
    """One trained method of a model."""

    config: RunConfig
    weight: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The member's share of the model's probabilities."""
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    """The members that share a temperature are averaged first, since it was fitted to them all."""
    decoding: Decoding = ORDINARY
    blueprint: Blueprint | None = None
    adain: Provenance | None = None
    backbone: PartName | None = None
    """The name of the frozen part that holds the member's backbone, if that is frozen."""
    styles: PartName | None = None
    """The name of the frozen part that renders the views of a frozen front door."""
    transformers_version: str | None = None
    """If this is set, a transformers backbone's tensors are named as in a checkpoint. In older
    files they are named as the modules of transformers 5.27 are."""
    whole: bool = True
    """False if a user's method predicts from state that its state dict does not hold."""
    adapted_on: int | None = None
    """The number of a site's unlabelled images whose mean the member subtracts, once adapted."""

    @property
    def input(self) -> MemberInput:
        return MemberInput(self.config.data.image_size, self.decoding)


class ModelCard(Calibration):
    """What held-out sources say of a model, then its classes, members and source validation."""

    classes: list[str]
    members: Annotated[list[MemberCard], Field(min_length=1)]
    scores: dict[str, float] = Field(default_factory=dict)
    plain_val_acc: float | None = None
    """The accuracy of the front doors' classifiers, without their mixtures."""

    @property
    def whole(self) -> bool:
        return all(member.whole for member in self.members)

    @property
    def adapted_on(self) -> int | None:
        """The fewest images that any member was adapted on, or None if none was adapted."""
        return min(filter(None, (member.adapted_on for member in self.members)), default=None)

    @property
    def awaits_adapting(self) -> bool:
        return any(m.config.train.centre == "domain" and not m.adapted_on for m in self.members)

    @property
    def calibration(self) -> Calibration:
        """Held-out sources were scored as adapted, which says nothing of a model that is not."""
        return Calibration() if self.awaits_adapting else self

    @property
    def inputs(self) -> list[MemberInput]:
        """The different inputs that the members read, in the members' order."""
        return list(dict.fromkeys(member.input for member in self.members))


def shareable_scores(measured: dict[str, Any]) -> dict[str, float]:
    """A model keeps its scores on the sources, and none on a target."""
    return {name: measured[name] for name in _SCORES if measured.get(name) is not None}


def shareable(config: RunConfig) -> RunConfig:
    """Return the run's configuration without paths, or anything that names its data or targets."""
    values = config.model_dump()
    # What stands in for a path still looks like one, since its form says how to build the network.
    for key, section in path_keys({name: values[name] for name in ("data", "train", "style")}):
        section[key[-1]] = f"./{WITHHELD}"
    # A user's method may take a path as a parameter. Its declared default then stands in.
    values["params"] = {name: one for name, one in config.params.items() if not _is_path(one)}
    values["data"] |= {"name": None, "columns": None}
    kept = config.fingerprints.model_dump(include={"weights", "decoder", "code"})
    values["fingerprints"] = kept | {"data": WITHHELD}
    values.update(target=WITHHELD, targets=[], holdout=None, method_file=None)
    return RunConfig.model_validate(values)


def shareable_blueprint(blueprint: Blueprint | None) -> Blueprint | None:
    """A transformers model's config.json may say where it or its parts came from."""
    return blueprint and blueprint.model_copy(update={"config": _without_paths(blueprint.config)})


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_without_paths(one) for one in value]
    return WITHHELD if _is_path(value) else value


def _is_path(value: object) -> bool:
    return isinstance(value, str) and is_weight_file(value)
