"""A transformers vision model as a backbone. No code from its repository ever runs.

transformers is slow to import, so this module is imported only when such a backbone is used.

A gated or private model needs `HF_TOKEN`. A LoRA or another PEFT adapter is refused. To use one,
move its `adapter_*` files out of the base model's folder, and save `PeftModel.from_pretrained(base,
adapter).merge_and_unload()` with the image processor in a new folder.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from PIL import Image
from torch import nn

from raydg.errors import InputError
from raydg.models.blueprint import Blueprint, authors_arguments
from raydg.models.network import IMAGENET
from raydg.models.pooled import Pooled, from_bare_model, from_classifier

log = logging.getLogger(__name__)

# These keys can name code or other repositories, or only say how the files were saved.
_DROPPED_KEYS = (
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "transformers_version",
)
# A checkpoint may lack these tensors, since the features do not depend on them.
_UNREAD = ("mask_token", "num_batches_tracked")
_MERGE = (
    "Merge it first: with the adapter and the base model in separate folders, peft's "
    "PeftModel.from_pretrained(base_model, ADAPTER).merge_and_unload().save_pretrained(NEW) does "
    "that. Save the image processor there too, and give the new folder as train.backbone."
)


class Repository(NamedTuple):
    """Where a model lies: in a folder with an absolute path, or at OWNER/NAME on the Hub."""

    name: str
    revision: str | None = None

    @classmethod
    def named(cls, source: str) -> "Repository":
        """`source` is OWNER/NAME[@REVISION], or a folder, whose name may hold an `@`."""
        name, _, revision = source.partition("@")
        return cls(source) if source.startswith("/") else cls(name, revision or None)

    def load(self, loader: Any, **options: Any) -> Any:
        """Call `from_pretrained`, without running any code from the repository."""
        return loader.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=False, **options
        )

    def first_file(self, *names: str) -> str | None:
        """The local path of the first of these files that the repository has."""
        lenient = {"revision": self.revision, "_raise_exceptions_for_missing_entries": False}
        files = (transformers.utils.cached_file(self.name, name, **lenient) for name in names)
        return next(filter(None, files), None)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence transformers' progress bars, and its reports of unused heads."""
    verbosity = transformers.logging.get_verbosity()
    hook = transformers.logging.set_tqdm_hook(_no_bar)
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _no_bar(make: Any, arguments: Any, options: dict[str, Any]) -> Any:
    return make(*arguments, **options | {"disable": True})


@_quietly()
def read_blueprint(repository: Repository, image_size: int) -> Blueprint:
    config = _read_config(repository)
    if "architecture" in config and "model_type" not in config:  # timm's oldest configs are flat.
        config = config | {"model_type": "timm_wrapper", "pretrained_cfg": config}
    kind = config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{repository.name} is a {kind!r} model, which transformers "
            f"{transformers.__version__} does not have. raydg never runs a repository's own code."
        )
    if kind == "timm_wrapper":
        config = _with_timm_arguments(config, image_size)
    return _normalisation(repository, config).model_copy(update={"config": config})


def _read_config(repository: Repository) -> dict[str, Any]:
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


def _with_timm_arguments(config: dict[str, Any], image_size: int) -> dict[str, Any]:
    """Complete the `model_args` of timm's config.json, for a headless model at this image size."""
    import timm

    architecture, described = config["architecture"], config["pretrained_cfg"]
    arguments = dict(config.get("model_args") or {})
    classes = arguments.pop("num_classes", config.get("num_classes") or 0)
    with torch.device("meta"):
        model: Any = timm.create_model(architecture, **arguments)
    # Before timm saved `model_args`, only this key told how a head's input was pooled.
    pooling, usual = config.get("global_pool"), getattr(model, "global_pool", None)
    if pooling and isinstance(usual, str) and pooling != usual:
        arguments["global_pool"] = pooling
    built_for = tuple(model.pretrained_cfg["input_size"][1:])
    fixed = model.pretrained_cfg.get("fixed_input_size") and built_for != (image_size, image_size)
    if fixed or "img_size" in arguments:
        arguments["img_size"] = image_size
    arguments.update(authors_arguments(f"{architecture}.{described.get('tag')}", classes))
    return config | {"model_args": arguments} if arguments or config.get("model_args") else config


def _adapter_files(folder: Path) -> list[Path]:
    """PEFT saves its default adapter in the folder itself, and a named one in a subfolder."""
    files = sorted([*folder.glob("adapter_*"), *folder.glob("*/adapter_*")])
    return [file for file in files if file.stem in ("adapter_config", "adapter_model")]


def _normalisation(repository: Repository, config: dict[str, Any]) -> Blueprint:
    """The normalisation that the model's image processor applies."""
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
    """Measure a processor on plain colours, since it has too many settings to read them all."""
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


@_quietly()
def build_model(blueprint: Blueprint) -> Pooled:
    """Build the model with random weights."""
    config = _config(blueprint)
    model = _auto_class(blueprint).from_config(config, trust_remote_code=False, dtype="float32")
    return _pooled(model, blueprint)


@_quietly()
def pretrained_model(
    repository: Repository, blueprint: Blueprint, image_size: int
) -> tuple[Pooled, Blueprint]:
    """Load the model, and return it with the blueprint that builds it again.

    A classifier's features are what its own head reads. Most heads read the output of the bare
    model, and such a classifier is kept as its bare model.
    """
    bare, lacking = _loaded(repository, blueprint)
    classes = (blueprint.config or {}).get("architectures") or []
    if any("ForImageClassification" in name and hasattr(transformers, name) for name in classes):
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
    """Return the backbone, and the names of its tensors that the checkpoint does not hold."""
    model, loading = repository.load(
        _auto_class(blueprint), config=_config(blueprint), dtype="float32", output_loading_info=True
    )
    adapter = sorted(key for key in loading["unexpected_keys"] if "lora_" in key)
    if adapter:
        raise InputError(f"{repository.name} holds a LoRA adapter, as in {adapter[0]}. {_MERGE}")
    tensors, backbone = model.state_dict(keep_vars=True), _pooled(model, blueprint)
    used = set(backbone.state_dict(keep_vars=True).values())
    missing = [key for key in sorted(loading["missing_keys"]) if tensors[key] in used]
    return backbone, [key for key in missing if not key.endswith(_UNREAD)]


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


def _config(blueprint: Blueprint) -> Any:
    # A saved model may come from anyone, so its blueprint is cleaned again.
    config = transformers.AutoConfig.for_model(**_without_code(blueprint.config or {}))
    if hasattr(config, "mask_ratio"):  # MAE would hide most patches.
        config.mask_ratio = 0.0
    return config


def _auto_class(blueprint: Blueprint) -> Any:
    if blueprint.as_classifier:
        return transformers.AutoModelForImageClassification
    return transformers.AutoModel


def _pooled(model: Any, blueprint: Blueprint) -> Pooled:
    return from_classifier(model) if blueprint.as_classifier else from_bare_model(model)
