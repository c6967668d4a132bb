"""A transformers vision model as a backbone. No code from its repository ever runs."""

import logging
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from raydg.errors import InputError
from raydg.models.blueprint import Blueprint
from raydg.models.network import IMAGENET
from raydg.models.pooled import Pooled, from_bare_model, from_classifier
from raydg.models.repository import Repository, quiet_transformers
from raydg.models.timm_settings import as_trained

log = logging.getLogger(__name__)

# These keys can name code or other repositories, or only say how the files were saved.
_DROPPED_KEYS = (
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "transformers_version",
)
_UNREAD = ("mask_token", "num_batches_tracked")
_MERGE = (
    "Merge it first: with the adapter and the base model in separate folders, peft's "
    "PeftModel.from_pretrained(base_model, ADAPTER).merge_and_unload().save_pretrained(NEW) does "
    "that. Save the image processor there too, and give the new folder as train.backbone."
)


def read_blueprint(repository: Repository, image_size: int) -> Blueprint:
    with quiet_transformers() as transformers:
        config = _read_config(transformers, repository)
    if "architecture" in config and "model_type" not in config:  # timm's oldest configs are flat.
        config = config | {"model_type": "timm_wrapper", "pretrained_cfg": config}
    kind = config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{repository.name} is a {kind!r} model, which transformers "
            f"{transformers.__version__} does not have. raydg never runs a repository's own code."
        )
    if kind == "timm_wrapper":
        config = as_trained(config, image_size)
    return _normalisation(repository, config).model_copy(update={"config": config})


def _read_config(transformers: Any, repository: Repository) -> dict[str, Any]:
    name, revision = repository
    adapters = _adapter_files(Path(name)) if name.startswith("/") else []
    on_top = any(file.parent == Path(name) for file in adapters)
    if on_top or transformers.utils.find_adapter_config_file(name, revision=revision):
        raise InputError(f"{name} holds an adapter, such as a LoRA, in adapter_* files. {_MERGE}")
    if adapters:  # A subfolder may be an old checkpoint of a model that has since been merged.
        log.warning("The adapter in %s is not applied. %s", adapters[0].parent, _MERGE)
    if name.startswith("/") and not Path(name, "config.json").is_file():
        raise InputError(f"{name} has no config.json, so save_pretrained did not write it.")
    return _without_code(transformers.PreTrainedConfig.get_config_dict(name, revision=revision)[0])


def _adapter_files(folder: Path) -> list[Path]:
    """PEFT saves its default adapter in the folder itself, and a named one in a subfolder."""
    files = sorted([*folder.glob("adapter_*"), *folder.glob("*/adapter_*")])
    return [file for file in files if file.stem in ("adapter_config", "adapter_model")]


def _normalisation(repository: Repository, config: dict[str, Any]) -> Blueprint:
    """The normalisation that the model's image processor applies."""
    with quiet_transformers() as transformers:
        if config["model_type"] == "timm_wrapper":
            return _measured(transformers.TimmWrapperImageProcessor(config["pretrained_cfg"]))
        folder = Path(repository.name)
        if not folder.is_absolute() or any(folder.glob("*processor_config.json")):
            return _measured(repository.load(transformers.AutoImageProcessor))
    log.warning(
        "%s has no preprocessor_config.json, so ImageNet's mean %s and deviation %s are "
        "assumed. Save the model's image processor there too.",
        *(repository.name, *IMAGENET),
    )
    return Blueprint(mean=IMAGENET[0], std=IMAGENET[1])


def _measured(processor: Any) -> Blueprint:
    """Processors have many switches, so see what this one makes of plain colours."""
    plain = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    inputs = processor(plain, return_tensors="pt")
    pixels = inputs["pixel_values"].double()
    if pixels.dim() == 4:
        black, white, red = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2]
    elif pixels.dim() == 3 and "spatial_shapes" in inputs:  # NaFlex's patches have channels last.
        black, white, red = pixels[:, 0, :3]
    else:
        raise InputError(
            f"{type(processor).__name__} gives its model tiles, frames or packed patches. raydg "
            "takes only models that read one whole image, and SigLIP 2's NaFlex."
        )
    std = 1 / (white - black)
    return Blueprint(
        mean=(-black * std).round(decimals=6).tolist(),
        std=std.round(decimals=6).tolist(),
        bgr=bool(red[0] == black[0]),
    )


def build_model(blueprint: Blueprint) -> Pooled:
    """Build the model with random weights."""
    with quiet_transformers() as transformers:
        auto, config = _auto_class(transformers, blueprint), _config(transformers, blueprint)
        model = auto.from_config(config, trust_remote_code=False, dtype="float32")
    return _pooled(model, blueprint)


def pretrained_model(
    repository: Repository, blueprint: Blueprint, image_size: int
) -> tuple[Pooled, Blueprint]:
    """Load the model, and return it with the blueprint that builds it again.

    A classifier's features are what its own head reads. Most heads read the output of the bare
    model, and such a classifier is kept as its bare model.
    """
    bare, lacking = _loaded(repository, blueprint)
    architectures = (blueprint.config or {}).get("architectures") or []
    if any("ForImageClassification" in name and _is_known(name) for name in architectures):
        own = blueprint.model_copy(update={"as_classifier": True})
        classifier, lacking = _loaded(repository, own)
        if lacking or not _alike(bare, classifier, image_size):
            bare, blueprint = classifier, own
    else:
        lacking = [key for key in lacking if not _normalises_the_pooled(bare.model, key)]
    if lacking:
        raise InputError(f"{repository.name} lacks {lacking[0]} ({len(lacking)} such tensors).")
    return bare, blueprint


def _loaded(repository: Repository, blueprint: Blueprint) -> tuple[Pooled, list[str]]:
    """The backbone, and its tensors that the checkpoint does not hold."""
    with quiet_transformers() as transformers:
        model, loading = repository.load(
            _auto_class(transformers, blueprint),
            config=_config(transformers, blueprint),
            dtype="float32",
            output_loading_info=True,
        )
    adapter = sorted(key for key in loading["unexpected_keys"] if "lora_" in key)
    if adapter:
        raise InputError(f"{repository.name} holds a LoRA adapter, as in {adapter[0]}. {_MERGE}")
    tensors, backbone = model.state_dict(keep_vars=True), _pooled(model, blueprint)
    used = set(backbone.state_dict(keep_vars=True).values())
    missing = [key for key in sorted(loading["missing_keys"]) if tensors[key] in used]
    return backbone, [key for key in missing if not key.endswith(_UNREAD)]


def _is_known(architecture: str) -> bool:
    with quiet_transformers() as transformers:
        return hasattr(transformers, architecture)


def _normalises_the_pooled(model: nn.Module, key: str) -> bool:
    """Whether the key is of the pooler's LayerNorm, which masked pretraining does not have."""
    layer = key.rpartition(".")[0]
    return key.startswith("pooler.") and isinstance(model.get_submodule(layer), nn.LayerNorm)


@torch.no_grad()
def _alike(one: Pooled, other: Pooled, image_size: int) -> bool:
    image = torch.randn(1, 3, image_size, image_size, generator=torch.Generator().manual_seed(0))
    first, second = one.eval()(image), other.eval()(image)
    return first.shape == second.shape and bool((first - second).norm() <= 1e-5 * first.norm())


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _DROPPED_KEYS and not key.startswith("_")
    }


def _config(transformers: Any, blueprint: Blueprint) -> Any:
    # A saved model may come from anyone, so its blueprint is cleaned again.
    config = transformers.AutoConfig.for_model(**_without_code(blueprint.config or {}))
    if hasattr(config, "mask_ratio"):  # MAE would hide most patches.
        config.mask_ratio = 0.0
    return config


def _auto_class(transformers: Any, blueprint: Blueprint) -> Any:
    if blueprint.as_classifier:
        return transformers.AutoModelForImageClassification
    return transformers.AutoModel


def _pooled(model: Any, blueprint: Blueprint) -> Pooled:
    return from_classifier(model) if blueprint.as_classifier else from_bare_model(model)
