"""A method that is given as a class, written out as a method file.

Workers, search folders and saved models all know a user's method as one Python file, by a hash of
its content. So a class from a notebook or a script becomes such a file, together with the imports,
constants, functions and classes that it uses. Unlike a pickle, that file can be read before it is
trusted, and is the same after a restart of the kernel, so that a search resumes.

Runs train that copy, so they change no variable of the notebook. A variable that holds another
object than a plain value, such as a tensor, is refused: create it in `__init__`. Python keeps no
source at its plain prompt or under a cell magic such as `%%time`, so a class from there is refused
too.
"""

import __future__

import ast
import dis
import inspect
import math
import sys
from collections.abc import Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from raydg.cache import add_entry, entry_path
from raydg.errors import InputError
from raydg.spec.definitions import closure_of, definition_in, origin_of, origins, require_same
from raydg.spec.methods import METHOD_VARIABLE, Declaration
from raydg.spec.plugin import is_from_method_file, load_method_class


def class_file(method: type) -> Path:
    """Write the class's file to the cache, check that it defines the same class, and return it."""
    if is_from_method_file(method):
        return Path(inspect.getfile(method))
    name = method.__name__
    if method not in origins:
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
        require_same(original, getattr(copies, original.__name__))
    return path


class _Writer:
    """Collects the statements that define a method, each after those that it depends on."""

    def __init__(self, method: type) -> None:
        self.method, self.origin = method, origins[method]
        self.copied: list[Any] = []
        """The classes and functions whose source is in the file. The others are imported."""
        self._own_modules = {"__main__"} | {
            base.__module__
            for base in method.__mro__
            if base in origins and not base.__module__.startswith("raydg.")
        }
        self._header = f'"""The method {method.__name__}, as raydg wrote it from its class."""\n\n'
        if self.origin.namespace.get("annotations") is __future__.annotations:
            self._header += "from __future__ import annotations\n\n"
        self._values: dict[str, Any] = {}
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._define(method.__name__, method, method.__name__)

    def text(self) -> str:
        imports = "\n".join(sorted(self._imports))
        footer = f"{METHOD_VARIABLE} = {self.method.__name__}\n"
        return self._header + "\n\n".join([imports, *self._statements, footer])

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
        alias = "" if name == getattr(value, "__name__", None) else f" as {name}"
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}{alias}")
        elif self._is_own(value) and not alias:
            self._copy(value)
        elif self._is_own(value):
            self._define(value.__name__, value, user)
            self._statements.append(f"{name} = {value.__name__}")
        elif literal := _literal(value):
            self._statements.append(f"{name} = {literal}")
        elif module := _exporting_module(value):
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
        """Write the source of a class or function, after that of all that it reads."""
        origin = origin_of(value, self.origin)
        definition = definition_in(origin, value.__name__)
        variables = origin.namespace | closure_of(value)
        for base in filter(self._is_own, getattr(value, "__bases__", ())):
            self._define(base.__name__, base, value.__name__)
        source = ast.unparse(definition)
        for name in _names_read(compile(self._header + source, "<method>", "exec")):
            if name in variables and not name.startswith("__"):
                self._define(name, variables[name], value.__name__)
        self._imports.update(f"import {one}" for one in _submodules(definition, variables))
        self._statements.append(source)
        self.copied.append(value)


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


def _submodules(definition: ast.AST, variables: Mapping[str, Any]) -> Iterator[str]:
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
