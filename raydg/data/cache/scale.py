"""One scale for all of a data set's images, and what a user should know of their decoding."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from raydg.data.cache.decode import NEARLY_BLACK, Decoding, Remarks
from raydg.data.layouts.samples import Sample
from raydg.spec.data import DataSpec
from raydg.wording import counted, printable, some_of

# These steps are so coarse that a depth reveals the camera, and next to nothing of any image.
USUAL_DEPTHS = (8, 10, 12, 14, 16)
Result = TypeVar("Result")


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
    """What decoding a whole data set showed."""

    decoding: Decoding
    scale: Scale | None
    warnings: list[str]
    remarks: dict[int, Remarks]
    """By the index of each readable sample."""


def at_one_scale(
    data: DataSpec,
    samples: Sequence[Sample],
    decode_all: Callable[[Decoding, dict[int, Remarks]], Result],
) -> tuple[Result, Survey]:
    """Call `decode_all`, and again if that shows the images to need another bit depth."""
    remarks: dict[int, Remarks] = {}
    depth = data.bit_depth or USUAL_DEPTHS[-1]
    decoding = Decoding(bit_depth=depth, keep_truncated=data.keep_truncated, resize=data.resize)
    result = decode_all(decoding, remarks)
    peaks = {row: seen.peak for row, seen in remarks.items() if seen.peak is not None}
    if not data.bit_depth and (needed := depth_for(peaks.values())) != depth:
        depth, remarks = needed, {}
        decoding = decoding.model_copy(update={"bit_depth": depth})
        result = decode_all(decoding, remarks)
    scale = Scale(depth, len(peaks), max(peaks.values())) if peaks else None
    return result, Survey(decoding, scale, list(_warnings(samples, remarks)), remarks)


def depth_for(peaks: Iterable[int]) -> int:
    """The least usual bit depth that holds these values. With none, a 16-bit file uses all 16."""
    peak = max(peaks, default=2 ** USUAL_DEPTHS[-1] - 1)
    return next(depth for depth in USUAL_DEPTHS if peak < 2**depth)


def _warnings(samples: Sequence[Sample], remarks: dict[int, Remarks]) -> Iterator[str]:
    noted = defaultdict(list)
    for row in sorted(remarks):
        for note in remarks[row].notes:
            noted[note].append(samples[row])
    dark = Counter(sample.domain for sample in noted.pop(NEARLY_BLACK, []))
    sizes = Counter(sample.domain for sample in samples)
    if domains := [printable(name) for name, count in dark.items() if 2 * count > sizes[name]]:
        yield (
            f"Most images of {some_of(domains)} are nearly black. If their values use fewer bits "
            "than they are read with, set data.bit_depth."
        )
    for note, own in noted.items():
        yield f"{note}: {some_of([_named(sample) for sample in own])}."


def _named(sample: Sample) -> str:
    return printable(sample.path)
