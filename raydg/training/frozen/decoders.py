"""The decoders behind cached views. Training one again need not give the same bytes, and would
then make all its views anew, so the cache remembers which one a search trained. No torch."""

from contextlib import suppress
from pathlib import Path

from raydg.atomic import atomically
from raydg.cache import cache_root, entry_path, is_usable
from raydg.hashing import fingerprint_of
from raydg.spec.run import DecoderConfig


def remember_decoder(config: DecoderConfig, fingerprint: str) -> None:
    with atomically(_pointer(config)) as draft:
        draft.write_text(fingerprint)


def remembered_decoder(config: DecoderConfig) -> str | None:
    return decoder_named_in(_pointer(config))


def decoder_named_in(pointer: Path) -> str | None:
    """None if the pointer or its decoder is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        if is_usable(entry_path("decoders", fingerprint := pointer.read_text())):
            return fingerprint
    return None


def _pointer(config: DecoderConfig) -> Path:
    split = config.reading.data.model_dump(include={"split", "val_fraction", "split_seed"})
    prints, held_out = config.fingerprints, {config.reading.holdout, *config.reading.targets}
    copies = [prints.copies, sorted(filter(None, held_out))] if prints.copies else []
    name = fingerprint_of([config.key, prints.data, split, *copies])
    return cache_root() / "decoders" / f"{name}.ref"
