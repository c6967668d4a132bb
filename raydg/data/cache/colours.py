"""From a picture's stored values to upright 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydg.data.cache.pictures import Picture

_UPRIGHT: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright_rgb(picture: Picture, bit_depth: int) -> tuple[Image.Image, int | None]:
    """Return the image on white, and its highest value if `bit_depth` has scaled it."""
    image, peak = picture.content, None
    if not isinstance(image, Image.Image):
        image, peak = _eight_bit(image, bit_depth)
    elif image.mode.startswith(("I", "F")) or (bit_depth < 8 and image.mode in ("L", "RGB")):
        values, clear = np.atleast_3d(np.asarray(image)), image.info.get("transparency")
        image, peak = _eight_bit(values, bit_depth)
        if clear is not None:
            image.putalpha(Image.fromarray(np.asarray((values != clear).any(-1))).convert("L"))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    turn = _UPRIGHT.get(picture.orientation)
    if turn is not None:
        image = image.transpose(turn)
    return image if image.mode == "RGB" else image.convert("RGB"), peak


def _eight_bit(values: NDArray[Any], bit_depth: int) -> tuple[Image.Image, int | None]:
    """Scale to 8 bits. Pillow would clip at 255, which turns most of a 16-bit image white."""
    bands, is_float = values.shape[-1], values.dtype.kind == "f"
    colour, alpha = np.split(values, [3 if bands >= 3 else 1], axis=-1)
    limit = 1 if is_float else 2 ** max(bit_depth, 16) - 1
    lowest, peak = colour.min(), colour.max()
    if not 0 <= lowest <= peak <= limit:
        raise ValueError(f"its values, {lowest:g} to {peak:g}, lie outside 0 to {limit}")
    scaled = not is_float and (values.itemsize > 1 or bit_depth < 8)
    if bit_depth == 16 and bands > 1 and values.dtype == np.uint16:
        small = values >> 8  # This gives the pixels that Pillow reads from such a file.
    else:
        small = _scaled(colour, 1 if is_float else 2**bit_depth - 1 if scaled else 255)
        opaque = 1 if is_float else np.iinfo(values.dtype).max
        small = np.concatenate([small, _scaled(alpha, opaque)], axis=-1)
    image = Image.fromarray((small[..., 0] if bands == 1 else small).astype(np.uint8))
    return image, int(peak) if scaled else None


def _scaled(values: NDArray[Any], white: int) -> NDArray[Any]:
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
