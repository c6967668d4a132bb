"""Which entry of the cache a listing of files was decoded into."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from raydg.atomic import atomically
from raydg.cache import cache_root
from raydg.data.cache.housekeeping import POINTERS


class Pointer(BaseModel):
    """An entry's name, and what is to be said of these files whenever it is used."""

    fingerprint: str
    description: str
    unreadable: dict[str, str]
    """Why each image that was left out is unreadable."""
    warnings: list[str]
    peaks: dict[int, int]
    """By row, the highest value of each image that the bit depth applies to."""
    copies: str | None
    """The entry that says which rows are copies, if any are."""
    whole_copies: list[tuple[str, str]]
    """The pairs of a domain and another that holds every one of its images."""
    identity: str
    """A hash of the images, domains and labels, whatever their size, scale and split."""


def read_pointer(key: str) -> Pointer | None:
    try:
        return Pointer.model_validate_json(_path(key).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_pointer(key: str, pointer: Pointer) -> None:
    with atomically(_path(key)) as draft:
        draft.write_text(pointer.model_dump_json(), encoding="utf-8")


def _path(key: str) -> Path:
    return cache_root() / POINTERS / f"{key}.json"
