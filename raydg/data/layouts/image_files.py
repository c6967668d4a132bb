"""Which files count as images."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from raydg.errors import machine_fault

# HEIC cannot be decoded. It is listed so that such files are reported and not passed over.
IMAGE_SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp"),
    *("ppm", "pgm", "pbm", "jp2", "avif", "heic", "heif"),
}
JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_FOREIGN_STARTS = {
    "HEIC": rb".{4}ftyp(he[iv][cxms]|m[is]f1(?!.{0,32}avi[fs]))",
    "DICOM": rb".{128}DICM",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "NIfTI": rb".{344}n[+i]1\0",
    "FITS": rb"SIMPLE  =",
    "OpenEXR": rb"v/1\x01",
    "Photoshop": rb"8BPS",
    "NumPy": rb"\x93NUMPY",
    "SVG": rb"(<\?xml.*)?<svg",
}

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_CONTAINERS = {
    ARCHIVES: "an archive. Unpack it into DOMAIN/CLASS/ folders, or list its images in a manifest",
    (".arrow",): "an Arrow file. Save each split as Parquet, with to_parquet in `datasets`",
    (".h5", ".hdf5", ".npz", ".mdb", ".tfrecord"): "a store of arrays. Save its images as PNG",
    (".xlsx", ".xls", ".ods"): "a workbook. Save it as CSV",
}

# These libraries log a file's oddities without its name, so raydg reports them instead.
for _library in ("PIL.TiffImagePlugin", "tifffile", "imagecodecs"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Silence Pillow's warnings. The filter holds for all threads, so enter it around a pool."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def open_image(source: Path | bytes) -> Image.Image:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=formats)


def first_bytes(source: Path | bytes) -> bytes:
    """Enough bytes to tell the format, or none if the file cannot be opened."""
    if isinstance(source, bytes):
        return source[:512]
    try:
        with source.open("rb") as file:
            return file.read(512)
    except (OSError, ValueError) as error:
        if machine_fault(error):  # The image may be sound, so it must not be passed over.
            raise
        return b""


def is_image(path: Path) -> bool:
    """Whether the file's first bytes are those of an image."""
    try:
        with quiet_pillow():
            open_image(path).close()
    except Exception:  # Odd metadata can make Pillow fail on a sound image.
        return first_bytes(path).startswith((JPEG_START, PNG_START))
    return True


def what_to_do_with(file: Path) -> str:
    """Advice for a known container that raydg does not read. It is empty for any other file."""
    kinds = (what for suffixes, what in _CONTAINERS.items() if file.suffix.lower() in suffixes)
    return next((f"{file} is {what}." for what in kinds), "")


def foreign_format(source: Path | bytes) -> str | None:
    """The file's format, if it is a known one for images that raydg does not read."""
    start = first_bytes(source)
    return next((name for name, s in _FOREIGN_STARTS.items() if re.match(s, start, re.S)), None)
