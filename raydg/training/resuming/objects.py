"""All that a graph of objects holds, as JSON and tensors, and back into a freshly built graph.

A `state_dict` would miss a queue, a counter or a method's own optimiser, so this follows every
attribute. Nothing is pickled. Restoring fills the objects that are there, so that hooks, compiled
code and optimisers go on pointing at them.

Functions and other libraries' objects stay as `__init__` and `attach` made them, and a file's
global variables are not saved. An iterator, or a function that is swapped in mid-run, draws a
warning, and such a run starts again from step 0.
"""

import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import reduce
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from raydg.data.feed.images import FeatureArray, ImageArray, ImageSet
from raydg.errors import RaydgError
from raydg.spec.plugin import is_from_method_file

Node = Any
"""A number, text, None, or a dictionary whose `kind` says what it stands for."""

_INPUTS = (ImageSet, ImageArray, FeatureArray, np.memmap)
_HOLDERS = (nn.Module, Optimizer, LRScheduler, torch.GradScaler, Distribution, SimpleNamespace)
_OF_AN_OPTIMIZER = {"defaults", "state", "param_groups"}
_OF_A_MODULE = set(vars(nn.Module()))
_HOOKS = {name for name in _OF_A_MODULE if "hook" in name}
_CONTAINERS = {k.__name__: k for k in (dict, OrderedDict, defaultdict, Counter, list, deque, set)}
_FACTORIES = {kind.__name__: kind for kind in (dict, list, set, int, float)}
_DTYPES = {str(one): one for one in vars(torch).values() if isinstance(one, torch.dtype)}
_STREAMS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    torch.Generator: (torch.Generator.get_state, torch.Generator.set_state),
    random.Random: (random.Random.getstate, random.Random.setstate),
    np.random.RandomState: (np.random.RandomState.get_state, np.random.RandomState.set_state),
    np.random.Generator: (
        lambda stream: stream.bit_generator.state,
        lambda stream, state: setattr(stream.bit_generator, "state", state),
    ),
}


class Unsaveable(RaydgError):
    """The graph holds something that cannot be saved, or that the fresh graph has no place for."""


class Snapshot:
    """`tree` describes the graph, and names its `tensors` of bytes by number."""

    def __init__(self, root: object) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._seen: dict[int, tuple[int, object]] = {}  # An object that is held keeps its id.
        self._memories: dict[object, str] = {}
        self.tree = self._node(root, "")

    def _node(self, value: Any, path: str) -> Node:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._seen:
            return {"kind": "same", "number": self._seen[id(value)][0]}
        number = len(self._seen)
        self._seen[id(value)] = number, value
        return self._described(value, str(number), path) | {"number": number}

    def _described(self, value: Any, number: str, path: str) -> Node:
        if isinstance(value, Iterator) or (isinstance(value, Tensor) and value.is_sparse):
            raise Unsaveable(f"{path[1:]} is a {type(value).__name__}, which cannot be saved")
        if isinstance(value, Tensor):
            memory = self._memories.setdefault(_address(value), number)
            self.tensors[memory] = _memory_of(value)
            return {
                "kind": "tensor",
                "memory": memory,
                "layout": _layout(value),
                "on_cpu": value.device.type == "cpu",
                "is_parameter": isinstance(value, nn.Parameter),
                "learns": value.requires_grad and value.is_leaf,
                "grad": self._node(value.grad if value.is_leaf else None, f"{path}.grad"),
            }
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.tensors[number] = torch.tensor(np.frombuffer(value.tobytes(), np.uint8))
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "dtype": value.dtype.str, "shape": value.shape}
        if type(value) in _STREAMS:
            return {"kind": "stream", "state": self._node(_STREAMS[type(value)][0](value), path)}
        if isinstance(value, Enum):
            return {"kind": "enum", "class": _name(type(value)), "name": value.name}
        if isinstance(value, range):
            return {"kind": "range", "ends": [value.start, value.stop, value.step]}
        if isinstance(value, tuple):
            return {"kind": "tuple", "class": _name(type(value)), "items": self._each(value, path)}
        if type(value) in _CONTAINERS.values():
            is_mapping = isinstance(value, dict)
            items = self._entries(value, value, path) if is_mapping else self._each(value, path)
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            most = getattr(value, "maxlen", None)
            return {"kind": type(value).__name__, "items": items, "factory": factory, "most": most}
        if _holds_state(type(value)) and hasattr(value, "__dict__"):
            items, hooks = self._entries(value, vars(value), path), {"hooks": _hooks_of(value)}
            return {"kind": "object", "class": _name(type(value)), "items": items} | hooks
        return {"kind": "fixed", "name": _name(value), "path": path[1:]}

    def _each(self, values: Any, path: str) -> list[Node]:
        return [self._node(value, path) for value in values]

    def _entries(self, owner: object, entries: dict[Any, Any], path: str) -> list[list[Node]]:
        return [
            [self._node(key, path), self._node(value, _below(path, key))]
            for key, value in entries.items()
            if not _is_rebuilt(owner, key, value)
        ]


class Restorer:
    """Turns a snapshot's nodes back into objects. `present` is what a fresh build has there."""

    def __init__(self, tensors: dict[str, Tensor], device: torch.device) -> None:
        self._tensors, self._device = tensors, device
        self._made: dict[int, Any] = {}
        self._memories: dict[str, Tensor] = {}
        self._filled: dict[object, object] = {}
        """What has been filled already, by its id or its address, and cannot hold more."""

    def restore(self, node: Node, present: Any = None) -> Any:
        if not isinstance(node, dict):
            return node
        if node["kind"] != "same":
            self._made[node["number"]] = self._value(node, present)
        return self._made[node["number"]]

    def _value(self, node: Node, present: Any) -> Any:
        kind = node["kind"]
        if kind == "fixed":
            if _name(present) != node["name"]:
                raise Unsaveable(f"{node['path']} became a {node['name']}, which cannot be saved")
            return present
        if kind == "enum":
            return _class(node["class"], Enum)[node["name"]]
        if kind == "range":
            return range(*node["ends"])
        if kind == "tuple":
            named, items = _class(node["class"], tuple), self._each(node["items"], present)
            return torch.Size(items) if named is torch.Size else tuple.__new__(named, items)
        if kind in ("array", "scalar"):
            content = self._tensors[str(node["number"])].numpy().tobytes()
            array = np.frombuffer(content, node["dtype"]).reshape(node["shape"]).copy()
            return array if kind == "array" else array[()]
        if id(present) in self._filled:  # The fresh graph has one object where the saved had two.
            present = None
        self._filled[id(present)] = present
        if kind == "stream":
            if type(present) not in _STREAMS:
                raise Unsaveable("a random generator was made in mid-run")
            _STREAMS[type(present)][1](present, self.restore(node["state"]))
            return present
        if kind == "tensor":
            return self._tensor(node, present)
        return self._object(node, present) if kind == "object" else self._container(node, present)

    def _tensor(self, node: Node, present: Any) -> Tensor:
        """Tensors that shared memory share it again, and those that did not stop doing so."""
        device = torch.device("cpu") if node["on_cpu"] else self._device
        fits = isinstance(present, Tensor) and _layout(present) == node["layout"]
        memory = self._memories.get(node["memory"])
        if memory is None:
            stored = self._tensors[node["memory"]].to(device)
            memory = _memory_of(present) if fits else None
            if (
                memory is None
                or _address(memory) in self._filled
                or (memory.shape, memory.device) != (stored.shape, stored.device)
            ):
                memory = stored.clone()
            elif not memory.equal(stored):
                memory.copy_(stored)
            self._memories[node["memory"]] = self._filled[_address(memory)] = memory
        tensor = present
        if not fits or _address(present) != _address(memory):
            dtype, *place = node["layout"]
            tensor = torch.empty(0, dtype=_DTYPES[dtype], device=device)
            tensor.set_(memory.untyped_storage(), *place)
            tensor = nn.Parameter(tensor, False) if node["is_parameter"] else tensor
        if tensor.is_leaf:
            tensor.requires_grad_(node["learns"]).grad = self.restore(node["grad"])
        return tensor

    def _container(self, node: Node, present: Any) -> Any:
        kind = _CONTAINERS[node["kind"]]
        if type(present) is not kind or getattr(present, "maxlen", None) != node["most"]:
            present = deque(maxlen=node["most"]) if kind is deque else kind()
            if kind is defaultdict:
                present.default_factory = _FACTORIES.get(node["factory"])
        self._made[node["number"]] = present
        if isinstance(present, dict):
            self._fill(present, present, node["items"])
        else:
            items = self._each(node["items"], present)
            present.clear()
            (present.update if kind is set else present.extend)(items)
        return present

    def _object(self, node: Node, present: Any) -> Any:
        is_new = _name(type(present)) != node["class"] or not _holds_state(type(present))
        if is_new:
            kind = _class(node["class"])
            present = kind.__new__(kind)
            if isinstance(present, nn.Module):
                nn.Module.__init__(present)
        if _hooks_of(present) != node["hooks"]:
            raise Unsaveable(f"a {type(present).__name__} gained or lost a hook in mid-run")
        self._made[node["number"]] = present
        self._fill(present, vars(present), node["items"])
        if is_new and isinstance(present, Optimizer):
            present.__setstate__(dict(vars(present)))  # This gives it its hooks.
        return present

    def _each(self, nodes: list[Node], present: Any) -> list[Any]:
        there = list(present) if isinstance(present, list | tuple | deque) else []
        return [
            self.restore(node, there[i] if i < len(there) else None) for i, node in enumerate(nodes)
        ]

    def _fill(self, owner: object, entries: dict[Any, Any], nodes: list[list[Node]]) -> None:
        filled = {key: value for key, value in entries.items() if _is_rebuilt(owner, key, value)}
        for key_node, node in nodes:
            key = self.restore(key_node)
            filled[key] = self.restore(node, entries.get(key))
        entries.clear()
        entries.update(filled)


def _memory_of(tensor: Tensor) -> Tensor:
    """All the bytes of which the tensor is a view."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _address(tensor: Tensor) -> object:
    return tensor.device, tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()


def _layout(tensor: Tensor) -> list[Any]:
    """A fused optimiser pairs a parameter with its moments by address, so even strides matter."""
    return [str(tensor.dtype), tensor.storage_offset(), [*tensor.shape], [*tensor.stride()]]


def _hooks_of(value: object) -> int:
    hooks = (getattr(value, name, None) for name in _HOOKS) if isinstance(value, nn.Module) else ()
    return sum(len(one) for one in hooks if isinstance(one, dict))


def _is_rebuilt(owner: object, key: object, value: object) -> bool:
    """Images and hooks are no state: building the run gives them, or a step reads them again."""
    if isinstance(owner, Optimizer):
        return key not in _OF_AN_OPTIMIZER
    return isinstance(value, _INPUTS) or (isinstance(owner, nn.Module) and key in _HOOKS)


def _holds_state(kind: type) -> bool:
    """Other libraries' objects, such as a logger, lead to all of the process, and stay as built."""
    is_ours = kind.__module__.startswith("raydg.") or is_from_method_file(kind)
    is_holder = is_ours or is_dataclass(kind) or issubclass(kind, _HOLDERS)
    return is_holder and not issubclass(kind, (BaseModel, *_INPUTS))


def _below(path: str, key: object) -> str:
    return f"{path}.{key}" if isinstance(key, str) and key not in _OF_A_MODULE else path


def _name(value: Any) -> str:
    """The name of a class or a function, or else of the value's class."""
    named = value if hasattr(value, "__qualname__") else type(value)
    line = f" of line {named.__code__.co_firstlineno}" if isinstance(named, FunctionType) else ""
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}{line}"


def _class(name: str, base: type | None = None) -> Any:
    """Nothing is imported, and no code of the class is run, so a stranger's state runs nothing."""
    module, _, path = name.partition(":")
    found: Any = reduce(
        lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module)
    )
    if isinstance(found, type) and (issubclass(found, base) if base else _holds_state(found)):
        return found
    raise Unsaveable(f"{name} was made in mid-run, and cannot be made again")
