"""An image file's first page, with its values as they are stored."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from raydg.data.cache.metadata import without_metadata
from raydg.data.layouts.image_files import (
    JPEG_START,
    PNG_START,
    TIFF_STARTS,
    first_bytes,
    open_image,
)
from raydg.spec.limits import MAX_IMAGE_PIXELS

PAGES = "Only the first page or frame is read"
BANDS = "Only the first three bands, or the first of two, are read"
TRUNCATED = "Kept, though truncated"
_Tag = ExifTags.Base
_GREY, _RGB = 1, 2  # These are TIFF's photometric interpretations.
_PREMULTIPLIED, _ALPHA = 1, 2  # These are TIFF's kinds of extra band.
_JPEG_END = b"\xff\xd9"


@dataclass(frozen=True)
class Picture:
    """What a file holds, before it is scaled, turned and resized."""

    content: Image.Image | NDArray[Any]
    """An array is [height, width, bands]: grey or RGB, then alpha if the bands are 2 or 4."""
    orientation: object = None
    notes: tuple[str, ...] = ()


def read_picture(source: Path | bytes) -> Picture:
    try:
        return _read(source)
    except (MemoryError, Image.DecompressionBombError):
        raise
    except Exception:  # Damaged files make Pillow raise almost anything.
        if picture := _read_otherwise(source):
            return picture
        raise


def _read_otherwise(source: Path | bytes) -> Picture | None:
    """Read a kind of TIFF that Pillow lacks, a file with odd metadata, or a truncated JPEG."""
    start = first_bytes(source)
    if start.startswith(TIFF_STARTS):
        with suppress(Exception):
            return _read_tiff(source)
    if start.startswith((JPEG_START, PNG_START, *TIFF_STARTS)):
        with suppress(Exception):
            content, exif = without_metadata(_bytes_of(source))
            try:
                picture = _read(content)
            except OSError:
                if not start.startswith(JPEG_START):
                    raise
                picture = replace(_read(content + _JPEG_END), notes=(TRUNCATED,))
            return replace(picture, orientation=_orientation(exif)) if exif else picture
    return None


def _read(source: Path | bytes) -> Picture:
    with open_image(source) as image:
        _require_size(image.width * image.height)
        # An MPO is a photo whose other frames are previews.
        notes = [PAGES] if image.format != "MPO" and getattr(image, "is_animated", False) else []
        if isinstance(image, TiffImageFile):
            if _pillow_would_lose_values(image):
                return _read_tiff(source)
            # Given a file name, Pillow maps the file, and scrambles an image that EXIF turns.
            image.filename = ""
            if image.tag_v2.get(_Tag.SamplesPerPixel, 1) > len(image.getbands()):
                notes.append(BANDS)
        content: Image.Image | NDArray[Any] = image
        if _is_png_of_deep_colour(image):
            from imagecodecs import png_decode

            content = png_decode(without_metadata(_bytes_of(source))[0])
        image.load()
        return Picture(content, _orientation(image), tuple(notes))


def _is_png_of_deep_colour(image: Any) -> bool:
    """Pillow keeps only the high byte of such a file's values, which leaves 4 bits of 12."""
    return image.format == "PNG" and image.mode.startswith("RGB") and "16" in image.tile[0][3]


def _pillow_would_lose_values(image: TiffImageFile) -> bool:
    tags = image.tag_v2
    if tags.get(_Tag.PhotometricInterpretation) == _GREY:
        return tags.get(_Tag.SamplesPerPixel, 1) > 2
    return image.mode.startswith("RGB") and tags[_Tag.BitsPerSample][0] > 8


def _read_tiff(source: Path | bytes) -> Picture:
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
        page = file.pages.first
        _require_size(max(page.imagewidth * page.imagelength, page.size // 4))
        if page.photometric not in (_GREY, _RGB) or page.bitspersample < 8:
            raise ValueError("it is neither grey nor RGB")
        if max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise ValueError("it is truncated")
        # The shape is [planes, depth, height, width, bands], where either planes or bands is 1.
        stored = page.asarray(squeeze=False, maxworkers=1)
        values = np.concatenate(list(stored[:, 0]), axis=-1)
        notes = [PAGES] if file.pages.is_multipage or page.imagedepth > 1 else []
        extra, orientation = page.extrasamples, page.tags.valueof(_Tag.Orientation)
    bands = values.shape[-1]
    used = 3 if bands >= 3 else 1
    if bands == used + 1 and tuple(extra) in ((), (_ALPHA,)):
        used += 1
    elif bands == used + 1 and tuple(extra) == (_PREMULTIPLIED,):
        values, used = _straight_alpha(values), bands
    notes += [BANDS] * (bands > used)
    return Picture(values[..., :used], orientation, tuple(notes))


def _straight_alpha(values: NDArray[Any]) -> NDArray[Any]:
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    share = np.maximum(values[..., -1:] / opaque, 1e-6)
    values[..., :-1] = np.minimum(values[..., :-1] / share, opaque)
    return values


def _orientation(holder: Image.Image | bytes) -> object:
    """Read only EXIF's orientation tag, so that a fault in another tag does no harm."""
    with suppress(Exception):
        if isinstance(holder, Image.Image):
            return holder.getexif().get(_Tag.Orientation)
        exif = Image.Exif()
        exif.load(holder)
        return exif.get(_Tag.Orientation)
    return None


def _require_size(pixels: int) -> None:
    if pixels > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def _bytes_of(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()
