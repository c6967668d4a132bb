"""What a job takes to the head: the resolved spec and the local files that it names.

Those are method files, weight files, model folders and decoders, up to 99 MiB in all. A larger
weight file or decoder, or one that the laptop lacks, is read at the same path on the head.
"""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.spec.paths import file_and_network, path_keys
from raydg.spec.resolve import spec_values
from raydg.spec.schema import Spec

log = logging.getLogger(__name__)

MAX_SUBMITTED_BYTES = 99 * 2**20  # Ray's job server takes 100 MiB.
ON_HEAD = "~/.raydg/submitted"


def pack(spec: Spec, folder: Path) -> str:
    """Fill `folder` with what belongs in ON_HEAD, and return the spec's path there.

    A file's place depends on its content alone, so the same command submits the same spec again.
    """
    values, room, shipped = spec_values(spec), MAX_SUBMITTED_BYTES, {}
    # Only the typed keys are sent, since a resumed search can keep its own objective.
    values["search"] = spec.search.model_dump(mode="json", exclude_unset=True)
    files = [(key[-1], holder) for key, holder in path_keys(values) if key != ("data", "root")]
    # Method files are packed first, so that large weights cannot take their room.
    for key, holder in sorted(files, key=lambda file: file[0] != "file"):
        file, network = file_and_network(holder[key])
        path = Path(file).expanduser()
        members = [] if path in shipped else _files_of(path, key)
        if members:
            size = sum(member.stat().st_size for member in members)
            if size <= room:
                room -= size
                base = path if path.is_dir() else path.parent
                place = _add(folder, {one.relative_to(base): one.read_bytes() for one in members})
                shipped[path] = place if path.is_dir() else f"{place}/{path.name}"
            else:
                log.warning(
                    "%s is too large to go with a job. The head will read its own %s.",
                    path,
                    holder[key],
                )
        holder[key] = shipped.get(path, file) + ("" if network is None else f"#{network}")
    text = yaml.safe_dump(values, sort_keys=False).encode()
    return f"{_add(folder, {Path('spec.yaml'): text})}/spec.yaml"


def _files_of(path: Path, key: str | int) -> list[Path]:
    """The files to send for a path: a model's whole folder, or weights with their config.json."""
    found = [path]
    if key == "backbone":
        weights = list(path.glob("*.safetensors")) or path.glob("*.bin")
        # The head must see an adapter, or it would use the base model and say nothing.
        adapters = [*path.glob("adapter_*"), *path.glob("*/adapter_config.json")]
        found = [*path.glob("*.json"), *weights, *adapters]
    elif key == "weights" and path.is_file():
        found.append(path.with_name("config.json"))
    return sorted({file for file in found if file.is_file()})


def _add(folder: Path, files: dict[Path, bytes]) -> str:
    """Write the files below `folder`, and return the folder that will hold them on the head."""
    place = fingerprint_of(b"".join(files.values()))
    for name, content in files.items():
        (folder / place / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / place / name).write_bytes(content)
    return f"{ON_HEAD}/{place}"


def entrypoint(spec_on_head: str, out: str, flags: Sequence[str]) -> str:
    """The job's shell command. It starts in a temporary copy of the packed files, and leaves it."""
    search = ["raydg", "search", spec_on_head, f"--out={out}", "--address=auto", *flags]
    return f"mkdir -p {ON_HEAD} && cp -R ./* {ON_HEAD} && cd && exec {shlex.join(search)}"


def out_on_head(out: str) -> str:
    """`--out` as the head will read it: a relative folder is relative to its home."""
    if not out.strip() or ("://" in out and not out.startswith(("s3://", "gs://", "file:///"))):
        raise InputError(
            f"--out takes a folder on the head, or an s3:// or gs:// URI, not {out!r}."
        )
    return out if "://" in out or out.startswith(("/", "~")) else f"~/{out}"
