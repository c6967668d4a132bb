"""Images of more than 8 bits get one scale for the whole data set."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from raydg.data.cache.dataset import is_intact
from raydg.data.cache.decode import Decoding, decode_image
from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.search.replay import gather_inputs
from raydg.spec.run import RunConfig
from raydg.training.saved import SavedModel
from tests.data.copies import IMAGES, dataset_of, pixels_of, plain, put, read_for
from tests.data.pictures import PIXELS, as_grey, deep, png, tiff
from tests.methods.runs import configured, file_of, trained
from tests.search.searches import search_here

SCORES = {"val_acc": 0.5, "val_shifted": 0.5, "test_acc": 0.5}
COLOUR = np.stack([pixels_of(*image) for image in IMAGES])
GREY_FILES = {
    "tiff": lambda values: tiff(values[..., 0]),
    "big-endian tiff": lambda values: tiff(values[..., 0], byteorder=">"),
    "signed tiff": lambda values: tiff(values[..., 0].astype(np.int16)),
    "32-bit tiff": lambda values: tiff(values[..., 0].astype(np.int32)),
    "png": lambda values: png(values[..., 0]),
    "png with alpha": lambda v: png(np.dstack([v[..., 0], np.full((16, 16), 65535, np.uint16)])),
}
COLOUR_FILES = {
    "colour tiff": lambda values: tiff(values, photometric="rgb", compression="lzw"),
    "colour planes": lambda v: tiff(v.transpose(2, 0, 1), photometric="rgb", planarconfig=2),
    "colour png": png,
}


def scans(root, values, encode=png):
    for image, own in zip(IMAGES, values, strict=True):
        put(root.joinpath(*image), encode(own))
    return root


@pytest.mark.parametrize("kind", GREY_FILES | COLOUR_FILES)
def test_twelve_bits_fill_the_range_in_any_file(tmp_path, kind, caplog):
    dataset = read_for(scans(tmp_path, deep(COLOUR, 12), (GREY_FILES | COLOUR_FILES)[kind]))
    assert np.array_equal(dataset.images, as_grey(COLOUR) if kind in GREY_FILES else COLOUR)
    assert dataset.decoding == Decoding(bit_depth=12)
    assert not caplog.messages


@pytest.mark.parametrize("bits", [8, 10, 14, 16])
def test_the_depth_is_the_smallest_usual_one(tmp_path, bits):
    dataset = dataset_of(scans(tmp_path, deep(COLOUR, bits)))
    assert dataset.decoding.bit_depth == bits
    assert np.array_equal(dataset.images, COLOUR)


def test_a_dim_image_stays_dim_in_the_data_set_and_later(tmp_path):
    pixels = COLOUR.copy()
    pixels[0] //= 8
    dataset = dataset_of(scans(tmp_path, deep(pixels, 12)))
    assert np.array_equal(dataset.images, pixels)
    later = decode_image(tmp_path.joinpath(*IMAGES[0]), 16, dataset.decoding)
    assert np.array_equal(later, pixels[0])


def test_8_bit_files_beside_deeper_ones_are_not_scaled(tmp_path):
    put(plain(tmp_path).joinpath(*IMAGES[0]), png(deep(COLOUR[0], 12)))
    assert np.array_equal(dataset_of(tmp_path).images, COLOUR)


def test_the_sources_alone_set_the_scale(tmp_path, caplog):
    values, expected = deep(COLOUR, 12), COLOUR.copy()
    values[0, 0, 0], expected[0, 0, 0] = 65535, 255
    as_target = read_for(scans(tmp_path, values), "art")
    assert as_target.decoding.bit_depth == 12 and np.array_equal(as_target.images, expected)
    assert caplog.messages == [
        "Values over 4,095, the highest of 12 bits, are white: art/café au lait/pic 0.png."
    ]
    assert read_for(tmp_path, "real_world").decoding.bit_depth == 16
    assert "Most images of art, real_world are nearly black" in caplog.text
    assert np.array_equal(read_for(tmp_path, "real_world", bit_depth=12).images, expected)


def test_8_bit_files_that_use_little_of_their_range_are_scaled_only_if_asked(tmp_path, caplog):
    scans(tmp_path, COLOUR // 17)
    assert np.array_equal(read_for(tmp_path).images, COLOUR // 17)
    assert "nearly black" in caplog.text
    assert np.array_equal(dataset_of(tmp_path, bit_depth=4).images, COLOUR // 17 * 17)


def test_a_new_image_of_another_depth_draws_a_warning(caplog):
    decode_image(png(deep(PIXELS, 12)), 16)
    decode_image(png(deep(PIXELS, 16)), 16, Decoding(bit_depth=12))
    dark, white = caplog.messages
    assert "Nearly black when read as 16 bits" in dark and "Values over 4,095" in white


def test_16_bit_colour_is_read_as_pillow_reads_it(tmp_path):
    values = np.random.RandomState(0).randint(0, 65536, (16, 16, 3), np.uint16)
    for content in (png(values), tiff(values, photometric="rgb")):
        with Image.open(put(tmp_path / "image", content)) as image:
            assert np.array_equal(decode_image(content, 16), image)


def test_check_shows_the_scale_and_draws_with_it(tmp_path, raydg):
    root = scans(tmp_path / "set", [np.full((8, 8), 4095, np.uint16)] * len(IMAGES))
    out = raydg("data", "check", root, "--sheet", tmp_path / "sheet.png")[1]
    assert "Bit depth: 12, so 4,095 is white. The highest value in 30 images is 4,095." in out
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.getpixel((190, 60)) == (255, 255, 255)
    found = json.loads(raydg("data", "check", root, "data.bit_depth=14", "--json")[1])
    assert found["scale"] == {"bit_depth": 14, "images": 30, "highest": 4095}
    assert raydg("data", "check", root, "search.trials=2")[0] == 2
    assert "Bit depth" not in raydg("data", "check", scans(root, COLOUR, png))[1]


def test_ordinary_data_keeps_its_released_fingerprint(tmp_path):
    for depth in (None, 16):
        assert dataset_of(plain(tmp_path), bit_depth=depth).fingerprint == "8ee83107abebb90e"


def test_a_saved_model_reads_new_images_at_its_datas_scale(tmp_path):
    root = scans(tmp_path, deep(COLOUR, 12))
    method = trained(configured("erm", f"data.root={root}", "targets=art"))
    model = SavedModel(file_of(method, SCORES))
    dim = PIXELS // 4
    (found,) = model.probabilities([put(tmp_path / "new.png", png(deep(dim, 12)))])
    assert torch.equal(found, next(model.probabilities([put(tmp_path / "8.png", png(dim))])))
    assert not torch.equal(found, next(model.probabilities([put(tmp_path / "b", png(dim // 16))])))


def test_a_folder_from_before_the_scale_resumes_and_replays_at_16_bits(tmp_path, monkeypatch):
    out, root = tmp_path / "out", scans(tmp_path / "set", deep(COLOUR, 12))
    small = [f"data.root={root}", "methods=[erm]", "targets=art", "search={trials: 1, seeds: 1}"]
    config = json.loads(search_here(out, *small, "data.bit_depth=16").config[0])
    manifest = json.loads((out / "search.json").read_text())
    del config["data"]["bit_depth"], manifest["spec"]["data"]["bit_depth"]
    put(out / "search.json", json.dumps(manifest))
    with pytest.raises(InputError, match=r"need data\.bit_depth=16"):
        search_here(out, *small)
    assert len(search_here(out, *small, "data.bit_depth=16")) == 1
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "empty"))
    gather_inputs(Folder(str(out)), RunConfig(**config), ())
    assert is_intact(config["fingerprints"]["data"])
