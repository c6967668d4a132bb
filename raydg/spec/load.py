"""Load a checked `Spec` from a file, the name of a ready spec, or a mapping."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from raydg.errors import InputError, suggest
from raydg.spec import schema
from raydg.spec.class_file import class_file
from raydg.spec.definitions import is_outdated
from raydg.spec.document import Document, KeyPath, SpecError, blaming, copy_value, parse_document
from raydg.spec.limits import MAX_SPEC_BYTES
from raydg.spec.methods import BUILT_IN, built_in_name
from raydg.spec.names import name_key
from raydg.spec.overrides import COMMAND_LINE, Overrides, apply_overrides
from raydg.spec.parameters import check_spaces
from raydg.spec.paths import absolute_path, path_keys
from raydg.spec.resolve import resolve
from raydg.spec.schema import Spec
from raydg.spec.text import read_text

SpecSource = str | os.PathLike[str] | Mapping[str, Any]
_SECTIONS: dict[str | int, type[schema.Section]] = {
    "data": schema.DataSpec,
    "train": schema.TrainSpec,
    "style": schema.StyleSpec,
    "search": schema.SearchSpec,
    "resources": schema.ResourceSpec,
}


def ready_specs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "search_spaces", package.parent / "search_spaces"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_spec(
    source: SpecSource,
    overrides: Overrides = (),
    *,
    expand_home: bool = True,
    method: type | None = None,
) -> Spec:
    """The spec with its recipe filled in and its paths absolute.

    `expand_home=False` leaves a leading `~` for another machine to expand. `method` is a class
    that joins the spec's methods, or replaces the one of its name.
    """
    return _load(source, overrides, expand_home, method)[1]


def typed_values(source: SpecSource, overrides: Overrides = ()) -> dict[str, Any]:
    """The keys that were typed, checked and with absolute paths, but with nothing filled in."""
    return _load(source, overrides, True, None)[0]


def _load(
    source: SpecSource, overrides: Overrides, expand_home: bool, method: type | None
) -> tuple[dict[str, Any], Spec]:
    if isinstance(source, Mapping):
        document, folder = Document(copy_value(source, ())), Path.cwd()
    else:
        path = _find(os.fspath(source))
        # A spec that comes through a pipe has no folder of its own.
        piped = not path.is_file() or path.absolute().parent == Path("/dev")
        folder = Path.cwd() if piped else path.absolute().parent
        document = parse_document(read_text(path, MAX_SPEC_BYTES), str(path))
    apply_overrides(document, overrides)
    try:
        _write_out_classes(document.values, method)
        values = _validate(document.values).explicit_values()
        for key, holder in path_keys(values):
            # `name: own.py` is short for `file: own.py`.
            typed_at = key if key in document.places or key[-1] != "file" else (*key[:-1], "name")
            base = Path.cwd() if document.place_of(typed_at) == COMMAND_LINE else folder
            holder[key[-1]] = absolute_path(key, holder[key[-1]], base, expand_home)
        spec = resolve(_validate(values))
        check_spaces(spec)
    except SpecError as error:
        place = document.place_of(error.key)
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    return values, spec


def name_of_class(method: type) -> str:
    """The name that a method's class has in a spec."""
    return built_in_name(method) or method.__name__


def _write_out_classes(values: dict[str, Any], added: type | None) -> None:
    """Replace each class in `methods` by the name and the file that a YAML spec would give."""
    listed = values.get("methods") or []
    entries = list(listed) if isinstance(listed, list) else [listed]
    if not added and not any(isinstance(_method_of(entry), type) for entry in entries):
        return
    if added and not any(_has_name_of(added, _method_of(entry)) for entry in entries):
        entries.append(added)
    for i, entry in enumerate(entries):
        method = _method_of(entry)
        if added and _has_name_of(added, method):
            method = added
        if not isinstance(method, type):
            continue
        with blaming("methods", i):
            if method is not added and is_outdated(method):
                raise InputError(
                    f"{method.__name__} has been defined again since this spec was built, and the "
                    "spec holds the earlier class. Build the spec again. To run the earlier class "
                    "on purpose, keep it in a variable of its own."
                )
            file = None if built_in_name(method) else str(class_file(method))
        settings = entry if isinstance(entry, dict) else {}
        entries[i] = settings | {"name": name_of_class(method), "file": file}
    values["methods"] = entries


def _method_of(entry: Any) -> Any:
    return entry.get("name") if isinstance(entry, dict) else entry


def _has_name_of(method: type, listed: Any) -> bool:
    name = name_of_class(listed) if isinstance(listed, type) else str(listed)
    return name_key(name) == name_key(name_of_class(method))


def load_data(root: str, overrides: Overrides = ()) -> schema.DataSpec:
    """The `data` section alone, for a command that trains nothing."""
    document = Document({"data": {"root": root}})
    apply_overrides(document, overrides)
    if others := sorted(document.values.keys() - {"data"}):
        raise InputError(f"Only keys that start with `data.` apply here, not {others[0]!r}.")
    return _validate(document.values | {"methods": "erm"}).data


def _find(name: str) -> Path:
    """The file that `name` means: a path, or else a ready spec."""
    path, ready = Path(os.path.expanduser(name)), ready_specs()  # noqa: PTH111 (never raises)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (never raises)
        return path
    if name in ready:
        return ready[name]
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise InputError(
            f"{name!r} is a folder, not a spec. A spec is a YAML file whose `data.root` names the "
            "images; `template data.root=FOLDER` is a ready one."
        )
    nearby = glob.glob(str(Path(glob.escape(str(path.parent)), "*.y*ml")))  # noqa: PTH207
    raise InputError(f"No spec file or ready spec {name!r}. {suggest(name, [*nearby, *ready])}")


def _validate(values: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(values)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise SpecError(fault["loc"], _explain(fault)) from None


def _explain(fault: ErrorDetails) -> str:
    """Put one of pydantic's errors into the words of a spec."""
    key, typed = fault["loc"], fault["input"]
    if fault["type"] == "extra_forbidden":
        name = str(key[-1])
        homes = [home for home, section in _SECTIONS.items() if name in section.model_fields]
        if any(name in declared.params for declared in BUILT_IN.values()):
            homes.append("space")
        if homes:
            return f"unknown key here. Did you mean {f'{homes[0]}.{name}'!r}?"
        return f"unknown key. {suggest(name, _section_at(key[:-1]).model_fields)}"
    if fault["type"] == "missing":
        return "this key is required."
    if fault["type"] == "literal_error":
        options = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return f"unknown value {typed!r}. {suggest(str(typed), options)}"
    if fault["type"] == "value_error":
        return f"{fault['ctx']['error']}."
    if fault["type"] in ("model_type", "dict_type"):
        return f"expected `key: value` lines, not {typed!r}."
    return f"{fault['msg']}, not {typed!r}."


def _section_at(key: KeyPath) -> type[schema.Section]:
    if not key:
        return Spec
    if key[-2:-1] == ("per_target",):
        return schema.Settings
    if key[0] == "backbones" and len(key) == 2:
        return schema.BackboneSpec
    return _SECTIONS.get(key[-1], schema.MethodSpec)
