"""From an image file, however it was saved, to a square of RGB bytes.

JPEG, PNG, BMP, GIF, TIFF, WebP, PPM, JPEG 2000 and AVIF are read, whatever the extension. An image
is turned upright by its EXIF tag, laid on white if it is transparent, and resized bilinearly. Only
its first page and first three bands are read, and colour profiles are ignored.

All images of more than 8 bits get one scale: the least of 8, 10, 12, 14 and 16 bits that holds the
highest value in the study's sources, or 16 if they have no such image. A saved model keeps that
scale, and higher values are white. `data.bit_depth` fixes it, and below 8 applies to 8-bit files
too.
"""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from pydantic import BaseModel, ConfigDict, Field
from rich.console import Console
from rich.progress import track

from raydg.data.cache.colours import upright_rgb
from raydg.data.cache.pictures import TRUNCATED, read_picture
from raydg.data.layouts.image_files import foreign_format, quiet_pillow
from raydg.data.layouts.samples import ImageReader, Sample
from raydg.errors import InputError, RaydgError, machine_fault
from raydg.machine import usable_cores
from raydg.spec.data import Resize
from raydg.spec.limits import MAX_IMAGE_PIXELS
from raydg.wording import printable

log = logging.getLogger(__name__)
RgbImage = NDArray[np.uint8]
NEARLY_BLACK = "Nearly black"
_NEARLY_BLACK_UP_TO = 16
_TO_KEEP = "; data.keep_truncated=true reads what is there"
_CHUNK_BYTES = 4 << 20
_MAX_THREADS = 16


class Decoding(BaseModel):
    """How a data set's files became pixels. A model keeps it, to read new images alike."""

    model_config = ConfigDict(frozen=True)

    bit_depth: int = Field(default=16, ge=1, le=32)
    """In a file of more than 8 bits per value, 2 ** bit_depth - 1 is white."""
    keep_truncated: bool = False
    """Whether a JPEG that lacks its end is read."""
    resize: Resize = "squash"


class Remarks(NamedTuple):
    """What decoding saw of one image, beyond its pixels."""

    peak: int | None = None
    """The image's highest stored value, if the bit depth applies to the image."""
    notes: tuple[str, ...] = ()
    digest: bytes = b""
    """A hash of the pixels at their own size. It is the same in any format and at any depth."""


ORDINARY = Decoding()
Decoded = tuple[int, RgbImage | str, Remarks]
"""A sample's index, its pixels or the reason why it has none, and the remarks on it."""


def decode_image(source: Path | bytes, size: int, decoding: Decoding = ORDINARY) -> RgbImage:
    """Return the image as [size, size, 3]: upright, laid on white and resized bilinearly."""
    with quiet_pillow():
        pixels, remarks = _pixels_or_fault(source, size, decoding)
    name = "The image" if isinstance(source, bytes) else printable(str(source))
    if isinstance(pixels, str):
        # The advice on data.keep_truncated is dropped, since a saved model cannot change that key.
        raise InputError(f"{name} cannot be read: {pixels.removesuffix(_TO_KEEP)}.")
    for note in remarks.notes:
        if note != NEARLY_BLACK:
            log.warning("%s: %s.", note, name)
        elif remarks.peak:
            log.warning("%s when read as %d bits: %s.", note, decoding.bit_depth, name)
    return pixels


def decode_samples(
    reader: ImageReader, samples: Sequence[Sample], size: int, decoding: Decoding
) -> Iterable[Decoded]:
    """Decode the samples in the reader's own order, with a progress bar on a terminal."""
    console = Console(stderr=True)
    return track(
        _decode_in_threads(reader.read(samples), size, decoding),
        "Decoding",
        total=len(samples),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def _decode_in_threads(
    sources: Iterator[tuple[int, Path | bytes]], size: int, decoding: Decoding
) -> Iterator[Decoded]:
    def decode(chunk: list[tuple[int, Path | bytes]]) -> list[Decoded]:
        return [(index, *_pixels_or_fault(source, size, decoding)) for index, source in chunk]

    threads = min(usable_cores(), _MAX_THREADS)
    chunk_length = min(32, 1 + _CHUNK_BYTES // (3 * size * size))
    pending: deque[Future[list[Decoded]]] = deque()
    with quiet_pillow(), ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(sources, chunk_length)):
            pending.append(pool.submit(decode, chunk))
            if len(pending) > 2 * threads:  # A bounded queue keeps the memory use flat.
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _pixels_or_fault(
    source: Path | bytes, size: int, decoding: Decoding
) -> tuple[RgbImage | str, Remarks]:
    try:
        picture = read_picture(source)
        if TRUNCATED in picture.notes and not decoding.keep_truncated:
            return f"it is truncated{_TO_KEEP}", Remarks()
        image, peak = upright_rgb(picture, decoding.bit_depth)
        pixels = np.array(_square(image, size, decoding.resize))
    except MemoryError:
        raise
    except Exception as error:  # Damaged files make Pillow raise almost anything.
        if fault := machine_fault(error):  # The image may be sound, so it is never skipped.
            name = "an image" if isinstance(source, bytes) else printable(str(source))
            raise RaydgError(f"This machine failed to read {name}: {fault}.") from None
        return _reason(error, source), Remarks()
    notes, white = list(picture.notes), 2**decoding.bit_depth - 1
    if peak and peak > white:
        notes.append(f"Values over {white:,}, the highest of {decoding.bit_depth} bits, are white")
    if pixels.max() <= _NEARLY_BLACK_UP_TO:
        notes.append(NEARLY_BLACK)
    return pixels, Remarks(peak, tuple(notes), _digest(image if peak is None else picture.content))


def _square(image: Image.Image, size: int, resize: Resize) -> Image.Image:
    box = None
    if resize == "crop":
        # The box is the part that torchvision's Resize and CenterCrop keep. Only that part is
        # resized, since a long strip would otherwise fill the memory.
        resized = np.array(image.size) * size // min(image.size)
        start = np.rint((resized - size) / 2)
        box = tuple(np.append(start, start + size) * np.tile(image.size, 2) / np.tile(resized, 2))
    return image.resize((size, size), Image.Resampling.BILINEAR, box)


def _digest(content: Image.Image | NDArray[Any]) -> bytes:
    values = np.atleast_3d(np.asarray(content))
    values = values if values.dtype == np.uint8 else values.astype(np.uint32)
    digest = hashlib.sha256(repr(values.shape).encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.digest()[:16]


def _reason(error: Exception, source: Path | bytes) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels"
    if name := foreign_format(source):
        return f"it is in the {name} format, which raydg does not read; convert it to PNG"
    if isinstance(error, UnidentifiedImageError):
        return "it is not an image in a known format"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
