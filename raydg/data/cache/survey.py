"""Decodes all of a data set's images at one bit depth, and records what that shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from raydg.data.cache.decode import NEARLY_BLACK, Decoding, Remarks, decode_samples
from raydg.data.layouts.samples import ImageReader, Sample, as_text, shown
from raydg.spec.data import DataSpec
from raydg.wording import counted

# These steps are so coarse that a depth reveals the camera, and next to nothing of any image.
_USUAL_DEPTHS = (8, 10, 12, 14, 16)


@dataclass(frozen=True)
class Scale:
    """The scale of the images that have more than 8 bits per value."""

    bit_depth: int
    images: int
    highest: int

    def __str__(self) -> str:
        return (
            f"Bit depth: {self.bit_depth}, so {2**self.bit_depth - 1:,} is white. The highest "
            f"value in {counted(self.images, 'image')} is {self.highest:,}."
        )


@dataclass(frozen=True)
class Survey:
    """What decoding some samples showed."""

    decoding: Decoding
    readable: dict[int, Remarks]
    """The remarks on each readable sample, by its index and in the samples' order."""
    unreadable: dict[str, str]
    """Why each of the other samples cannot be read, by its path."""
    warnings: list[str]


def survey_images(
    reader: ImageReader,
    samples: Sequence[Sample],
    data: DataSpec,
    size: int,
    store: Callable[[int, bytes], None] | None = None,
) -> Survey:
    """Decode every sample, and hand each readable one's index and pixels to `store`.

    Without `data.bit_depth`, images whose values need fewer than 16 bits are decoded a second time.
    """
    depth = data.bit_depth or _USUAL_DEPTHS[-1]
    decoding = Decoding(bit_depth=depth, keep_truncated=data.keep_truncated, resize=data.resize)
    readable, faults = {}, {}
    for index, pixels, remarks in decode_samples(reader, samples, size, decoding):
        if isinstance(pixels, str):
            faults[index] = pixels
        else:
            readable[index] = remarks
            if store:
                store(index, pixels.tobytes())
    needed = data.bit_depth or depth_for(r.peak for r in readable.values() if r.peak is not None)
    if needed != depth:
        at_that_depth = data.model_copy(update={"bit_depth": needed})
        return survey_images(reader, samples, at_that_depth, size, store)
    readable = dict(sorted(readable.items()))
    unreadable = {as_text(samples[index].path): faults[index] for index in sorted(faults)}
    return Survey(decoding, readable, unreadable, list(_warnings(samples, readable)))


def depth_for(peaks: Iterable[int]) -> int:
    """The least usual bit depth that holds these values, or 16 if there are no values."""
    peak = max(peaks, default=2 ** _USUAL_DEPTHS[-1] - 1)
    return next(depth for depth in _USUAL_DEPTHS if peak < 2**depth)


def _warnings(samples: Sequence[Sample], readable: dict[int, Remarks]) -> Iterator[str]:
    by_note = defaultdict(list)
    for index, remarks in readable.items():
        for note in remarks.notes:
            by_note[note].append(samples[index])
    dark = Counter(sample.domain for sample in by_note.pop(NEARLY_BLACK, []))
    sizes = Counter(sample.domain for sample in samples)
    if dark_domains := [domain for domain, count in dark.items() if 2 * count > sizes[domain]]:
        yield (
            f"Most images of {shown(dark_domains)} are nearly black. If their values use fewer "
            "bits than they are read with, set data.bit_depth."
        )
    for note, noted in by_note.items():
        yield f"{note}: {shown([sample.path for sample in noted])}."
