"""`data.resize`: an image is squashed whole, or its centre is cropped."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional as TF

from raydg import train
from raydg.data.cache.decode import Decoding, decode_image
from raydg.training.saved import SavedModel
from tests.data.copies import IMAGES, dataset_of, pixels_of, put
from tests.data.pictures import png
from tests.search.searches import SPEC

CROP = Decoding(resize="crop")


@pytest.mark.parametrize("shape", [(48, 64), (101, 37), (16, 16), (5, 9), (33, 32)])
def test_a_crop_is_torchvisions(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = TF.center_crop(TF.resize(Image.fromarray(pixels), 16), 16)
    assert np.abs(decode_image(png(pixels), 16, CROP) - np.asarray(expected, int)).max() <= 1


def test_a_long_strip_is_cropped_without_being_enlarged_whole():
    strip = np.full((1, 500_000, 3), 200, np.uint8)
    assert (decode_image(png(strip), 512, CROP) == 200).all()


def framed(pixels):
    return png(np.pad(pixels, ((0, 0), (8, 8), (0, 0))))


def test_a_data_set_and_its_model_keep_the_choice(tmp_path):
    for image in IMAGES:
        put(tmp_path.joinpath("set", *image), framed(pixels_of(*image)))
    middle = pixels_of(*IMAGES[0])
    assert dataset_of(tmp_path / "set").images[0, :, 0].max() == 0
    assert np.array_equal(dataset_of(tmp_path / "set", resize="crop").images[0], middle)
    data = [f"data.root={tmp_path / 'set'}", "data.resize=crop"]
    train(SPEC, "erm", overrides=[*data, "targets=art"], save=tmp_path / "model.safetensors")
    files = [put(tmp_path / "wide.png", framed(middle)), put(tmp_path / "square.png", png(middle))]
    wide, square = SavedModel(tmp_path / "model.safetensors").probabilities(files)
    assert torch.equal(wide, square)
