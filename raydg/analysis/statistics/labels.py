"""Which labels the answers on held-out domains speak against."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raydg.analysis.sources.held_out import HeldOut

_NEIGHBOURS = 10
_LEAST_PROBABILITY = 1e-6


def suspected_labels(domains: Sequence[HeldOut]) -> pd.DataFrame:
    """The rows of `HeldOut.images` whose label has less than half of the support, least first."""
    images = pd.concat(
        one.images.assign(support=support(one.probabilities, one.images.label.to_numpy()))
        for one in domains
    )
    suspects = images[(images.predicted != images.label) & (images.support < 0.5)]
    return suspects.sort_values("support", kind="stable")


def support(probabilities: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """The mean of a label's probability and its share among the domain's most similar answers.

    A model can mistake a whole class at a new site. Those images then agree with each other, while
    a wrong label stands alone among images that were answered alike.
    """
    from sklearn.neighbors import NearestNeighbors

    own = probabilities[np.arange(len(labels)), labels].astype(float)
    count = min(_NEIGHBOURS, len(labels) - 1)
    if not count:
        return own
    points = np.log(probabilities + _LEAST_PROBABILITY)
    points -= points.mean(axis=1, keepdims=True)
    neighbours = NearestNeighbors(n_neighbors=count).fit(points).kneighbors(return_distance=False)
    # A small class cannot fill all the places.
    possible = (np.bincount(labels)[labels] - 1).clip(1, count)
    return np.asarray(own + (labels[neighbours] == labels[:, None]).sum(axis=1) / possible) / 2
