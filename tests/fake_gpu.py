"""A CUDA device without a card. Its tensors are `FakeTensorMode`'s, and the CPU's stay real.

Mixing devices raises, and CUDA's own autocast rules apply. Autograd cannot reach a card that is
not there, so `backward` does nothing; the meta device covers that part.
"""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

from raydg.data.feed import splits
from raydg.training.runtime.device import device_name

CUDA = torch.device("cuda")


def is_cuda(value):
    if isinstance(value, FakeTensor):
        return True
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class Fakes(FakeTensorMode):
    avoid_device_init = True  # By itself it would believe what `card` makes torch.cuda say.


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.fakes = Fakes(allow_non_fake_inputs=True)
        self.reads, self.pinned, self.dtypes = 0, 0, set()
        self.free, self.total, self.reserved, self.bfloat16 = 20e9, 24e9, 0, True

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "pin_memory":
            self.pinned += 1
            return args[0]
        if function is torch.autograd.grad:
            return [torch.zeros_like(tensor) for tensor in args[1]]
        if args and isinstance(args[0], FakeTensor):
            if name == "__deepcopy__":
                return args[0].clone()
            if name == "backward":
                return None
            if name in ("cpu", "item", "tolist", "__bool__", "__float__", "__int__"):
                self.reads += 1
                made_up = torch.ones(args[0].shape, dtype=args[0].dtype)
                is_table = made_up.dim() == 2 and made_up.is_floating_point()
                return function(made_up.log_softmax(dim=1) if is_table else made_up)
        if name != "_parse_to" and any(map(is_cuda, [*args, *kwargs.values()])):
            with self.fakes:
                result = function(*args, **kwargs)
        else:
            result = function(*args, **kwargs)
        if isinstance(result, FakeTensor):
            self.dtypes.add(result.dtype)
        return result


def moved_to_cpu(module):
    """`Module.cpu` would swap each fake tensor in place, which the mode's references forbid."""
    for inner in module.modules():
        for name, parameter in list(inner.named_parameters(recurse=False)):
            setattr(inner, name, torch.nn.Parameter(parameter.cpu(), parameter.requires_grad))
        for name, buffer in list(inner.named_buffers(recurse=False)):
            setattr(inner, name, buffer.cpu())
    return module


@pytest.fixture
def card(monkeypatch):
    """What `torch.cuda` says of the card, for tests that compute nothing on it."""
    gpu = FakeGpu()
    with gpu.fakes:  # Entering it once lets torch name a device that it has no driver for.
        pass
    answers = {
        "is_available": lambda: True,
        "get_device_name": lambda *_: "Fake GPU",
        "get_device_capability": lambda *_: (8, 9),
        "is_bf16_supported": lambda **_: gpu.bfloat16,
        "mem_get_info": lambda *_: (gpu.free, gpu.total),
        "memory_reserved": lambda *_: gpu.reserved,
        "max_memory_reserved": lambda *_: gpu.reserved,
        "reset_peak_memory_stats": lambda *_: None,
        "empty_cache": lambda: None,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
    monkeypatch.setattr(torch.nn.Module, "cpu", moved_to_cpu)
    yield gpu
    device_name.cache_clear()
    splits._pixels.cache_clear()
