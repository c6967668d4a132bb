"""Searching the bytes of a model or an export for what it must not hold."""

import zipfile
from pathlib import Path

import numpy as np
import torch

from raydg.cache import cache_root
from raydg.data.cache.dataset import open_dataset


def content_of(path):
    if path.suffix != ".pt2":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return path.read_bytes() + b"".join(map(archive.read, archive.namelist()))


def images_in(content, config):
    """How many of the run's images have a line in `content`, as bytes or floats, in any layout."""

    def lines(image):
        for pixels in (image, image.astype(np.float32) / np.float32(255)):
            for layout in (pixels.reshape(len(image), -1), pixels[:, :, 0]):
                line = max(layout, key=lambda line: len(set(line.tolist())))
                if len(set(line.tolist())) > 5:  # A plain line could be anything's.
                    yield line.tobytes()

    images = open_dataset(config.fingerprints.data).images[::5]
    return sum(any(line in content for line in lines(image)) for image in images)


def assert_private(path, config):
    content = content_of(path)
    places = [Path(__file__).parents[2], Path(torch.__file__).parents[1], path.parent, cache_root()]
    data = [config.data.root, f'"{config.data.name}"', config.fingerprints.data]
    of_target = [*config.held_out, "test_acc", "target/"]
    for text in [*map(str, places), '.py"', ".py:", *data, *of_target]:
        assert text.encode() not in content, text
    assert images_in(content, config) == 0
