"""Where a notebook's classes and functions were defined, and whether they have changed since."""

import ast
import inspect
import linecache
import re
from contextlib import suppress
from types import FrameType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from raydg.errors import InputError
from raydg.spec.plugin import is_from_method_file
from raydg.wording import counted


class Origin(NamedTuple):
    """Where a class or a function was defined."""

    filename: str
    line: int | None
    source: str
    """The text of the cell or file at that time, since a file may be edited while it runs."""
    namespace: dict[str, Any]


# Python records where a function was defined, but not a class, so `Method` records its subclasses.
origins: WeakKeyDictionary[type, Origin] = WeakKeyDictionary()


def remember_origin(method: type, frame: FrameType) -> None:
    """Record the `class` statement that `frame`, or one of its callers, is executing."""
    if is_from_method_file(method):
        return  # Each run loads its file afresh, and a record would keep every copy in memory.
    while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__"):
        frame = frame.f_back
    filename = frame.f_code.co_filename
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename))
    origins[method] = Origin(filename, frame.f_lineno, source, frame.f_globals)


def is_outdated(method: type) -> bool:
    """Whether the class has been defined again, and no variable keeps this earlier definition."""
    namespace = origins[method].namespace if method in origins else {}
    # IPython keeps the values of cells under names such as `_` and `_7`.
    is_kept = any(value is method and name[0] != "_" for name, value in namespace.items())
    latest = namespace.get(method.__qualname__)
    return isinstance(latest, type) and latest is not method and not is_kept


def origin_of(value: Any, beside: Origin) -> Origin:
    """A class that is no `Method` is found by its functions, or else `beside` the method."""
    if value in origins:
        return origins[value]
    functions = _functions_of(value)
    if not functions:
        return beside._replace(line=None)
    code = functions[0].__code__
    is_beside = code.co_filename == beside.filename
    source = beside.source if is_beside else "".join(linecache.getlines(code.co_filename))
    return Origin(code.co_filename, code.co_firstlineno, source, functions[0].__globals__)


def definition_in(origin: Origin, name: str) -> ast.AST:
    """The `class` or `def` statement of that name at the origin's line."""
    found = [
        node
        for node in ast.walk(ast.parse(origin.source))
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name
        if origin.line is None or origin.line in _lines_of(node)
    ]
    if len(found) == 1:
        return found[0]
    if origin.line is None:
        raise InputError(
            f"Python does not record where {name} is defined, since it has no functions. Define "
            "it once, in the same cell or file as the method."
        )
    raise InputError(
        f"Python has no source code of {name}. That is so at the plain `python` prompt, under "
        "`exec`, and in a cell that starts with a magic such as %%time. Define it in an ordinary "
        "cell or a script, or name a .py file that holds the method."
    )


def _lines_of(node: ast.ClassDef | ast.FunctionDef) -> range:
    first = min(part.lineno for part in [node, *node.decorator_list])
    return range(first, (node.end_lineno or first) + 1)


def closure_of(value: Any) -> dict[str, Any]:
    """The variables that a definition takes from the functions around it."""
    variables = {}
    for function in _functions_of(value):
        cells = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            with suppress(ValueError):  # The variable has not been assigned.
                variables[name] = cell.cell_contents
    return variables


def _functions_of(value: Any) -> list[FunctionType]:
    """The function itself, or those that are written in the body of a class."""
    if not isinstance(value, type):
        return [inspect.unwrap(value)]
    members = (inspect.unwrap(getattr(one, "fget", one)) for one in vars(value).values())
    return [
        member
        for member in members
        if isinstance(member, FunctionType)
        and member.__code__.co_qualname.startswith(f"{value.__qualname__}.")
    ]


def require_same(original: Any, copy: Any) -> None:
    """Refuse a class or function that was changed after its definition, since its source lacks the
    change. A default or a class attribute that took a variable's earlier value is refused too."""
    here, there = _attributes(original), _attributes(copy)
    for name in here | there:
        if here.get(name) != there.get(name):
            raise InputError(
                f"{name} is not what its definition gives now: it is {here.get(name, 'missing')}, "
                f"and would be {there.get(name, 'missing')}. raydg trains from the source code, so "
                "make the change there and run the definition again. To vary a value, declare it "
                "as a `Param`."
            )


def _attributes(value: Any) -> dict[str, str]:
    if not isinstance(value, type):
        return {value.__name__: _described(value)}
    return {
        f"{value.__name__}.{name}": _described(member)
        for name, member in vars(value).items()
        if not name.startswith("__") or isinstance(member, FunctionType)
    }


def _described(value: Any) -> str:
    """A value's `repr`, without the addresses and module names in which any two copies differ."""
    wrappers: list[Any] = []
    function = inspect.unwrap(value, stop=wrappers.append)
    if isinstance(function, FunctionType):
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        decorators = counted(len(wrappers), "decorator")
        text = f"<function {function.__qualname__} with {decorators} and the defaults {defaults}>"
    else:
        text = repr(value)
    text = re.sub(r" at 0x[0-9a-f]+|[\w.]+\.<locals>\.", "", text)
    return re.sub(r"(?<=<)(class '|enum ')?(\w+\.)+", r"\1", text)
