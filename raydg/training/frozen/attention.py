"""Faster attention in bfloat16, on a CPU that has no matrix unit."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

_MOST_TOKENS = 1024  # The products' memory grows with the square of the tokens.


class _AsProducts(TorchFunctionMode):
    """torch's fused kernel gains nothing from AVX-512's bfloat16, while its `matmul` does."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.scaled_dot_product_attention and len(args) == 3 and _is_plain(kwargs):
            query, key, value = args
            if key.shape[-2] > _MOST_TOKENS:
                return function(*args, **kwargs)
            scale = kwargs.get("scale") or query.shape[-1] ** -0.5
            # Centred keys give the same softmax from smaller logits, which lose less to rounding.
            key = key - key.mean(dim=-2, keepdim=True)
            return ((query * scale) @ key.mT).softmax(dim=-1) @ value
        return function(*args, **kwargs)


def _is_plain(options: dict[str, Any]) -> bool:
    """Whether the attention has no mask, dropout or other option that is switched on."""
    others = (value for name, value in options.items() if name != "scale")
    return not any(torch.is_tensor(value) or value for value in others)


def fast_attention(device: torch.device, precision: str) -> AbstractContextManager[object]:
    instructions = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    is_faster = instructions.get("avx512_bf16") and not instructions.get("amx_bf16")
    return _AsProducts() if is_faster and precision == "bfloat16" else nullcontext()
