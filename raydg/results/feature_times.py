"""The time that a search's commands spent on frozen features. What the cache had took none."""

from pydantic import BaseModel, TypeAdapter

from raydg.results.folder import Folder
from raydg.spec.run import Fingerprints

FILE = "feature-times.json"


class FeatureTime(BaseModel):
    """One kind of view, on one backbone at one image size."""

    seconds: float = 0.0
    seconds_per_image: float | None = None
    """That of the fastest part, since a worker's first part also loads the backbone."""


_TIMES = TypeAdapter(dict[str, dict[str, FeatureTime]])


def feature_times(folder: Folder, fingerprints: Fingerprints) -> dict[str, FeatureTime]:
    """One backbone's times, by the kind of view."""
    return _read(folder).get(fingerprints.of_features, {})


def add_feature_time(
    folder: Folder, fingerprints: Fingerprints, kind: str, seconds: float, images: int
) -> None:
    """`images` counts those that went through the backbone in these `seconds`."""
    if not images:
        return
    times = _read(folder)
    time = times.setdefault(fingerprints.of_features, {}).setdefault(kind, FeatureTime())
    time.seconds += seconds
    time.seconds_per_image = min(seconds / images, time.seconds_per_image or seconds)
    folder.write(FILE, _TIMES.dump_json(times))


def _read(folder: Folder) -> dict[str, dict[str, FeatureTime]]:
    """No score depends on this file, so one that is missing or damaged counts as empty."""
    try:
        return _TIMES.validate_json(folder.read(FILE))
    except (OSError, ValueError):
        return {}
