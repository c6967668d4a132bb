"""Each image's features under a hash of its pixels, so that only a new image costs a pass.

An entry is a folder of shards. A shard holds the images that one worker computed in one go, is
named by its checksum and never changes, so writers need no lock.

After a change to the data, Fourier views are computed again in the style of a source whose style
images changed, and AdaIN views once the decoder has changed. Other weights, another size, precision
or type of device share nothing. Every batch is filled up to one size, so that on a CPU an image's
features do not depend on the images beside it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from raydg.atomic import atomically
from raydg.cache import ENTRY_PATTERN, Key, is_usable
from raydg.hashing import fingerprint_of
from raydg.spec.bank import View
from raydg.training.frozen.parts import VERSION, Extraction, unread_by

DIGEST_BYTES = 16
Found = dict[bytes, NDArray[np.float32]]


def digest_of(pixels: NDArray[np.uint8]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:DIGEST_BYTES]


@dataclass(frozen=True)
class Passes(Key[Found]):
    """All that a feature depends on besides its image. The data set is no part of that."""

    kind = "passes"
    extraction: Extraction
    view: View
    styles: str
    """A hash of the view's style images, if it has any."""
    arithmetic: str
    """The type of device, and the precision that `train.precision` comes to there."""
    version: int = VERSION

    def ignored(self) -> dict[str, Any]:
        unread = unread_by(self.view, self.extraction)
        # The other settings of the data act only through the pixels, which are hashed.
        unread["data"] = set(type(self.extraction.data).model_fields) - {"image_size"}
        unread["fingerprints"] |= {"data"}
        return {"extraction": unread}

    def read(self, file: Path) -> Found:
        with safe_open(file, "np") as shard:
            digests = map(bytes, shard.get_tensor("digests"))
            return dict(zip(digests, shard.get_tensor("features"), strict=True))

    def find(self, digests: Sequence[bytes]) -> Found:
        """Return the features of those images that the cache holds."""
        found: Found = {}
        for shard in self._shards_with(digests):
            if is_usable(shard):
                with suppress(FileNotFoundError):
                    held = self.read(shard)
                    # A copy lets the rest of the shard be freed.
                    found |= {digest: held[digest].copy() for digest in held.keys() & digests}
        return found

    def add(self, digests: Sequence[bytes], features: NDArray[np.float32]) -> None:
        table = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, DIGEST_BYTES)
        content = save({"digests": table, "features": np.ascontiguousarray(features)})
        with atomically(self.path / f"{fingerprint_of(content)}.safetensors") as draft:
            draft.write_bytes(content)

    def _shards_with(self, digests: Sequence[bytes]) -> Iterator[Path]:
        """The shards whose index names any of these images. `find` checks what they hold."""
        index, wanted = _index_of(self.path), np.sort(_prefixes(b"".join(digests)))
        names = sorted(shard.name for shard in self.path.glob(ENTRY_PATTERN))
        for name in names:
            if name not in index:
                try:
                    with safe_open(self.path / name, "np") as shard:
                        index[name] = _prefixes(shard.get_tensor("digests").tobytes())
                except (SafetensorError, FileNotFoundError, ValueError):
                    is_usable(self.path / name)  # This removes a damaged shard.
                    continue
            held = index[name]
            if (wanted.take(wanted.searchsorted(held), mode="clip") == held).any():
                yield self.path / name


@lru_cache(maxsize=32)
def _index_of(folder: Path) -> dict[str, NDArray[np.uint64]]:
    """A process reads each shard's digests once, and keeps 8 bytes of each."""
    return {}


def _prefixes(digests: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(digests, np.uint64)[:: DIGEST_BYTES // 8].copy()
