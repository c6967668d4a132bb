"""Sound files with odd metadata, more pages or more bands, and files that lack their end."""

import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from raydg.data.cache.decode import Decoding, decode_image
from raydg.errors import InputError
from tests.data.copies import IMAGES, dataset_of, plain, put, read_for
from tests.data.pictures import (
    DICOM,
    HEIC,
    PIXELS,
    as_grey,
    exif,
    saved,
    tiff,
    with_chunk,
    with_segment,
)

JPEG, PNG = saved(PIXELS, "JPEG"), saved(PIXELS, "PNG")
TURNED, INCHES = (274, 3, 1, b"\6"), (296, 3, 1, b"\2")
ODD_TAGS = {
    "text for a fraction": [(282, 2, 3, b"72")],
    "a letter for a fraction": [(282, 2, 2, b"7"), INCHES],
    "a byte for a fraction": [(282, 7, 1, b"H"), INCHES],
    "a number for text": [(305, 11, 1, b"\1\2\3\4")],
    "a value beyond the end": [(306, 2, 999, b"\xff\xff")],
    "text for a directory": [(34665, 2, 3, b"no")],
}
TEXT_BOMB = zlib.compress(bytes(2 << 20))
ODD_METADATA = {
    "short jfif": (JPEG, with_segment(JPEG, 0xE0, b"JFIF\0")),
    "short profile": (JPEG, with_segment(JPEG, 0xE2, b"ICC_PROFILE\0")),
    "noise for exif": (JPEG, with_segment(JPEG, 0xE1, b"Exif\0\0noise noise")),
    "broken previews": (JPEG, with_segment(JPEG, 0xE2, b"MPF\0noise noise")),
    "long text": (PNG, with_chunk(PNG, b"zTXt", b"note\0\0" + TEXT_BOMB)),
    "long profile": (PNG, with_chunk(PNG, b"iCCP", b"icc\0\0" + TEXT_BOMB)),
    "edited text": (PNG, with_chunk(PNG, b"tEXt", b"note\0hello", sound=False)),
    "short resolution": (PNG, with_chunk(PNG, b"pHYs", b"\0")),
    "noise for exif in a png": (PNG, with_chunk(PNG, b"eXIf", b"noise noise")),
    "noise for exif in a webp": (PNG, saved(PIXELS, "WEBP", lossless=True, exif=b"noise noise")),
    "numbers for xmp": (PNG, tiff(PIXELS, extratags=[(700, "H", 2, (1, 2))])),
    "text for an exif directory": (PNG, tiff(PIXELS, extratags=[(40965, "s", 0, "no")])),
}
FIVE_BANDS = np.dstack([PIXELS, PIXELS[..., :2]])
BY_PIXEL = {"photometric": "minisblack", "planarconfig": "contig"}
BY_PLANE = {"photometric": "minisblack", "planarconfig": "separate"}
FRAMES = {"save_all": True, "append_images": [Image.fromarray(255 - PIXELS)]}
IN_PART = {
    "pages": (saved(PIXELS, "TIFF", **FRAMES), PIXELS, "first page"),
    "frames": (saved(PIXELS, "PNG", **FRAMES), PIXELS, "first page"),
    "pages of floats": (tiff(np.stack([PIXELS / 255] * 2), photometric="rgb"), PIXELS, "page"),
    "infrared": (tiff(FIVE_BANDS[..., :4], photometric="rgb", extrasamples=[0]), PIXELS, "bands"),
    "five bands": (tiff(FIVE_BANDS, **BY_PIXEL), PIXELS, "bands"),
    "five planes": (tiff(FIVE_BANDS.transpose(2, 0, 1), **BY_PLANE), PIXELS, "bands"),
    "two bands": (tiff(PIXELS[..., :2], **BY_PIXEL), as_grey(PIXELS), "bands"),
}
FLOATS = (PIXELS / 255).astype(np.float32)
WHOLE = {
    "floats": tiff(FLOATS, photometric="rgb"),
    "half floats": tiff(FLOATS.astype(np.float16), photometric="rgb"),
    "doubles": tiff(PIXELS / 255, photometric="rgb", byteorder=">"),
    "compressed floats": tiff(FLOATS, photometric="rgb", compression="lzw", predictor=True),
    "planes of floats": tiff(FLOATS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "opaque floats": tiff(np.dstack([FLOATS, np.ones((16, 16))]), photometric="rgb"),
    "turned floats": tiff(np.rot90(FLOATS), photometric="rgb", extratags=[(274, "H", 1, 6)]),
    "three bands": tiff(PIXELS, **BY_PIXEL),
}


@pytest.fixture(autouse=True)
def no_raw_warnings():
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        yield
    assert [str(warning.message) for warning in raised] == []


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_every_orientation(format, orientation):
    image = Image.fromarray(PIXELS)
    image.getexif()[274] = orientation
    content = saved(PIXELS, format, exif=image.getexif())
    assert np.array_equal(decode_image(content, 16), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("odd", ODD_TAGS)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_photo_with_an_odd_tag_is_turned_upright(format, odd):
    lying = decode_image(saved(PIXELS, format), 16)
    content = saved(PIXELS, format, exif=exif(TURNED, *ODD_TAGS[odd]))
    assert np.array_equal(decode_image(content, 16), np.rot90(lying, -1))


@pytest.mark.parametrize("odd", ODD_METADATA)
def test_metadata_never_makes_a_sound_image_unreadable(odd):
    clean, content = ODD_METADATA[odd]
    assert np.array_equal(decode_image(content, 16), decode_image(clean, 16))


def test_odd_metadata_is_passed_over_quietly_in_a_data_set(tmp_path, raydg):
    for name, tags in ODD_TAGS.items():
        put(plain(tmp_path) / "art" / "dog" / name, saved(PIXELS, "JPEG", exif=exif(*tags)))
    status, out, errors = raydg("data", "check", tmp_path)
    assert (status, errors) == (0, "")
    assert f"{len(IMAGES) + len(ODD_TAGS)} images" in out


@pytest.mark.parametrize("kind", WHOLE)
def test_tiffs_of_scientific_programs(kind, caplog):
    assert np.array_equal(decode_image(WHOLE[kind], 16), PIXELS)
    assert not caplog.messages


@pytest.mark.parametrize("kind", IN_PART)
def test_dropped_pages_and_bands_are_named(kind, caplog):
    content, expected, word = IN_PART[kind]
    assert np.array_equal(decode_image(content, 16), expected)
    assert len(caplog.messages) == 1 and word in caplog.text


def test_a_photos_previews_are_no_pages(caplog):
    decode_image(saved(PIXELS, "MPO", **FRAMES), 16)
    assert not caplog.messages


def test_a_data_set_says_once_what_it_dropped_whenever_it_is_used(tmp_path, caplog, raydg):
    for name in "abcde":
        put(plain(tmp_path) / "art" / "dog" / f"{name}.tif", IN_PART["pages"][0])
    said = (
        "Only the first page or frame is read: "
        "art/dog/a.tif, art/dog/b.tif, art/dog/c.tif and 2 more."
    )
    for _ in ("decoded", "from the cache"):
        read_for(tmp_path)
    assert caplog.messages == [said, said]
    assert raydg("data", "check", tmp_path)[2] == f"warning: {said}\n"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (HEIC, "in the HEIC format"),
        (DICOM, "in the DICOM format"),
        (b"\xff\x0a" + bytes(9), "in the JPEG XL format"),
        (WHOLE["floats"][:-99], "cannot be read"),
        (tiff(FLOATS * 255, photometric="rgb"), "0 to 255, lie outside 0 to 1"),
        (tiff(PIXELS[..., 0].astype(np.int16) - 300), "lie outside 0 to 65535"),
        (ODD_METADATA["short resolution"][1][:-99], "cannot be read"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(content, reason):
    with pytest.raises(InputError, match=reason):
        decode_image(content, 16, Decoding(keep_truncated=True))


def test_images_of_a_foreign_format_are_never_passed_over(tmp_path, caplog):
    put(tmp_path / "art" / "dog" / "scan.dcm", DICOM)
    with pytest.raises(InputError, match="holds no images"):
        dataset_of(tmp_path)
    assert len(dataset_of(plain(tmp_path)).images) == len(IMAGES)
    said = "Left out, since raydg does not read DICOM: art/dog/scan.dcm. Convert them to PNG."
    assert caplog.messages == [said, said]
    put(tmp_path / "art" / "dog" / "IMG_1.HEIC", HEIC)
    with pytest.raises(InputError, match=r"IMG_1\.HEIC \(it is in the HEIC format"):
        dataset_of(tmp_path)


@pytest.mark.parametrize("lost", [2, 40])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_without_its_end_is_kept_if_asked(tmp_path, caplog, lost, progressive):
    whole = saved(np.tile(PIXELS, (4, 1, 1)), "JPEG", progressive=progressive, exif=exif(TURNED))
    cut = put(plain(tmp_path) / "art" / "dog" / "cut.jpg", whole[:-lost])
    with pytest.raises(InputError, match=r"cut\.jpg \(it is truncated; data\.keep_truncated=true"):
        dataset_of(tmp_path)
    dataset = read_for(tmp_path, keep_truncated=True)
    assert caplog.messages == ["Kept, though truncated: art/dog/cut.jpg."]
    kept = dataset.images[IMAGES.index(("art", "dog", "pic 0.png"))]
    assert np.array_equal(kept[:, 8:], decode_image(whole, 16)[:, 8:])
    assert np.array_equal(kept, decode_image(cut, 16, dataset.decoding))
