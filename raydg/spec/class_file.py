"""A method that is given as a class, written out as a method file.

Workers, search folders and saved models all know a user's method as one Python file, by a hash of
its content. So a class from a notebook or a script becomes such a file, together with the imports,
constants, functions and classes that it uses. Unlike a pickle, that file can be read before it is
trusted, and is the same after a restart of the kernel, so that a search resumes.
"""

import __future__

import ast
import dis
import inspect
import linecache
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from raydg.cache import add_entry, entry_path
from raydg.errors import InputError
from raydg.spec.methods import METHOD_VARIABLE, Declaration
from raydg.spec.plugin import is_from_method_file, load_method_class

Definition = ast.ClassDef | ast.FunctionDef


@dataclass(frozen=True)
class _Origin:
    """Where a subclass of `Method` was defined. Python keeps this for functions only."""

    filename: str
    line: int
    source: str
    """The cell or file as it was then, since a file may be edited while its program runs."""
    namespace: dict[str, Any]


_origins: WeakKeyDictionary[type, _Origin] = WeakKeyDictionary()


def remember_origin(method: type, frame: FrameType) -> None:
    """Record the `class` statement that `frame`, or one of its callers, is executing."""
    if is_from_method_file(method):
        return  # Each run loads its file afresh, and a record would keep every copy in memory.
    while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__"):
        frame = frame.f_back
    filename = frame.f_code.co_filename
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename))
    _origins[method] = _Origin(filename, frame.f_lineno, source, frame.f_globals)


def is_outdated(method: type) -> bool:
    """Whether the class has been defined again, and no variable keeps this earlier definition."""
    namespace = _origins[method].namespace if method in _origins else {}
    # IPython keeps the values of cells under names such as `_` and `_7`.
    is_kept = any(value is method and name[0] != "_" for name, value in namespace.items())
    latest = namespace.get(method.__qualname__)
    return isinstance(latest, type) and latest is not method and not is_kept


def class_file(method: type) -> Path:
    """Write the class's file to the cache, check that it defines the same class, and return it."""
    if is_from_method_file(method):
        return Path(inspect.getfile(method))
    name = method.__name__
    if method not in _origins:
        raise InputError(f"The class {name} is not a subclass of raydg.methods.Method.")
    if not isinstance(getattr(method, "declares", None), Declaration):
        raise InputError(f"The class {name} needs the line `declares = Declaration(...)`.")
    writer = _Writer(method)
    path = entry_path("methods", add_entry("methods", writer.text().encode()))
    try:
        copies = sys.modules[load_method_class(path, afresh=True).__module__]
    except InputError as error:
        raise InputError(f"{name} does not work outside this session. {error}") from None
    for original in writer.copied:
        _require_same(original, getattr(copies, original.__name__))
    return path


class _Writer:
    """Collects the statements that define a method, each after those that it depends on."""

    def __init__(self, method: type) -> None:
        self.method, self.origin = method, _origins[method]
        self.copied: list[Any] = []
        """The classes and functions whose source is in the file. The others are imported."""
        self._own_modules = {"__main__"} | {
            base.__module__
            for base in method.__mro__
            if base in _origins and not base.__module__.startswith("raydg.")
        }
        self._values: dict[str, Any] = {}
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._define(method.__name__, method, method.__name__)

    def text(self) -> str:
        header = [f'"""The method {self.method.__name__}, as raydg wrote it from its class."""']
        if self.origin.namespace.get("annotations") is __future__.annotations:
            header.append("from __future__ import annotations")
        footer = f"{METHOD_VARIABLE} = {self.method.__name__}\n"
        return "\n\n".join([*header, "\n".join(sorted(self._imports)), *self._statements, footer])

    def _define(self, name: str, value: Any, user: str) -> None:
        """Make `name` mean `value` in the file. `user` is the class or function that reads it."""
        if name in self._values:
            if self._values[name] is not value:
                raise InputError(
                    f"{self.method.__name__} depends on two different things called {name}. If "
                    f"you have defined {name} again, run the definitions that use it again too. "
                    "Otherwise give each a name of its own."
                )
            return
        self._values[name] = value
        if isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self._imports.add(f"import {value.__name__}{alias}")
        elif self._is_own(value) and name == value.__name__:
            self._copy(value)
        elif self._is_own(value):
            self._define(value.__name__, value, user)
            self._statements.append(f"{name} = {value.__name__}")
        elif literal := _literal(value):
            self._statements.append(f"{name} = {literal}")
        elif module := _exporting_module(value):
            alias = "" if name == value.__name__ else f" as {name}"
            self._imports.add(f"from {module} import {value.__name__}{alias}")
        else:
            raise InputError(
                f"{user} uses the variable `{name}`, whose value (a {type(value).__name__}) raydg "
                "cannot write into the method's file. It can write imports, numbers, strings, "
                "lists and dictionaries of those, and whatever `def` or `class` defines. Create "
                "the value inside the method, for instance in `__init__`."
            )

    def _is_own(self, value: Any) -> bool:
        is_definition = isinstance(inspect.unwrap(value), type | FunctionType)
        is_named = is_definition and value.__name__.isidentifier()  # A lambda has no name.
        return is_named and value.__module__ in self._own_modules

    def _copy(self, value: Any) -> None:
        definition, variables = self._definition_of(value), self._variables_of(value)
        for base in filter(self._is_own, getattr(value, "__bases__", ())):
            self._define(base.__name__, base, value.__name__)
        flags = getattr(variables.get("annotations"), "compiler_flag", 0)
        code = compile(ast.Module([definition], []), "<method>", "exec", flags)
        for name in _names_read(code):
            if name in variables and not name.startswith("__"):
                self._define(name, variables[name], value.__name__)
        self._imports.update(f"import {one}" for one in _submodules(definition, variables))
        self._statements.append(ast.unparse(definition))
        self.copied.append(value)

    def _variables_of(self, value: Any) -> dict[str, Any]:
        """The globals that a definition sees, and the variables of the functions around it."""
        functions = _functions_of(value)
        namespace = functions[0].__globals__ if functions else self.origin.namespace
        variables = dict(_origins[value].namespace if value in _origins else namespace)
        for function in functions:
            cells = function.__closure__ or ()
            for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
                with suppress(ValueError):  # The variable has not been assigned.
                    variables[name] = cell.cell_contents
        return variables

    def _definition_of(self, value: Any) -> Definition:
        source, line = self._place_of(value)
        found = [
            node
            for node in ast.walk(ast.parse(source))
            if isinstance(node, Definition) and node.name == value.__name__
            if line is None or line in _lines_of(node)
        ]
        if len(found) == 1:
            return found[0]
        if line is None:
            raise InputError(
                f"Python does not record where {value.__name__} is defined, since it has no "
                f"functions. Define it once, in the same cell or file as {self.method.__name__}."
            )
        raise InputError(
            f"Python has no source code of {value.__name__}. That is so at the plain `python` "
            "prompt, under `exec`, and in a cell that starts with a magic such as %%time. Define "
            "it in an ordinary cell or a script, or name a .py file that holds the method."
        )

    def _place_of(self, value: Any) -> tuple[str, int | None]:
        """The text of the cell or file that holds a definition, and a line of that definition."""
        if value in _origins:
            return _origins[value].source, _origins[value].line
        functions = _functions_of(value)
        if not functions:
            return self.origin.source, None
        code = functions[0].__code__
        if code.co_filename == self.origin.filename:
            return self.origin.source, code.co_firstlineno
        return "".join(linecache.getlines(code.co_filename)), code.co_firstlineno


def _lines_of(node: Definition) -> range:
    first = min(part.lineno for part in [node, *node.decorator_list])
    return range(first, (node.end_lineno or first) + 1)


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


def _names_read(code: CodeType) -> Iterator[str]:
    """The names that the code, and all that is nested in it, looks up outside itself."""
    assigned = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            assigned.add(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            if instruction.argval not in assigned:
                yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _names_read(instruction.argval)


def _submodules(definition: Definition, variables: Mapping[str, Any]) -> Iterator[str]:
    """Code that says `scipy.stats.norm` needs `import scipy.stats`, and not only `import scipy`."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name | ast.Attribute):
            dotted = ast.unparse(node)
            package = dotted.partition(".")[0]
            if dotted in sys.modules and variables.get(package) is sys.modules.get(package):
                yield dotted


def _literal(value: Any) -> str | None:
    """Python source for a plain value, or None for any other."""
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if type(value) not in (list, tuple, set, dict):
        return None
    items = [_literal(item) for item in (value.items() if type(value) is dict else value)]
    if None in items:
        return None
    # The order of a set differs between sessions, and the file's hash must not.
    listed = ", ".join(sorted(map(str, items)) if type(value) is set else map(str, items))
    return f"[{listed}]" if type(value) is list else f"{type(value).__name__}([{listed}])"


def _exporting_module(value: Any) -> str | None:
    """The most public module to import the value from, since inner ones move between releases."""
    name, home = getattr(value, "__name__", None), getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(home, str)):
        return None
    for module in ["raydg.methods", *accumulate(home.split("."), "{}.{}".format)]:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return module
    return None


def _require_same(original: Any, copy: Any) -> None:
    """The source is not the whole truth if the class, or a variable in its body, changed later."""
    here, there = _attributes(original), _attributes(copy)
    for name in here | there:
        if here.get(name) != there.get(name):
            raise InputError(
                f"{original.__name__}.{name} is not what its definition gives now: it is "
                f"{here.get(name, 'missing')}, and would be {there.get(name, 'missing')}. raydg "
                "trains from the source code, so write the value there and run the definition "
                "again. To vary a value, declare it as a `Param`."
            )


def _attributes(value: Any) -> dict[str, str]:
    if not isinstance(value, type):
        return {"__defaults__": _described(value)}
    return {
        name: _described(member)
        for name, member in vars(value).items()
        if not name.startswith("__") or isinstance(member, FunctionType)
    }


def _described(value: Any) -> str:
    """A value's `repr`, without the addresses and module names in which any two copies differ."""
    function = inspect.unwrap(value)
    if isinstance(function, FunctionType):
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        text = f"<function {function.__qualname__} with the defaults {defaults}>"
    else:
        text = repr(value)
    text = re.sub(r" at 0x[0-9a-f]+|[\w.]+\.<locals>\.", "", text)
    return re.sub(r"(?<=<)(class '|enum ')?(\w+\.)+", r"\1", text)
