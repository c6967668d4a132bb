"""The JSON beside an export. It tells a program that has no raydg how to use the model."""

from typing import Any

from raydg.data.cache.decode import Decoding
from raydg.defaults import DEFAULT_ACCURACY
from raydg.shipping.export.formats import OUTPUTS, input_names
from raydg.training.calibration import Calibration
from raydg.training.saved import SavedModel

_NEVER = 2.0  # No probability reaches this, and JSON has no infinity.
_UNLIKE = {
    True: ", or `likeness` is below 0",
    False: ". To mark images that are unlike the training images too, export with --likeness",
}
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


def description(model: SavedModel, plain: bool, likeness: bool) -> dict[str, Any]:
    card = model.card
    calibration = Calibration() if plain else card.calibration  # The mixture was what was scored.
    least = calibration.least_confidence(DEFAULT_ACCURACY)
    inputs = {
        name: {
            "image_size": size,
            "input": f"float32 RGB [n, 3, {size}, {size}] in [0, 1]",
            "decoding": decoding_steps(decoding),
        }
        for name, (size, decoding) in zip(input_names(len(card.inputs)), card.inputs, strict=True)
    }
    return {
        "estimate": calibration.estimate.model_dump() if calibration.estimate else None,
        "trust": calibration.describe(DEFAULT_ACCURACY),
        "classes": card.classes,
        **inputs.get("images", {}),  # A model's only input is also described at the top.
        "inputs": inputs,
        "output": f"probabilities [n, {len(card.classes)}], in the order of `classes`",
        "outputs": OUTPUTS if likeness else OUTPUTS[:1],
        "unsure": {
            "when": f"the highest probability is below `least_confidence`{_UNLIKE[likeness]}",
            "accuracy": DEFAULT_ACCURACY,
            "least_confidence": min(least, _NEVER),
            "thresholds": [threshold.model_dump() for threshold in calibration.thresholds],
        },
        "plain": plain,
        "predicts_from_batch": model.predicts_from_batch,
        "adapted_on": card.adapted_on,
        "val_acc": card.plain_val_acc if plain else card.scores.get("val_acc"),
    }


def decoding_steps(decoding: Decoding) -> dict[str, Any]:
    """The steps of `decode_image`. `white` is the stored value that means white."""
    highest = 2**decoding.bit_depth - 1
    return {
        "steps": [*_TO_RGB, _TO_SQUARE[decoding.resize], _TO_TENSOR],
        "white": {"8-bit": min(highest, 255), "deeper integers": highest, "float": 1.0},
        "resize": decoding.resize,
        "keep_truncated": decoding.keep_truncated,
    }
