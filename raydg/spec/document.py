"""YAML text to plain values, remembering where each key was typed.

Every scalar stays a string until the schema says what it is. So `1e-3` can be a number while
domains named `no` or `038` keep their names, and nothing in a spec is ever evaluated.

A number has a decimal point and no thousands separator. Keys ignore case, and α, β, η, τ and K may
be typed as such. Names of methods, recipes and domains ignore case, spaces, hyphens and
underscores. JSON, anchors, `<<` merges and tabs work. A repeated key, an unknown key or a bad value
is an error that names its line.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import yaml

from raydg.errors import InputError
from raydg.spec.limits import MAX_SPEC_DEPTH, MAX_SPEC_VALUES
from raydg.spec.names import parameter_name

KeyPath = tuple[str | int, ...]
"""The path to a value in a spec, as in `("methods", 0, "name")`."""
_TOO_DEEP = f"the spec is nested over {MAX_SPEC_DEPTH} levels deep."
_INDENT = re.compile(r"^[ \t-]+", re.MULTILINE)
_TAB_WIDTHS = (4, 2, 8)
_NULLS = {"", "~", "null", "Null", "NULL"}


class SpecError(InputError):
    """A fault at one key of a spec."""

    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, key))}: {problem}" if key else problem)
        self.key = key


@contextmanager
def blaming(*key: str | int) -> Iterator[None]:
    """Report any `InputError` of the block at this key, so that its message gains a line number."""
    try:
        yield
    except SpecError:
        raise
    except InputError as error:
        raise SpecError(key, str(error)) from None


@dataclass
class Document:
    """A spec's plain values, and the place where each key was typed."""

    values: dict[str, Any]
    places: dict[KeyPath, str] = field(default_factory=dict)

    def place_of(self, key: KeyPath) -> str | None:
        """Where `key`, or the nearest key around it, was typed."""
        around = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[outer] for outer in around if outer in self.places), None)


def key_name(parent: KeyPath, name: str) -> str:
    """The standard spelling of a key. A domain keeps its own, even inside a `<<` merge."""
    sections = [part for part in parent if isinstance(part, str) and part != "<<"]
    return name if sections[-1:] == ["per_target"] else parameter_name(name)


def copy_value(value: Any, key: KeyPath) -> Any:
    """Copy a value from Python that belongs at `key`, and spell its keys as a file's are."""
    if len(key) > MAX_SPEC_DEPTH:
        raise InputError(f"The spec is nested over {MAX_SPEC_DEPTH} levels deep.")
    if isinstance(value, list | tuple):
        return [copy_value(item, (*key, i)) for i, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    copy = {}
    for typed, item in value.items():
        name = key_name(key, str(typed))
        if name in copy:
            raise SpecError(key, f"{name!r} is given twice.")
        copy[name] = copy_value(item, (*key, name))
    return copy


def parse_document(text: str, source: str) -> Document:
    """Read a spec's text. `source` names the text in messages.

    YAML forbids tabs, and editors differ in a tab's width. Any one width could move a key to
    another level than its author saw. So the usual widths that give valid YAML must all agree.
    """
    readings, faults = [], []
    for spaced in dict.fromkeys(_indented_by_spaces(text, width) for width in _TAB_WIDTHS):
        places: dict[KeyPath, str] = {(): source}
        try:
            readings.append(Document(_Reader(source, places).read(spaced, ()), places))
        except InputError as fault:
            faults.append(fault)
    if not readings:
        raise faults[0]
    if any(other.values != readings[0].values for other in readings):
        line = text.count("\n", 0, text.index("\t")) + 1
        raise InputError(
            f"{source}, line {line}: the meaning of this file depends on the width of a tab. "
            "Indent with spaces."
        )
    if not isinstance(readings[0].values, dict):
        raise InputError(f"{source} is not a spec: it needs the keys `data` and `methods`.")
    return readings[0]


def parse_value(text: str, source: str, key: KeyPath) -> Any:
    """Read the value of one override, which belongs at `key`."""
    return _Reader(source, {}).read(text, key)


def _indented_by_spaces(text: str, tab_width: int) -> str:
    return _INDENT.sub(lambda indent: indent[0].expandtabs(tab_width), text)


@dataclass
class _Reader:
    """Turns one YAML text into plain values, within the limits on size and depth."""

    source: str
    places: dict[KeyPath, str]
    values_read: int = 0

    def read(self, text: str, key: KeyPath) -> Any:
        # PyYAML refuses a tab even after a colon. Text from a web page brings no-break spaces.
        text = text.expandtabs(4).replace("\N{NO-BREAK SPACE}", " ")
        try:
            node = yaml.compose(text, Loader=yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            line = f", line {mark.line + 1}" if mark else ""
            problem = " ".join(filter(None, [error.context, error.problem]))
            raise InputError(f"{self.source}{line}: not valid YAML: {problem}.") from None
        except yaml.reader.ReaderError as error:
            number = text.count("\n", 0, error.position) + 1
            problem = f"the character U+{error.character:04X} is not allowed"
            raise InputError(f"{self.source}, line {number}: {problem}.") from None
        except RecursionError:
            raise InputError(f"{self.source}: {_TOO_DEEP}") from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise InputError(f"{self.source}: not valid YAML: {error}") from None
        return None if node is None else self._value(node, key)

    def _place(self, node: yaml.Node) -> str:
        return f"{self.source}, line {node.start_mark.line + 1}"

    def _value(self, node: yaml.Node, key: KeyPath) -> Any:
        self.values_read += 1
        if len(key) > MAX_SPEC_DEPTH:
            raise InputError(f"{self._place(node)}: {_TOO_DEEP}")
        if self.values_read > MAX_SPEC_VALUES:
            raise InputError(f"{self.source}: the spec expands to over {MAX_SPEC_VALUES:,} values.")
        if not node.tag.endswith((":str", ":seq", ":map", ":int", ":float", ":bool")):
            raise InputError(f"{self._place(node)}: the tag {node.tag!r} is not allowed.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else self._text(node)
        if isinstance(node, yaml.SequenceNode):
            self.places |= {(*key, i): self._place(item) for i, item in enumerate(node.value)}
            return [self._value(item, (*key, i)) for i, item in enumerate(node.value)]
        return self._mapping(node, key)

    def _text(self, node: yaml.Node) -> str:
        """JSON writes a character above U+FFFF as two escapes, which PyYAML leaves apart."""
        try:
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise InputError(f"{self._place(node)}: {node.value!r} is not valid text.") from None

    def _mapping(self, node: yaml.Node, key: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            place = self._place(name_node)
            if not isinstance(name_node, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a plain name.")
            name = key_name(key, self._text(name_node))
            if name in own:
                first = self.places[(*key, name)].rpartition(", ")[2]
                raise InputError(f"{place}: {name!r} is given twice (first on {first}).")
            self.places[(*key, name)] = place
            own[name] = self._value(value_node, (*key, name))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise InputError(f"{self._place(node)}: `<<` takes a mapping or a list of them.")
            own = other | own
        return own
