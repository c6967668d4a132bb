"""Write the files that `open_dataset` reads, without holding the images in memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from raydg.data.cache.dataset import content_fingerprint
from raydg.data.cache.decode import ORDINARY, Decoded, Decoding, Remarks, decode_samples
from raydg.data.cache.rows import Rows
from raydg.data.layouts.listing import Listing
from raydg.data.layouts.samples import as_text


def write_dataset(
    folder: Path,
    listing: Listing,
    rows: Rows,
    size: int,
    decoding: Decoding = ORDINARY,
    remarks: dict[int, Remarks] | None = None,
) -> tuple[str, dict[str, str]]:
    """Return the content's fingerprint, and why each image that was left out is unreadable."""
    with (folder / "images.npy").open("w+b") as file:
        decoded = decode_samples(listing.reader, rows.samples, size, decoding, remarks)
        faults = _write_images(file, decoded, len(rows.samples), size)

    kept = [sample for row, sample in enumerate(rows.samples) if row not in faults]
    class_ids = {name: i for i, name in enumerate(listing.classes)}
    domain_ids = {name: i for i, name in enumerate(listing.domains)}
    labels = np.array([class_ids[sample.label] for sample in kept], "<i8")
    domains = np.array([domain_ids[sample.domain] for sample in kept], "<i8")
    is_val = np.delete(rows.is_val, list(faults))
    np.savez(folder / "index.npz", labels=labels, domain_ids=domains, is_val=is_val)
    names: dict[str, object] = {"domains": listing.domains, "classes": listing.classes}
    if decoding != ORDINARY:  # Ordinary data keeps the fingerprint that stored searches record.
        names["decoding"] = decoding.model_dump(exclude_defaults=True)
    (folder / "names.json").write_bytes(json.dumps(names).encode())
    skipped = {as_text(rows.samples[row].path): faults[row] for row in sorted(faults)}
    return content_fingerprint(folder), skipped


def _write_header(file: BinaryIO, count: int, size: int) -> int:
    """NumPy pads the header so that its length does not depend on `count`."""
    file.seek(0)
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, size, size, 3)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.tell()


def _write_images(
    file: BinaryIO, decoded: Iterator[Decoded], total: int, size: int
) -> dict[int, str]:
    length = size * size * 3
    start = _write_header(file, total, size)
    faults = {}
    for row, pixels in decoded:
        if isinstance(pixels, str):
            faults[row] = pixels
        else:
            file.seek(start + row * length)
            file.write(pixels.tobytes())

    first_gap = min(faults, default=total)
    later = (row for row in range(first_gap, total) if row not in faults)
    for new_row, row in enumerate(later, first_gap):
        file.seek(start + row * length)
        image = file.read(length)
        file.seek(start + new_row * length)
        file.write(image)
    file.truncate(start + (total - len(faults)) * length)
    _write_header(file, total - len(faults), size)
    return faults
