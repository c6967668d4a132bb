"""A decoded data set, as it lies in the node's cache."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from raydg.cache import entry_path
from raydg.data.cache.decode import ORDINARY, Decoding

# NumPy pads the header of images.npy to this length, whatever the number of images.
HEADER_BYTES = 128


@dataclass(frozen=True)
class Dataset:
    """Decoded images, with each one's class, domain and split."""

    fingerprint: str
    """A hash of the pixels, labels, domains and split, wherever the files were."""
    domains: list[str]
    classes: list[str]
    images: NDArray[np.uint8]
    """The pixels, as [images, size, size, 3]. They are memory-mapped, so runs share one copy."""
    labels: NDArray[np.int64]
    domain_ids: NDArray[np.int64]
    is_val: NDArray[np.bool_]
    decoding: Decoding = ORDINARY

    def counts(self) -> dict[str, int]:
        return {name: int((self.domain_ids == i).sum()) for i, name in enumerate(self.domains)}

    def besides(self, sources: Collection[str]) -> list[str]:
        """The domains that a run on these sources does not train on."""
        return [domain for domain in self.domains if domain not in sources]


def open_dataset(fingerprint: str) -> Dataset:
    folder = entry_path("data", fingerprint)
    names = json.loads((folder / "names.json").read_text(encoding="utf-8"))
    with np.load(folder / "index.npz") as index:
        return Dataset(
            fingerprint=fingerprint,
            domains=names["domains"],
            classes=names["classes"],
            images=np.load(folder / "images.npy", mmap_mode="r"),
            labels=index["labels"],
            domain_ids=index["domain_ids"],
            is_val=index["is_val"],
            decoding=Decoding(**names.get("decoding", {})),
        )


def content_fingerprint(folder: Path) -> str:
    """The checksum of a data set's files, which is also the name of its entry in the cache."""
    with (folder / "images.npy").open("rb") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        digest = hashlib.file_digest(file, "sha256")
    with (folder / "index.npz").open("rb") as file, np.load(file) as index:
        for column in ("labels", "domain_ids", "is_val"):
            digest.update(index[column].tobytes())
    digest.update((folder / "names.json").read_bytes())
    return digest.hexdigest()[:16]


def is_intact(fingerprint: str) -> bool:
    """Whether the entry is in this node's cache, with every value as it was written."""
    try:
        folder = entry_path("data", fingerprint)
        if content_fingerprint(folder) != fingerprint:
            return False
        dataset = open_dataset(fingerprint)
        images, side = dataset.images, dataset.images.shape[1]
        # The hash leaves out the header, which says how the pixels' bytes are laid out.
        return (
            (images.dtype, images.shape) == (np.uint8, (len(dataset.labels), side, side, 3))
            and images.flags.c_contiguous
            and (folder / "images.npy").stat().st_size == HEADER_BYTES + images.nbytes
        )
    except Exception:  # Damaged files make NumPy raise almost anything.
        return False
