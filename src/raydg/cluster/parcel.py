"""What a job takes to the head: the resolved spec and the local files that it names."""

import logging
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from raydg.cache import fingerprint_of
from raydg.errors import InputError
from raydg.spec.load import is_weight_file
from raydg.spec.resolve import spec_values
from raydg.spec.schema import Spec

log = logging.getLogger(__name__)

MAX_PARCEL_BYTES = 99 * 2**20  # Ray's job server takes 100 MiB.
ON_HEAD = "~/.raydg/submitted"


def pack(spec: Spec, folder: Path) -> str:
    """Fill `folder` with what belongs in ON_HEAD, and return the spec's path there.

    A file's place depends on its content alone, so the same command submits the same spec again.
    """
    values, room, shipped = spec_values(spec), MAX_PARCEL_BYTES, {}
    for holder, key in _file_keys(values):
        path = Path(holder[key]).expanduser()
        if path not in shipped and path.is_file():
            if path.stat().st_size <= room:
                room -= path.stat().st_size
                shipped[path] = _add(folder, path.name, path.read_bytes())
            else:
                log.warning(
                    "%s is too large to go with a job. The head will read its own %s.",
                    path,
                    holder[key],
                )
        holder[key] = shipped.get(path, holder[key])
    return _add(folder, "spec.yaml", yaml.safe_dump(values, sort_keys=False).encode())


def _file_keys(values: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each key that names a file, with its mapping. Code comes first: it must find room."""
    methods = values["methods"]
    yield from ((method, "file") for method in methods if method.get("file"))
    per_target = [one for method in methods for one in method.get("per_target", {}).values()]
    for settings in [values, *methods, *per_target]:
        train, style = settings.get("train", {}), settings.get("style", {})
        if style.get("decoder"):
            yield style, "decoder"
        for section, key in [(train, "weights"), (style, "encoder_weights")]:
            if is_weight_file(section.get(key) or ""):
                yield section, key


def _add(folder: Path, name: str, content: bytes) -> str:
    place = f"{fingerprint_of(content)}/{name}"
    (folder / place).parent.mkdir(parents=True, exist_ok=True)
    (folder / place).write_bytes(content)
    return f"{ON_HEAD}/{place}"


def entrypoint(spec_on_head: str, out: str, retry_failed: bool) -> str:
    """The job's shell command. It starts in a temporary copy of the parcel, and leaves it."""
    search = ["raydg", "search", spec_on_head, f"--out={out}", "--address=auto"]
    search += ["--retry-failed"] * retry_failed
    return f"mkdir -p {ON_HEAD} && cp -R ./* {ON_HEAD} && cd && exec {shlex.join(search)}"


def out_on_head(out: str) -> str:
    """`--out` as the head will read it: a relative folder is relative to its home."""
    if not out.strip() or ("://" in out and not out.startswith(("s3://", "gs://", "file:///"))):
        raise InputError(
            f"--out takes a folder on the head, or an s3:// or gs:// URI, not {out!r}."
        )
    return out if "://" in out or out.startswith(("/", "~")) else f"~/{out}"
