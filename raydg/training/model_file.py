"""What a model file holds, and the method that it is read back into."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from raydg.data.cache.decode import ORDINARY, Decoding
from raydg.errors import InputError
from raydg.methods import Method, Setup
from raydg.models.backbones import build_network
from raydg.models.blueprint import Blueprint
from raydg.models.finding import compare
from raydg.models.neck import frozen_network
from raydg.models.stored_names import todays_state
from raydg.models.weights import read_weights
from raydg.spec.paths import is_weight_file, path_keys, transformers_source
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN, Provenance
from raydg.training.ensemble import Ensemble
from raydg.training.global_state import seed_on_cpu
from raydg.wording import printable

WITHHELD = "withheld"


class ModelCard(BaseModel):
    """What a model file says about its tensors."""

    config: RunConfig
    """See `shareable`."""
    classes: list[str]
    adain: Provenance | None
    scores: dict[str, float]
    blueprint: Blueprint | None = None
    transformers_version: str | None = None
    """A file with this version names a transformers backbone's tensors as a checkpoint does.
    A file without one names them after the modules of transformers 5.27."""
    decoding: Decoding = ORDINARY
    ensemble_seeds: list[int] = []
    """Of its members, if it is an ensemble."""
    plain_val_acc: float | None = None
    """Of a front door's classifier, without the mixture."""
    whole: bool = True
    """False if a user's method, read back, did not predict as it had when it was scored."""


def shareable(config: RunConfig) -> RunConfig:
    """The run without its paths, and without all that names or identifies its data or targets."""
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


def read_model(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    tensors, about = read_weights(path)
    try:
        return ModelCard.model_validate_json(about or ""), tensors
    except ValidationError:
        raise InputError(f"{path} is not a model that a raydg search saved.") from None


def below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}


def restore(module: nn.Module, tensors: dict[str, Tensor], card: ModelCard) -> None:
    """Fill a blank method or frozen backbone with its part of a file."""
    if card.transformers_version or tensors.keys() != module.state_dict().keys():
        tensors = todays_state(module, tensors)
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        fault = compare(tensors, module.state_dict()).fault or str(error).split("\n\t")[-1][:200]
        advice = ""
        if transformers_source(card.config.train.backbone):
            saved_with = card.transformers_version or "5.27"
            advice = (
                f" It was saved with transformers {saved_with}, and this is "
                f"{version('transformers')}. Open it with the raydg that pins that release."
            )
        raise InputError(
            f"This model's tensors do not fit its network: {printable(fault).rstrip('. ')}.{advice}"
        ) from None


def blank_adain(card: ModelCard) -> AdaIN | None:
    style = card.config.style
    return AdaIN(card.adain, style.size) if card.adain and style else None


def blank_method(
    card: ModelCard, kind: type[Method], adain: AdaIN | None, frozen_width: int | None
) -> Method:
    """Ready for the file's tensors. `frozen_width` is that of a frozen backbone's features."""

    def built(config: RunConfig) -> Method:
        train, classes = config.train, len(card.classes)
        seed_on_cpu(0 if train.shares_start else config.seed)  # For what is drawn and not kept.
        if frozen_width:
            network = frozen_network(frozen_width, train.neck, classes)
        else:
            network = build_network(train, config.data.image_size, classes, card.blueprint)
        return kind(Setup(config, network, adain))

    members = [built(card.config.model_copy(update={"seed": s})) for s in card.ensemble_seeds]
    return Ensemble(members) if members else built(card.config)
