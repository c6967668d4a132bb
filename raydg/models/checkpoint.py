"""The tensors in whatever a training script saved. No code that a file names ever runs."""

import pickle
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from raydg.errors import InputError
from raydg.wording import printable

State = dict[str, Tensor]


class WeightsFile(NamedTuple):
    """A weights file, opened."""

    tensors: State
    """Every tensor at any depth, by its keys joined with dots."""
    main: dict[Any, Any]
    """What is under `state_dict` or `model`, or else everything."""
    main_place: str
    """The keys that lead to `main`, joined with dots."""
    about: str | None
    """What raydg recorded, if it wrote the file."""


def read_checkpoint(path: str | Path) -> WeightsFile:
    if not Path(path).is_file():
        raise InputError(f"The weights file {path} does not exist.")
    try:
        if str(path).endswith(".safetensors"):
            saved, about = safetensors.torch.load_file(path), read_about(path)
        else:
            saved, about = _unpickled(path), None
    except Exception as error:
        reason = printable(str(error).strip().partition("\n")[0].partition(". ")[0].rstrip("."))
        raise InputError(
            f"{path} is not a file of plain tensors ({reason or 'it ends early'}). raydg reads "
            "what torch.save and safetensors write; check that this one was copied whole."
        ) from None
    tensors = dict(_tensors(saved))
    if not tensors:
        raise InputError(f"{path} is not a file of plain tensors: it holds none.")
    main: dict[Any, Any] = saved if isinstance(saved, dict) else tensors
    place: list[str] = []
    for wrapper in ("state_dict", "model"):
        if isinstance(main.get(wrapper), dict):
            main, place = main[wrapper], [*place, wrapper]
    return WeightsFile(tensors, main, ".".join(place), about)


def read_about(path: str | Path) -> str | None:
    with safetensors.safe_open(path, "pt") as file:
        return (file.metadata() or {}).get("raydg")


def _tensors(
    value: Any, keys: tuple[str, ...] = (), within: tuple[int, ...] = ()
) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield ".".join(keys), value
    elif isinstance(value, dict | list | tuple) and id(value) not in within:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(item, (*keys, str(key)), (*within, id(value)))


def _unpickled(path: str | Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # torch's warnings are for programmers.
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            # The file holds other objects too. TorchScript, which the call below would run, never
            # gets here, since the call above refuses it with a RuntimeError.
            inert = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=_load_header)
            return torch.load(path, "cpu", inert, weights_only=False, encoding="latin1")


class _Inert(dict[Any, Any]):
    """Stands in for every class and function that a tensor does not need."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *_: Any) -> "_Inert":
        return _Inert()

    append = extend = add = __call__

    def __setstate__(self, state: Any) -> None:
        """For a whole pickled module, keep the tensors that `state_dict` would give."""
        if isinstance(state, dict) and "_modules" in state:
            passing = state.get("_non_persistent_buffers_set", ())
            members = {**state["_parameters"], **state["_buffers"], **state["_modules"]}
            self.update({name: members[name] for name in members if name not in passing})


_FOR_TENSORS = {
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, arguments, __: rebuild(*arguments),
}


class _Unpickler(pickle.Unpickler):
    """An unpickler that imports nothing.

    torch's safe unpickler takes stand-ins only in its newer format, and never for a subclass of
    dict, such as Lightning's hyperparameters.
    """

    persistent_load: Any

    def find_class(self, module: str, name: str) -> Any:
        return _FOR_TENSORS.get(f"{module}.{name}", _Inert)

    def load(self) -> Any:
        # In the older format, torch's `persistent_load` would also check the modules' source code.
        storage = self.persistent_load
        self.persistent_load = lambda key: storage(key) if key[0] == "storage" else _Inert
        return super().load()


def _load_header(file: Any, **options: Any) -> Any:
    return pickle.Unpickler.load(_Unpickler(file, **options))
