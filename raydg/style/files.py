"""Reading AdaIN models from users' weight files, and keeping them in the node's cache.

`style.encoder_weights` takes pytorch-AdaIN's `vgg_normalised.pth`, or torchvision's or timm's
`vgg19`; the two are not interchangeable. `style.decoder` takes a file from `DIR/decoders/`, or,
with `vgg_normalised.pth`, pytorch-AdaIN's `decoder.pth` or a `StyleTransfer Checkpoint*.tar` of
FAST's authors. The last does not say which domains it has seen, so it needs `style.trained_on`.
These layouts have been tested only with generated weights: check a real file with `raydg style
preview`.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from raydg.cache import add_entry, entry_path
from raydg.errors import InputError
from raydg.models.checkpoint import State
from raydg.models.find_network import TensorMatch, closest, compare, find_network
from raydg.models.weights import downloading, pretrained_backbone, read_weights, serialise
from raydg.spec.names import match_name, name_key
from raydg.spec.paths import is_weight_file
from raydg.spec.schema import StyleSpec, TrainSpec
from raydg.style.adain import AdaIN, Provenance
from raydg.style.networks import ARCHITECTURES

log = logging.getLogger(__name__)

# These are the names of the convolutions in each kind of file, in the order of the network.
_NORMALISED_VGG = [str(i) for i in (0, 2, 5, 9, 12, 16, 19, 22, 25, 29)]
_IMAGENET_VGG = [f"features.{i}" for i in (0, 2, 5, 7, 10, 12, 14, 16, 19)]
_PORT_DECODER = [str(i) for i in (1, 5, 8, 11, 14, 18, 21, 25, 28)]
_AUTHORS_DECODER = [f"conv{n}" for n in "4_1 3_1 3_2 3_3 3_4 2_1 2_2 1_1 1_2".split()]  # noqa: SIM905


def adain_bytes(model: AdaIN) -> bytes:
    return serialise(model.state_dict(), model.provenance.model_dump_json())


def cache_adain(model: AdaIN) -> str:
    return add_entry("decoders", adain_bytes(model))


def cached_adain(fingerprint: str, size: int | None) -> AdaIN:
    return _restore(*read_weights(entry_path("decoders", fingerprint)), size)


def _restore(state: Mapping[str, Any], about: str | None, size: int | None) -> AdaIN:
    with torch.random.fork_rng(devices=[]):
        model = AdaIN(Provenance.model_validate_json(about or ""), size)
    model.load_state_dict(state)
    return model


def starting_model(style: StyleSpec, domains: Sequence[str]) -> AdaIN:
    """The model that decoder training starts from: a user's decoder, or a seeded random one."""
    if not style.decoder:
        if not style.steps:
            raise InputError("style.steps is 0, so style.decoder must name a trained decoder.")
        return _with_encoder(style)
    state, about = read_weights(style.decoder)
    if about:
        return _own_file(style, state, about, domains)
    model = _with_encoder(style)
    if model.provenance.encoder != "vgg19-normalised":
        raise InputError(
            f"{style.decoder} belongs to the normalised VGG-19, not to {model.provenance.encoder}. "
            "Set style.encoder to vgg19 and style.encoder_weights to vgg_normalised.pth."
        )
    if "Decoder" in state:
        if style.trained_on is None:
            raise InputError(
                f"{style.decoder} was tuned for one target and does not say which. List the "
                "domains that it was trained on in style.trained_on."
            )
        _fill_convolutions(model.decoder, state["Decoder"], _AUTHORS_DECODER, style.decoder)
    else:
        _fill_convolutions(model.decoder, state, _PORT_DECODER, style.decoder)
    seen = [match_name(name, domains, "style.trained_on domain") for name in style.trained_on or []]
    model.provenance = Provenance(encoder=model.provenance.encoder, trained_on=seen)
    return model


def _own_file(
    style: StyleSpec, state: Mapping[str, Any], about: str, domains: Sequence[str]
) -> AdaIN:
    """Restore a decoder that raydg saved, and check it against the spec."""
    try:
        model = _restore(state, about, style.size)
    except (ValidationError, KeyError, RuntimeError):
        raise InputError(f"{style.decoder} is not a decoder that raydg saved.") from None
    encoder = model.provenance.encoder
    if encoder.partition("-")[0] != style.encoder:
        raise InputError(f"{style.decoder} belongs to the encoder {encoder}, not {style.encoder}.")
    if style.encoder_weights:
        named = _with_encoder(style).encoder.state_dict()
        if serialise(named) != serialise(model.encoder.state_dict()):
            raise InputError(
                f"{style.decoder} belongs to another encoder than {style.encoder_weights}."
            )
    known = {name_key(domain) for domain in domains}
    foreign = [domain for domain in model.provenance.trained_on if name_key(domain) not in known]
    if foreign:
        log.warning(
            "%s was trained on %s, which this data lacks. Make sure that none of those is a "
            "target under another name.",
            style.decoder,
            ", ".join(foreign),
        )
    return model


def _with_encoder(style: StyleSpec) -> AdaIN:
    """Build a model with the encoder that the spec names, and a seeded random decoder."""
    weights = style.encoder_weights
    if style.encoder == "tiny":
        if weights:
            raise InputError("The tiny encoder takes no style.encoder_weights.")
        return _seeded("tiny", style)
    if style.encoder == "resnet18":
        train = TrainSpec(backbone="resnet18", weights=weights or "a1_in1k")
        resnet: Any = pretrained_backbone(train, 224, "style.encoder_weights").eval()
        block, model = resnet.layer1[0], _seeded("resnet18", style)
        pairs = [(resnet.conv1, resnet.bn1), (block.conv1, block.bn1), (block.conv2, block.bn2)]
        folded = nn.Sequential(*(fuse_conv_bn_eval(conv, norm) for conv, norm in pairs))
        _fill_convolutions(model.encoder, folded.state_dict(), ["0", "1", "2"], "ResNet-18")
        return model
    source = weights or "tv_in1k"
    state = _vgg_in_file(source) if is_weight_file(source) else _download_vgg(source)
    imagenet = "features.0.weight" in state
    model = _seeded("vgg19-imagenet" if imagenet else "vgg19-normalised", style)
    _fill_convolutions(model.encoder, state, _IMAGENET_VGG if imagenet else _NORMALISED_VGG, source)
    return model


def _vgg_in_file(weights: str) -> State:
    """Find VGG-19's layers up to relu4_1 in a file, which may hold later layers too."""
    imagenet = _vgg_tensors("vgg19-imagenet", _IMAGENET_VGG)
    normalised = _vgg_tensors("vgg19-normalised", _NORMALISED_VGG)

    def match(state: State) -> TensorMatch:
        features_alone = {f"features.{key}": tensor for key, tensor in state.items()}
        layouts = [(state, imagenet), (state, normalised), (features_alone, imagenet)]
        return closest(compare(*layout) for layout in layouts)

    return find_network(weights, match, imagenet, f"{weights} is in no layout that raydg knows")


def _vgg_tensors(encoder: str, names: Sequence[str]) -> State:
    with torch.device("meta"):
        convolutions = _convolutions(ARCHITECTURES[encoder].encoder())
    return {
        key: tensor
        for name, convolution in zip(names, convolutions, strict=True)
        for key, tensor in convolution.named_parameters(name)
    }


def _download_vgg(tag: str) -> dict[str, Any]:
    import timm

    with downloading(f"the {tag} weights of VGG-19", "style.encoder_weights"):
        return dict(timm.create_model(f"vgg19.{tag}", pretrained=True).state_dict())


def _seeded(encoder: str, style: StyleSpec) -> AdaIN:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return AdaIN(Provenance(encoder=encoder), style.size)


def _convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [module for module in network.modules() if isinstance(module, nn.Conv2d)]


def _fill_convolutions(
    network: nn.Module, state: Mapping[str, Any], names: Sequence[str], source: str
) -> None:
    for convolution, name in zip(_convolutions(network), names, strict=True):
        for part, parameter in convolution.named_parameters():
            tensor = state.get(f"{name}.{part}")
            if not isinstance(tensor, torch.Tensor) or tensor.shape != parameter.shape:
                raise InputError(
                    f"{source} is in no layout that raydg knows: it lacks {name}.{part} of shape "
                    f"{list(parameter.shape)}."
                )
            parameter.data.copy_(tensor)
