"""Strips a file's metadata, since faults there can make Pillow refuse sound pixels."""

import struct

from raydg.data.layouts.image_files import JPEG_START, PNG_START, TIFF_STARTS

_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
# The marker APP14 is kept, since it says how the colours are coded.
_JPEG_METADATA_MARKERS = {*range(0xE0, 0xEE), 0xEF, 0xFE}
_JPEG_START_OF_SCAN = 0xDA
_TIFF_PIXEL_TAGS = {
    *(256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 292, 293),
    *(317, 320, 322, 323, 324, 325, 338, 339, 347, 529, 530, 531, 532),
}


def without_metadata(content: bytes) -> tuple[bytes, bytes]:
    """Return the file with only what its pixels need, and the EXIF that says which way is up."""
    if content.startswith(JPEG_START):
        return _bare_jpeg(content)
    if content.startswith(PNG_START):
        return _bare_png(content)
    return _bare_tiff(content) if content.startswith(TIFF_STARTS[:2]) else (content, b"")


def _bare_jpeg(content: bytes) -> tuple[bytes, bytes]:
    kept, exif, at = [content[:2]], b"", 2
    while content[at] == 0xFF and content[at + 1] != _JPEG_START_OF_SCAN:
        marker = content[at + 1]
        length = 1 if marker == 0xFF else 2 + int.from_bytes(content[at + 2 : at + 4])
        segment = content[at : at + length]
        if marker not in _JPEG_METADATA_MARKERS:
            kept.append(segment)
        elif segment.startswith(b"Exif\0\0", 4):
            exif = exif or segment[4:]
        at += length
    return b"".join([*kept, content[at:]]), exif


def _bare_png(content: bytes) -> tuple[bytes, bytes]:
    kept, exif, at = [PNG_START], b"", len(PNG_START)
    while at < len(content):
        chunk = content[at : at + 12 + int.from_bytes(content[at : at + 4])]
        if chunk[4:8] in _PNG_PIXEL_CHUNKS:
            kept.append(chunk)
        elif chunk[4:8] == b"eXIf":
            exif = chunk[8:-4]
        at += len(chunk)
    return b"".join(kept), exif


def _bare_tiff(content: bytes) -> tuple[bytes, bytes]:
    """A shorter list of tags takes the place of the first page's, so all offsets still hold."""
    order = "<" if content.startswith(b"II") else ">"
    (start,) = struct.unpack_from(f"{order}I", content, 4)
    (count,) = struct.unpack_from(f"{order}H", content, start)
    end = start + 2 + 12 * count
    tags = struct.iter_unpack(f"{order}H10s", content[start + 2 : end])
    kept = [struct.pack(f"{order}H10s", *tag) for tag in tags if tag[0] in _TIFF_PIXEL_TAGS]
    listed = b"".join([struct.pack(f"{order}H", len(kept)), *kept, content[end : end + 4]])
    return content[:start] + listed + content[start + len(listed) :], b""
