"""The functions and classes that scripts and users' methods call."""

import inspect
from collections.abc import Iterator
from typing import Any

import raydg
from docs.reference.markdown import attribute_docs, table
from raydg import analysis, methods
from raydg.shipping.model import Model
from raydg.shipping.one_run import Trained

INTRO = "[Python](python.md) and [Add a method](own-method.md) show these at work.\n"
OWNERS = {
    "raydg": raydg,
    "Trained": Trained,
    "Model": Model,
    "raydg.analysis": analysis,
    "DomainTable": analysis.DomainTable,
    "Param": methods.Param,
    "Range": methods.Range,
    "Declaration": methods.Declaration,
    "Method": methods.Method,
    "Batch": methods.Batch,
    "ViewKind": methods.ViewKind,
    "Optimizers": methods.Optimizers,
}


def page() -> str:
    parts = [INTRO]
    for name, owner in OWNERS.items():
        rows = _exports(owner) if inspect.ismodule(owner) else _members(owner)
        parts += [f"## {name}\n\n{inspect.getdoc(owner)}\n", table(["Name", "Meaning"], rows)]
    return "\n".join(parts)


def _exports(module: Any) -> Iterator[list[str]]:
    return (_described(name, getattr(module, name)) for name in module.__all__)


def _members(owner: type) -> Iterator[list[str]]:
    yield from ([f"`{name}`", text] for name, text in attribute_docs(owner).items())
    if owner in (methods.Param, methods.Range, methods.Declaration):  # Only raydg calls these.
        return
    for name, member in vars(owner).items():
        function = member.fget if isinstance(member, property) else member
        is_public = name == "__init__" or not name.startswith("_")
        if is_public and inspect.isfunction(function) and member.__doc__:
            yield _described(name, member)


def _described(name: str, member: Any) -> list[str]:
    if callable(member):
        parameters = inspect.signature(member).parameters.values()
        bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        name += str(inspect.Signature(bare))
    return [f"`{name}`", member.__doc__]
