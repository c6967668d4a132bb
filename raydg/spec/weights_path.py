"""`FILE#NAME`: one of the networks in a weights file."""

import os


def file_and_network(weights: str) -> tuple[str, str | None]:
    """Split `FILE#NAME`, which names one of the networks in a file, unless `#` is in the path."""
    file, mark, network = weights.rpartition("#")
    whole_exists = os.path.exists(weights)  # noqa: PTH110 (never raises)
    named = mark and not whole_exists and os.path.isfile(os.path.expanduser(file))  # noqa: PTH111, PTH113
    return (file, network) if named else (weights, None)
