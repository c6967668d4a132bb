"""Writes the files that `open_dataset` reads, without holding the images in memory."""

import json
from pathlib import Path

import numpy as np

from raydg.data.cache.dataset import HEADER_BYTES
from raydg.data.cache.decode import ORDINARY
from raydg.data.cache.rows import Rows
from raydg.data.cache.survey import Survey, survey_images
from raydg.data.layouts.listing import Listing
from raydg.spec.data import DataSpec


def write_dataset(folder: Path, listing: Listing, rows: Rows, data: DataSpec) -> Survey:
    """Write the readable rows into `folder`, and return what decoding them showed."""
    survey = _write_images(folder / "images.npy", listing, rows, data)
    kept = list(survey.readable)
    class_ids = {name: i for i, name in enumerate(listing.classes)}
    domain_ids = {name: i for i, name in enumerate(listing.domains)}
    np.savez(
        folder / "index.npz",
        labels=np.array([class_ids[rows.samples[row].label] for row in kept], "<i8"),
        domain_ids=np.array([domain_ids[rows.samples[row].domain] for row in kept], "<i8"),
        is_val=rows.is_val[kept],
    )
    names: dict[str, object] = {"domains": listing.domains, "classes": listing.classes}
    # Ordinary data must keep the fingerprint that stored searches record.
    if survey.decoding != ORDINARY:
        names["decoding"] = survey.decoding.model_dump(exclude_defaults=True)
    (folder / "names.json").write_bytes(json.dumps(names).encode())
    return survey


def _write_images(path: Path, listing: Listing, rows: Rows, data: DataSpec) -> Survey:
    size = data.image_size
    length = size * size * 3
    with path.open("w+b") as file:

        def store(row: int, pixels: bytes) -> None:
            file.seek(HEADER_BYTES + row * length)
            file.write(pixels)

        survey = survey_images(listing.reader, rows.samples, data, size, store)
        # The images arrive in any order, so the gaps of unreadable ones are closed afterwards.
        for new_row, row in enumerate(survey.readable):
            if new_row != row:
                file.seek(HEADER_BYTES + row * length)
                store(new_row, file.read(length))
        count = len(survey.readable)
        file.truncate(HEADER_BYTES + count * length)
        file.seek(0)
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, size, size, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    return survey
