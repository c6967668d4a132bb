"""Backbones by name: `convnet`, a timm model, or `torchvision/NAME`."""

from typing import Any, NamedTuple

import torch
from torch import nn

from raydg.errors import InputError, suggest
from raydg.models.convnet import convnet
from raydg.models.network import IMAGENET, Network, Normalise
from raydg.spec.paths import is_weight_file
from raydg.spec.schema import TrainSpec


class Backbone(NamedTuple):
    module: nn.Module
    normalise: Normalise


def build_backbone(train: TrainSpec, image_size: int, *, download: bool = False) -> Backbone:
    """With random weights, or with `download` those that `train.weights` names."""
    named = train.weights not in ("none", "pretrained") and not is_weight_file(train.weights)
    tag = train.weights if named else None
    if train.backbone == "convnet":
        if download:
            raise InputError("convnet has no pretrained weights. Give a file, or `none`.")
        return Backbone(convnet(train.width), Normalise([0.5] * 3, [0.5] * 3))
    if train.backbone.startswith("torchvision/"):
        name = train.backbone.removeprefix("torchvision/")
        return _from_torchvision(name, (tag or "DEFAULT") if download else None)
    return _from_timm(train.backbone.removeprefix("timm/"), tag, image_size, download)


def _from_timm(name: str, tag: str | None, image_size: int, download: bool) -> Backbone:
    import timm  # slow to import, and the ConvNet does without

    if not timm.is_model(name):
        import torchvision

        others = [f"torchvision/{other}" for other in torchvision.models.list_models()]
        known = ["convnet", *timm.list_models(), *others]
        hint = suggest(name, known, otherwise="Use convnet, a timm name or torchvision/NAME.")
        raise InputError(f"Unknown backbone {name!r}. {hint}")
    architecture, _, own_tag = name.partition(".")
    if own_tag and tag and own_tag != tag:
        raise InputError(f"The backbone {name!r} and the weights {tag!r} disagree.")
    if tag := own_tag or tag:
        tags = [full.partition(".")[2] for full in timm.list_pretrained(f"{architecture}.*")]
        if tag not in tags:
            raise InputError(f"{architecture} has no weights {tag!r}. {suggest(tag, tags)}")
        name = f"{architecture}.{tag}"
    fixed_size = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    sizing: dict[str, Any] = {"img_size": image_size} if fixed_size else {}
    model: Any = timm.create_model(name, pretrained=download, num_classes=0, **sizing)
    mean, std = (model.pretrained_cfg.get(key) for key in ("mean", "std"))
    return Backbone(model, Normalise(mean, std) if mean else Normalise(*IMAGENET))


def _from_torchvision(name: str, tag: str | None) -> Backbone:
    from torchvision import models

    if name not in (known := models.list_models(module=models)):
        raise InputError(f"Unknown torchvision model {name!r}. {suggest(name, known)}")
    if tag and tag not in (tags := list(models.get_model_weights(name).__members__)):
        raise InputError(f"{name} has no weights {tag!r}. {suggest(tag, tags)}")
    model = models.get_model(name, weights=tag)
    if hasattr(model, "aux_logits"):  # GoogLeNet and Inception, as their weights expect
        model.aux_logits, model.transform_input = False, True
        model.aux1 = model.aux2 = model.AuxLogits = None
    linear = [path for path, module in model.named_modules() if isinstance(module, nn.Linear)]
    if linear:
        model.set_submodule(linear[-1], nn.Identity())
    return Backbone(model, Normalise(*IMAGENET))


def build_network(train: TrainSpec, image_size: int, classes: int) -> Network:
    module, normalise = build_backbone(train, image_size)
    try:
        with torch.no_grad():
            width = module.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{train.backbone} cannot take {image_size} px images: {error}") from None
    return Network(normalise, module.train(), width, classes)
