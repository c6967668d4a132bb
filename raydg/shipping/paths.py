"""The paths that a user gives: images to classify, and a model's file to write."""

import os
from collections.abc import Iterable
from pathlib import Path

from raydg.data.layouts.walk import walk
from raydg.errors import InputError
from raydg.wording import printable

AnyPath = str | os.PathLike[str]


def image_files(paths: Iterable[Path]) -> list[Path]:
    """List the images in the order given, and those of a folder by name, at any depth."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{printable(str(path))} does not exist.")
        if not path.is_dir():
            files.append(path)
        elif images := walk(path).images:
            found = ((*folder, name) for folder, names in images.items() for name in names)
            files += [path.joinpath(*parts) for parts in sorted(found)]
        else:
            raise InputError(f"{printable(str(path))} holds no images.")
    return files


def path_to_save(save: AnyPath) -> Path:
    """Check where a model is to be saved. A run does so first, so that a typo does not cost it."""
    out = Path(save).expanduser().absolute()
    if out.suffix != ".safetensors" or out.is_dir() or "://" in os.fspath(save):
        raise InputError(
            f"A model is saved as a local .safetensors file, not as {save}. "
            "`raydg export` makes other formats from that."
        )
    folder = next(above for above in out.parents if above.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot save {save}: {folder} is not a folder that you can write to.")
    return out
