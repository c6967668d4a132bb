"""The fixed views of each image that the front door draws from when the backbone is frozen."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Literal, NamedTuple

from raydg.spec.document import SpecError
from raydg.spec.schema import Section, StyleSpec
from raydg.spec.space import Dimension, Range


class View(NamedTuple):
    """One way to redraw every image. Each costs a pass of the backbone."""

    kind: Literal["plain", "fourier", "adain"] = "plain"
    style: str = ""
    """The domain that the view's style images come from."""
    slot: int = 0
    alpha: float = 0.0


class ViewBank(Section):
    """The views whose features are cached: only those that a study's space can ask for."""

    per_source: int
    fourier_slots: int
    """In slot j, the mixing weight λ lies between j / `per_source` and (j + 1) / `per_source`."""
    alphas: list[float]

    def views(self, sources: Sequence[str]) -> list[View]:
        """All views, in the order in which their features follow those of the image itself."""
        fourier = product(sources, range(self.fourier_slots))
        adain = product(self.alphas, sources, range(self.per_source))
        return [
            *(View("fourier", source, slot) for source, slot in fourier),
            *(View("adain", source, slot, alpha) for alpha, source, slot in adain),
        ]


def plan_bank(style: StyleSpec, alpha: Dimension | None, eta: Dimension | None) -> ViewBank:
    """`alpha` and `eta` are the values that trials can have, or None if the method lacks one."""
    per_source, levels = max(1, style.reuse), sorted({0.0, *style.alphas})
    most_eta = max((high for _, high in _spans(eta)), default=0)
    needed = set()
    for low, high in _spans(alpha):
        if high > levels[-1]:
            raise SpecError(("style", "alphas"), f"α can be {high}, which is above all of these.")
        below, above = max(a for a in levels if a <= low), min(a for a in levels if a >= high)
        needed |= {level for level in levels[1:] if below <= level <= above}
    slots = math.ceil(most_eta * per_source)
    return ViewBank(per_source=per_source, fourier_slots=slots, alphas=sorted(needed))


def _spans(dimension: Dimension | None) -> list[tuple[float, float]]:
    if isinstance(dimension, Range):
        return [(dimension.low, dimension.high)]
    return [(float(value), float(value)) for value in dimension or []]
