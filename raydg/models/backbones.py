"""Backbones by name: `convnet`, a timm model, `torchvision/NAME`, or a transformers model.

A classifier's features are what its own head reads. Another transformers model gives its pooled
output, or else its class token or mean; of CLIP's kind the vision half is used. timm's DINOv3 and
Sapiens2 give the class token, and its OpenAI CLIP is computed with QuickGELU, as their authors do.
A search cannot be extended once its backbone gives other features than it did.
"""

from typing import Any, NamedTuple

import torch
from torch import nn

from raydg.errors import InputError, near_miss, suggest
from raydg.models.blueprint import Blueprint, TimmArguments
from raydg.models.network import IMAGENET, Network, Normalise
from raydg.spec.paths import is_weight_file, transformers_source
from raydg.spec.schema import TrainSpec


class Backbone(NamedTuple):
    """A network without its classifier, and the normalisation that it expects."""

    module: nn.Module
    normalise: Normalise


def build_backbone(
    train: TrainSpec, image_size: int, *, download: bool = False, blueprint: Blueprint | None = None
) -> Backbone:
    """The weights are random, unless `download` asks for those that `train.weights` names."""
    source = transformers_source(train.backbone)
    if source:
        from raydg.models.hugging_face import Repository, build_model, read_blueprint

        blueprint = blueprint or read_blueprint(Repository.named(source), image_size)
        module: nn.Module = build_model(blueprint)
    elif train.backbone == "convnet":
        if download:
            raise InputError("convnet has no pretrained weights. Give a file, or `none`.")
        module, normalise = convnet(train.width), Normalise([0.5] * 3, [0.5] * 3)
    elif train.backbone.startswith("torchvision/"):
        tag = (_tag(train) or "DEFAULT") if download else None
        module = _from_torchvision(train.backbone.removeprefix("torchvision/"), tag, image_size)
        normalise = Normalise(*IMAGENET)
    else:
        arguments = blueprint.timm_arguments if blueprint else {}
        module, normalise = _from_timm(timm_name(train), image_size, download, arguments)
    if blueprint:
        normalise = Normalise(blueprint.mean, blueprint.std, blueprint.bgr)
    return Backbone(module, normalise)


def convnet(width: int) -> nn.Sequential:
    """The Digits-DG ConvNet of Zhou et al. (2020)."""
    # Pooling before the ReLU gives the same values for a quarter of the ReLU's work.
    blocks = [
        nn.Sequential(nn.Conv2d(inputs, width, 3, padding=1), nn.MaxPool2d(2), nn.ReLU())
        for inputs in (3, width, width, width)
    ]
    network = nn.Sequential(*blocks, nn.Flatten())
    for module in network.modules():
        if isinstance(module, nn.Conv2d) and module.bias is not None:
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            nn.init.zeros_(module.bias)
    return network


def _tag(train: TrainSpec) -> str | None:
    named = train.weights not in ("none", "pretrained") and not is_weight_file(train.weights)
    return train.weights if named else None


def is_timm(train: TrainSpec) -> bool:
    other = train.backbone == "convnet" or train.backbone.startswith("torchvision/")
    return not other and not transformers_source(train.backbone)


def timm_name(train: TrainSpec) -> str:
    """The backbone as ARCHITECTURE or ARCHITECTURE.TAG. A name that timm lacks is refused."""
    import timm  # timm is slow to import, and the ConvNet does not need it.

    name, tag = train.backbone.removeprefix("timm/"), _tag(train)
    if not timm.is_model(name):
        import torchvision

        others = [f"torchvision/{other}" for other in torchvision.models.list_models()]
        known = ["convnet", *timm.list_models(), *others]
        forms = "Use convnet, a timm name, torchvision/NAME, hf://OWNER/NAME or ./FOLDER."
        meant = near_miss(name, known)
        hint = f" Did you mean {meant!r}?" if meant else ""
        raise InputError(f"Unknown backbone {name!r}.{hint} {forms}")
    architecture, _, own_tag = name.partition(".")
    if own_tag and tag and own_tag != tag:
        raise InputError(f"The backbone {name!r} and the weights {tag!r} disagree.")
    tag = own_tag or tag
    if tag:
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


def _from_torchvision(name: str, tag: str | None, image_size: int) -> nn.Module:
    from torchvision import models

    known = models.list_models(module=models)
    if name not in known:
        raise InputError(f"Unknown torchvision model {name!r}. {suggest(name, known)}")
    tags = list(models.get_model_weights(name).__members__)
    if tag and tag not in tags:
        raise InputError(f"{name} has no weights {tag!r}. {suggest(tag, tags)}")
    sizing = {"image_size": image_size} if name.startswith("vit_") and not tag else {}
    model = models.get_model(name, weights=tag, **sizing)
    if hasattr(model, "aux_logits"):  # The weights of GoogLeNet and Inception expect this.
        model.aux_logits, model.transform_input = False, True
        model.aux1 = model.aux2 = model.AuxLogits = None
    linear = [path for path, module in model.named_modules() if isinstance(module, nn.Linear)]
    if linear:
        model.set_submodule(linear[-1], nn.Identity())
    return model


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
