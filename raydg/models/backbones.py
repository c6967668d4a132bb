"""Backbones by name: `convnet`, a timm model, `torchvision/NAME`, or a transformers model."""

from typing import Any, NamedTuple

import torch
from torch import nn

from raydg.errors import InputError, near_miss, suggest
from raydg.models import hugging_face
from raydg.models.blueprint import Blueprint, TimmArguments
from raydg.models.convnet import convnet
from raydg.models.network import IMAGENET, Network, Normalise
from raydg.models.repository import Repository
from raydg.spec.paths import is_weight_file, transformers_source
from raydg.spec.schema import TrainSpec


class Backbone(NamedTuple):
    """A network without its classifier, and the normalisation that it expects."""

    module: nn.Module
    normalise: Normalise


def build_backbone(
    train: TrainSpec, image_size: int, *, download: bool = False, blueprint: Blueprint | None = None
) -> Backbone:
    """With random weights. `download` takes those of timm or torchvision in `train.weights`."""
    module: nn.Module
    if source := transformers_source(train.backbone):
        blueprint = blueprint or hugging_face.read_blueprint(Repository.named(source), image_size)
        module = hugging_face.build_model(blueprint)
    else:
        arguments = blueprint.timm_arguments if blueprint else {}
        module, normalise = _by_name(train, image_size, download, arguments)
    if blueprint:
        normalise = Normalise(blueprint.mean, blueprint.std, blueprint.bgr)
    return Backbone(module, normalise)


def _by_name(
    train: TrainSpec, image_size: int, download: bool, arguments: TimmArguments
) -> Backbone:
    if train.backbone == "convnet":
        if download:
            raise InputError("convnet has no pretrained weights. Give a file, or `none`.")
        return Backbone(convnet(train.width), Normalise([0.5] * 3, [0.5] * 3))
    if train.backbone.startswith("torchvision/"):
        name = train.backbone.removeprefix("torchvision/")
        tag = (_tag(train) or "DEFAULT") if download else None
        return _from_torchvision(name, tag, image_size)
    return _from_timm(timm_name(train), image_size, download, arguments)


def _tag(train: TrainSpec) -> str | None:
    named = train.weights not in ("none", "pretrained") and not is_weight_file(train.weights)
    return train.weights if named else None


def is_timm(train: TrainSpec) -> bool:
    other = train.backbone == "convnet" or train.backbone.startswith("torchvision/")
    return not other and not transformers_source(train.backbone)


def timm_name(train: TrainSpec) -> str:
    """ARCHITECTURE or ARCHITECTURE.TAG, checked."""
    import timm  # slow to import, and the ConvNet does without

    name, tag = train.backbone.removeprefix("timm/"), _tag(train)
    if not timm.is_model(name):
        import torchvision

        others = [f"torchvision/{other}" for other in torchvision.models.list_models()]
        known = ["convnet", *timm.list_models(), *others]
        forms = "Use convnet, a timm name, torchvision/NAME, hf://OWNER/NAME or ./FOLDER."
        hint = f" Did you mean {meant!r}?" if (meant := near_miss(name, known)) else ""
        raise InputError(f"Unknown backbone {name!r}.{hint} {forms}")
    architecture, _, own_tag = name.partition(".")
    if own_tag and tag and own_tag != tag:
        raise InputError(f"The backbone {name!r} and the weights {tag!r} disagree.")
    if tag := own_tag or tag:
        tags = [full.partition(".")[2] for full in timm.list_pretrained(f"{architecture}.*")]
        if tag not in tags:
            raise InputError(f"{architecture} has no weights {tag!r}. {suggest(tag, tags)}")
        name = f"{architecture}.{tag}"
    return name


def _from_timm(name: str, image_size: int, download: bool, arguments: TimmArguments) -> Backbone:
    import timm

    options: dict[Any, Any] = dict(arguments)
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = image_size
    model: Any = timm.create_model(name, pretrained=download, num_classes=0, **options)
    mean, std = (model.pretrained_cfg.get(key) for key in ("mean", "std"))
    return Backbone(model, Normalise(mean, std) if mean else Normalise(*IMAGENET))


def _from_torchvision(name: str, tag: str | None, image_size: int) -> Backbone:
    from torchvision import models

    if name not in (known := models.list_models(module=models)):
        raise InputError(f"Unknown torchvision model {name!r}. {suggest(name, known)}")
    if tag and tag not in (tags := list(models.get_model_weights(name).__members__)):
        raise InputError(f"{name} has no weights {tag!r}. {suggest(tag, tags)}")
    sizing = {"image_size": image_size} if name.startswith("vit_") and not tag else {}
    model = models.get_model(name, weights=tag, **sizing)
    if hasattr(model, "aux_logits"):  # GoogLeNet and Inception, as their weights expect
        model.aux_logits, model.transform_input = False, True
        model.aux1 = model.aux2 = model.AuxLogits = None
    linear = [path for path, module in model.named_modules() if isinstance(module, nn.Linear)]
    if linear:
        model.set_submodule(linear[-1], nn.Identity())
    return Backbone(model, Normalise(*IMAGENET))


def build_network(
    train: TrainSpec, image_size: int, classes: int, blueprint: Blueprint | None = None
) -> Network:
    module, normalise = build_backbone(train, image_size, blueprint=blueprint)
    try:
        with torch.no_grad():
            width = module.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise InputError(f"{train.backbone} cannot take {image_size} px images: {error}") from None
    return Network(normalise, module.train(), width, classes)
