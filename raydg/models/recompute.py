"""Trading time for memory: activations are computed again in the backward pass, not kept.

Gradients and BatchNorm statistics stay the same, within rounding. timm's `set_grad_checkpointing`
does not keep that promise: it counts each batch twice in BatchNorm's statistics, skips the hooks
that MixStyle and MIRO put on a ResNet's stages, and gives wrong gradients to a method that swaps
weights, as MLDG does. torchvision's models and transformers' ResNet have no such switch.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from raydg.models.network import Network

_MOST_IMAGES_AT_ONCE = 32
_FEWEST_PIECES = 4


def recompute_activations(network: Network, image_size: int) -> None:
    """Make the network recompute. It must be on the CPU, and in the mode in which it trains.

    Recomputing a few images at a time saves the most memory. Where splitting the batch would
    change the result, one block of layers is recomputed at a time.
    """
    backbone = network.backbone
    if _mixes_images(backbone) or _draws_random_numbers(backbone, image_size):
        uncompiled = torch.compiler.disable(_recomputed_block)  # Dynamo cannot trace it.
        for block in _blocks(backbone, levels=2):
            block.forward = partial(uncompiled, block, block.forward)
    else:
        network.features = partial(_in_pieces, backbone, network.features)  # type: ignore[method-assign]


def _in_pieces(backbone: nn.Module, features: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    if not torch.is_grad_enabled() or _mixes_images(backbone):
        return features(images)
    pieces = images.split(min(_MOST_IMAGES_AT_ONCE, math.ceil(len(images) / _FEWEST_PIECES)))
    return torch.cat([_recomputed(backbone, features, piece) for piece in pieces])


def _recomputed_block(
    block: nn.Module, forward: Callable[..., Any], *inputs: Any, **options: Any
) -> Any:
    if not torch.is_grad_enabled() or any(map(_has_hooks, block.children())):
        return forward(*inputs, **options)

    def on_copies(*inputs: Any) -> Any:  # HRNet overwrites the list that it is given.
        return forward(*(list(x) if isinstance(x, list) else x for x in inputs), **options)

    return _recomputed(block, on_copies, *inputs)


def _recomputed(module: nn.Module, forward: Callable[..., Any], *inputs: Any) -> Any:
    contexts = (nullcontext(), _AsInForwardPass(module))
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=lambda: contexts)


class _AsInForwardPass:
    """In this context a module has the weights and mode of its forward pass, which a method may
    have swapped since. The module updates copies of its statistics, so that a batch counts once.

    This is a class and not a generator, since a method that takes two gradients enters it twice.
    """

    def __init__(self, module: nn.Module) -> None:
        self._then = {
            m: (m.training, dict(m._parameters), m._buffers.copy()) for m in module.modules()
        }

    def __enter__(self) -> None:
        self._now = {m: (m.training, m._parameters, m._buffers) for m in self._then}
        for module, (training, parameters, buffers) in self._then.items():
            copies = {name: None if b is None else b.clone() for name, b in buffers.items()}
            vars(module).update(training=training, _parameters=parameters, _buffers=copies)

    def __exit__(self, *_: object) -> None:
        for module, (training, parameters, buffers) in self._now.items():
            vars(module).update(training=training, _parameters=parameters, _buffers=buffers)


def _blocks(module: nn.Module, levels: int) -> Iterator[nn.Module]:
    """The members of sequences that have layers of their own, such as residual blocks."""
    in_sequence = isinstance(module, nn.Sequential | nn.ModuleList)
    for child in module.children() if levels else ():
        composite = bool(list(child.children())) and not isinstance(child, nn.ModuleList)
        is_block = in_sequence and composite
        if is_block:
            yield child
        yield from _blocks(child, levels - is_block)


def _mixes_images(backbone: nn.Module) -> bool:
    norms = (m for m in backbone.modules() if isinstance(m, nn.modules.batchnorm._NormBase))
    return _has_hooks(backbone) or any(m.training or not m.track_running_stats for m in norms)


def _has_hooks(module: nn.Module) -> bool:
    """A method's hook, as MixStyle's, may read the whole batch and must run once."""
    return any(inner._forward_hooks or inner._forward_pre_hooks for inner in module.modules())


@torch.no_grad()
def _draws_random_numbers(backbone: nn.Module, image_size: int) -> bool:
    with torch.random.fork_rng(devices=[]):
        before = torch.get_rng_state()
        backbone(torch.zeros(1, 3, image_size, image_size))
        return not torch.equal(torch.get_rng_state(), before)
