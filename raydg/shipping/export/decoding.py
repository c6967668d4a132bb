"""Describes how a file becomes a model's input, for a program that has no raydg."""

from typing import Any

from raydg.data.cache.decode import Decoding

_TO_RGB = [
    "Read the first page or frame as grey or RGB, with any alpha. Ignore colour profiles.",
    "Bring it to 8 bits: round(value * 255 / white), at most 255, with the `white` of its type. "
    "Alpha is opaque at its type's highest value, or at 1.0. But if `white` is 65535 and the "
    "image has several bands, take each value's high byte.",
    "Turn it upright by its EXIF orientation.",
    "Composite it on white, and convert it to RGB.",
]
_TO_SQUARE = {
    "squash": "Squash it whole: Pillow's Image.resize((size, size), Image.BILINEAR).",
    "crop": "Resize its centre: Pillow's Image.resize((size, size), Image.BILINEAR, box). Along a "
    "side of n pixels, let m = n * size // shorter_side and start = round((m - size) / 2), with "
    "halves rounded to even. The box then runs from start * n / m to (start + size) * n / m.",
}
_TO_TENSOR = "Divide by 255, and put the channels first."


def decoding_steps(decoding: Decoding) -> dict[str, Any]:
    """The steps of `decode_image`. `white` is the stored value that means white."""
    highest = 2**decoding.bit_depth - 1
    return {
        "steps": [*_TO_RGB, _TO_SQUARE[decoding.resize], _TO_TENSOR],
        "white": {"8-bit": min(highest, 255), "deeper integers": highest, "float": 1.0},
        "resize": decoding.resize,
        "keep_truncated": decoding.keep_truncated,
    }
