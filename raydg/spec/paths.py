"""The keys of a spec that name files, and where those files are.

Paths expand `~`, `$NAME` and `${NAME}`. A relative path starts at the spec's folder, or at the
current folder if it is given on the command line. Weights are a file if they have a checkpoint's
extension or start as a path does, and otherwise a tag.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from raydg.spec.document import KeyPath, SpecError

WEIGHT_SUFFIXES = (".pth", ".pt", ".bin", ".tar", ".safetensors", ".ckpt", ".pkl")
_PATH_STARTS = ("/", "./", "../", "~", "$")


def is_weight_file(weights: str) -> bool:
    """Whether `train.weights` looks like a path, and not like a tag such as `tv_in1k`."""
    # More may follow the suffix, as in Dassl's model.pth.tar-50, or in FILE#NAME.
    suffixes = re.findall(r"\.[a-z]+", weights)
    return any(one in WEIGHT_SUFFIXES for one in suffixes) or weights.startswith(_PATH_STARTS)


def transformers_source(backbone: str) -> str | None:
    """A backbone's OWNER/NAME on the Hub or its `save_pretrained` folder, if it has either."""
    return backbone.removeprefix("hf://") if backbone.startswith(("hf://", *_PATH_STARTS)) else None


def path_keys(values: Any, key: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each key that holds a path, with the mapping that it is in."""
    for name, value in enumerate(values) if isinstance(values, list) else values.items():
        if isinstance(value, dict | list) and (name != "space" or key[-1:] == ("per_target",)):
            yield from path_keys(value, (*key, name))
        elif isinstance(value, str) and (
            name in ("root", "file", "decoder")
            or (name in ("weights", "encoder_weights") and is_weight_file(value))
            or (name == "backbone" and value.startswith(_PATH_STARTS))
        ):
            yield (*key, name), values


def absolute_path(key: KeyPath, typed: str, base: Path, expand_home: bool) -> str:
    path = os.path.expandvars(typed)
    unset = re.search(r"\$\{?([A-Za-z_]\w*)", path)
    if unset and not os.path.exists(base / path):  # noqa: PTH110 (never raises)
        raise SpecError(key, f"the environment variable {unset[1]} is not set.")
    if "://" in path or (path.startswith("~") and not expand_home):
        return path
    absolute = Path()
    for part in (base / os.path.expanduser(path)).parts:  # noqa: PTH111 (never raises)
        # Out of a linked folder, `..` leads to the parent of the folder that is linked to.
        absolute = Path(os.path.realpath(absolute)).parent if part == ".." else absolute / part
    return str(absolute)


def file_and_network(weights: str) -> tuple[str, str | None]:
    """Split `FILE#NAME`, which names one of the networks in a file, unless `#` is in the path."""
    file, mark, network = weights.rpartition("#")
    whole_exists = os.path.exists(weights)  # noqa: PTH110 (never raises)
    named = mark and not whole_exists and os.path.isfile(os.path.expanduser(file))  # noqa: PTH111, PTH113
    return (file, network) if named else (weights, None)
