"""Whether searches ran on the same images. If not, their difference is not their methods'."""

from collections.abc import Sequence
from itertools import combinations

from raydg.analysis.selection.search_study import searches
from raydg.analysis.selection.study import Choice
from raydg.results.manifest import Manifest
from raydg.spec.data import DataSpec

_READING = {"image_size", "resize", "bit_depth", "keep_truncated", "val_fraction", "split_seed"}


def why_incomparable(block: Sequence[Choice]) -> str:
    manifests = {str(s.folder): s.manifest for s in searches(choice.study for choice in block)}
    for one, other in combinations(manifests, 2):
        if not _same_images(manifests[one], manifests[other]):
            return (
                f"{one} and {other} ran on different images, so their methods cannot be compared. "
                "Search both on the same data."
            )
    return ""


def _same_images(one: Manifest, other: Manifest) -> bool:
    if one.data.identity and other.data.identity:
        return one.data.identity == other.data.identity
    # Format 1 has only the fingerprint, which also depends on how the images were read.
    first, second = (DataSpec(**m.spec["data"]).model_dump(include=_READING) for m in (one, other))
    if first == second:
        return one.data.fingerprint == other.data.fingerprint
    return (one.data.domains, one.data.classes) == (other.data.domains, other.data.classes)
