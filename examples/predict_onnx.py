"""Classify images with model.onnx from the current folder, without raydg or torch.

    pip install imagecodecs onnxruntime pillow
    python predict_onnx.py IMAGE...

It decodes an image by the steps in model.onnx.json, and so gives the probabilities and the `unsure`
of `raydg predict`. OpenCV and torchvision's tensors would resize differently.
"""

import io
import json
import sys
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import onnxruntime
from PIL import ExifTags, Image, ImageOps

about = json.loads(Path("model.onnx.json").read_text(encoding="utf-8"))
session = onnxruntime.InferenceSession("model.onnx")
ORIENTATION = ExifTags.Base.Orientation


def eight_bit(path, whites):
    file = io.BytesIO(Path(path).read_bytes())
    # Pillow would clip or cut the values of a deep PNG or TIFF.
    may_be_deep = Path(path).suffix.lower() in (".png", ".tif", ".tiff")
    values = np.atleast_3d(imagecodecs.imread(path) if may_be_deep else Image.open(file))
    if values.dtype.kind == "f":
        white, opaque = whites["float"], 1
    elif values.itemsize > 1:
        white, opaque = whites["deeper integers"], np.iinfo(values.dtype).max
    elif whites["8-bit"] < 255:
        white, opaque = whites["8-bit"], 255
    else:
        return Image.open(file)
    bands = values.shape[2]
    if white == 65535 and bands > 1:
        small = values >> 8
    else:
        tops = {1: [white], 2: [white, opaque], 3: [white] * 3, 4: [white] * 3 + [opaque]}[bands]
        small = np.rint(values * np.float32(255 / np.array(tops))).clip(0, 255)
    image = Image.fromarray(np.uint8(small if bands > 1 else small[:, :, 0]))
    with suppress(OSError):  # Pillow cannot open a colour TIFF of floats.
        image.getexif()[ORIENTATION] = Image.open(file).getexif().get(ORIENTATION, 1)
    return image


def centre(image, size):
    sides = np.array(image.size)
    resized = sides * size // sides.min()
    start = np.rint((resized - size) / 2)
    return (*start * sides / resized, *(start + size) * sides / resized)


def batch_of(path, size, decoding):
    image = ImageOps.exif_transpose(eight_bit(path, decoding["white"])).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    box = centre(image, size) if decoding["resize"] == "crop" else None
    square = on_white.resize([size, size], Image.BILINEAR, box)
    return np.asarray(square, np.float32).transpose(2, 0, 1)[None] / 255


def outputs(path):
    inputs = about["inputs"].items()
    given = {name: batch_of(path, one["image_size"], one["decoding"]) for name, one in inputs}
    return session.run(["probabilities", "likeness"], given)


def probabilities(path):
    return dict(zip(about["classes"], outputs(path)[0][0], strict=True))


def is_unsure(path, accuracy=0.95):
    thresholds = about["unsure"]["thresholds"]
    enough = [one["confidence"] for one in thresholds if one["reaches"] >= accuracy]
    least = min(enough, default=np.inf) if thresholds else accuracy
    by_class, likeness = outputs(path)
    return not (float(by_class.max()) >= least and likeness[0] >= 0)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        found = probabilities(path)
        name = max(found, key=found.get)
        print(path, name, f"{found[name]:.3f}", *["unsure"] * is_unsure(path), sep="\t")
