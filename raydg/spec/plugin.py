"""A user's own method: one Python file that defines one `Method` subclass.

raydg runs the file as code, copies it into the search folder and sends it to every node. A search
resumes after a change to its comments or docstrings, and after any change while none of its runs
has succeeded. Each run loads the file afresh, seeds torch, NumPy and `random`, and afterwards
restores torch's global switches and hooks, the environment and the working folder. A file that is
stored in a search folder runs only if you have run it before or name it with `--method-file`, so a
stranger's folder runs nothing by itself. A spec runs the files that it names.
"""

import ast
import linecache
import sys
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from raydg.cache import add_entry, entry_name, entry_path, is_usable
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.spec.methods import built_in_class, method_in
from raydg.spec.names import parameter_name

_MODULE = "raydg_method_"


def method_class(algorithm: str, file: str | Path | None) -> Any:
    return load_method_class(Path(file)) if file else built_in_class(algorithm)


def load_method_class(path: Path, *, afresh: bool = False) -> Any:
    """Run the file and return its method. With `afresh` the file runs again, so that nothing is
    left of the changes that earlier runs made to its variables."""
    return (_execute if afresh else _execute_once)(_read(path), path)


def is_from_method_file(method: type) -> bool:
    return method.__module__.startswith(_MODULE)


def familiar_code(fingerprint: str, stored_at: str) -> Path:
    """The cache's copy of code that a search folder stores. Only a file that this user has named,
    in a spec or as `--method-file`, gets into the cache."""
    cached = entry_path("methods", fingerprint)
    if not is_usable(cached):
        raise InputError(
            f"This needs the Python code in {stored_at}, which you have not run before. Read it, "
            "and if you trust it, name it with --method-file."
        )
    return cached


def named_code(fingerprint: str, named: Path, stored: bytes | None) -> Path:
    """Check that the file `named` is the code with that fingerprint, and trust it from now on.

    Comments may differ where `stored`, a search folder's copy, shows that nothing else does.
    """
    source = _read(named)
    if stored and fingerprint_of(stored) == fingerprint and same_code(source, stored):
        source = stored
    if fingerprint_of(source) != fingerprint:
        raise InputError(
            f"{named} is not the file that this model was trained with. The search folder keeps "
            f"that as {entry_name('methods', fingerprint)}."
        )
    with suppress(OSError):  # Predicting needs no cache that can be written.
        add_entry("methods", source)
    return named


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the method file {path}: {error.strerror}.") from None


class Place(NamedTuple):
    """A line of a user's method file."""

    file: str
    line: int
    function: str

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()


def place_in_method_file(error: BaseException) -> Place | None:
    """The last line of a user's file that the error passed through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if _module_of(frame).startswith(_MODULE):
            return Place(frame.f_code.co_filename, line, frame.f_code.co_qualname)
    return None


def is_raydgs_own(error: BaseException) -> bool:
    """Whether raydg's code, and not a user's file, was the last to call what raised the error."""
    modules = [_module_of(frame) for frame, _ in traceback.walk_tb(error.__traceback__)]
    last = next((name for name in reversed(modules) if name.startswith(("raydg.", _MODULE))), "")
    return last.startswith("raydg.")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def same_code(one: bytes, other: bytes) -> bool:
    """Whether two files differ only in their comments, docstrings and layout."""
    try:
        return one == other or _syntax(one) == _syntax(other)
    except (SyntaxError, ValueError):
        return False


def _syntax(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        body = getattr(node, "body", None)
        if isinstance(body, list):
            body[:] = [
                line
                for line in body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
    return ast.dump(tree)


def _execute(source: bytes, path: Path) -> Any:
    module = ModuleType(f"{_MODULE}{fingerprint_of(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raised_at = place_in_method_file(error)
        place = f"{path}, line {raised_at.line}" if raised_at else path
        if isinstance(error, SystemExit):
            raise InputError(
                f"{place}: it exits when it is loaded. Put a script's own work under "
                '`if __name__ == "__main__":`.'
            ) from None
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    method = method_in(module)
    for name in method.declares.params:
        if name != parameter_name(name):
            raise InputError(f"{path}: name the parameter {name!r} {parameter_name(name)!r}.")
    return method


_execute_once = cache(_execute)
