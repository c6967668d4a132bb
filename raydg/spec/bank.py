"""The kinds of view that a front door uses, and its bank of them when the backbone is frozen.

With S sources and R = `style.reuse` (at least 1), the bank has S × R Fourier views of an image,
with λ spread evenly over [0, 1]. A trial draws λ from U(0, η), and takes that source's nearest view
with λ ≤ η, or else the image itself. So below η = 1/R, η acts more weakly than on fresh views.
AdaIN has S × R views at each of `style.alphas`, for each decoder, and a trial draws the level just
below α or just above, so that their mean is α. A kind that needs no style has its K views, or its
one. Style images are 64 of each source, and no run reads a view whose style or decoder comes from a
domain that it holds out.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

from pydantic import Field

from raydg.errors import InputError
from raydg.spec.document import SpecError
from raydg.spec.limits import MAX_K
from raydg.spec.names import match_name
from raydg.spec.schema import Section, StyleSpec
from raydg.spec.space import Dimension, Param, Range, Space, nearest, values_of

STYLED = {"adain": "alpha", "fourier": "eta"}
"""The kinds that read a style image, each with the parameter that gives its strength."""


@dataclass(frozen=True)
class KindSet(Param):
    """The parameter `kinds`, whose value is some of its `choices` joined by `+`."""

    fixed: Collection[str] = ()
    """These kinds give one view of an image, whatever K is."""
    own: Collection[str] = ()
    """These kinds come from the user's file."""

    def value(self, typed: Any) -> str:
        names = typed if isinstance(typed, list) else re.split(r"\s*[+,]\s*", str(typed).strip())
        chosen = {match_name(str(name), self.choices, "kind of view") for name in names}
        if not chosen:
            raise InputError("a set of kinds cannot be empty. Without views, use the method erm.")
        return "+".join(kind for kind in self.choices if kind in chosen)


def kinds_in(params: Mapping[str, Any]) -> list[str]:
    """A front door's kinds: those of `kinds`, or else those whose strength it has."""
    if "kinds" in params:
        return str(params["kinds"]).split("+")
    return [kind for kind, strength in STYLED.items() if strength in params]


def kinds_within(reach: Space) -> list[str]:
    """Every kind that a trial can have. `reach` holds the values of each parameter."""
    trials = [{"kinds": one} for one in values_of(reach["kinds"])] if "kinds" in reach else [reach]
    return list(dict.fromkeys(kind for trial in trials for kind in kinds_in(trial)))


class View(NamedTuple):
    """One way to redraw every image. Each costs a pass of the backbone."""

    kind: str = "plain"
    style: str = ""
    """The domain that the view's style images come from, if it has any."""
    slot: int = 0
    alpha: float = 0.0
    code: str | None = None
    """The fingerprint of the user's file, if that defines the kind."""


class ViewBank(Section):
    """The views whose features are cached: only those that a study's space can ask for."""

    per_source: int
    fourier_slots: int
    """In slot j, the mixing weight λ lies between j / `per_source` and (j + 1) / `per_source`."""
    alphas: list[float]
    unstyled: dict[str, int] = Field(default_factory=dict)
    """The number of views of each kind that reads no style image."""
    own: tuple[str, ...] = ()
    """The kinds that come from the user's file."""

    def for_trial(self, params: Mapping[str, Any]) -> Self:
        """The part that one trial reads, so that neither it nor its model pays for other kinds."""
        kinds = kinds_in(params)
        unstyled = {
            kind: min(count, params["k"]) for kind, count in self.unstyled.items() if kind in kinds
        }
        used = {
            "fourier_slots": self.fourier_slots if "fourier" in kinds else 0,
            "alphas": self.alphas if "adain" in kinds else [],
            "unstyled": unstyled,
        }
        return self.model_copy(update=used)

    def views(self, sources: Sequence[str], code: str | None = None) -> list[View]:
        """All views, in the order in which their features follow those of the image itself."""
        fourier = product(sources, range(self.fourier_slots))
        adain = product(self.alphas, sources, range(self.per_source))
        return [
            *(View("fourier", source, slot) for source, slot in fourier),
            *(View("adain", source, slot, alpha) for alpha, source, slot in adain),
            *(
                View(kind, slot=slot, code=code if kind in self.own else None)
                for kind, count in self.unstyled.items()
                for slot in range(count)
            ),
        ]


def plan_bank(style: StyleSpec, reach: Space, declared: Param | None = None) -> ViewBank:
    """`reach` holds the values that trials can have. `declared` is the method's `kinds`, if any."""
    kinds = kinds_within(reach)
    alpha, eta = (reach[strength] if kind in kinds else None for kind, strength in STYLED.items())
    per_source, levels = max(1, style.reuse), sorted({0.0, *style.alphas})
    most_eta = max((high for _, high in _spans(eta)), default=0)
    needed = set()
    for low, high in _spans(alpha):
        if high > levels[-1]:
            raise SpecError(("style", "alphas"), f"α can be {high}, which is above all of these.")
        below, above = max(a for a in levels if a <= low), min(a for a in levels if a >= high)
        needed |= {level for level in levels[1:] if below <= level <= above}
    slots = math.ceil(most_eta * per_source)
    bank = ViewBank(per_source=per_source, fourier_slots=slots, alphas=sorted(needed))
    if not isinstance(declared, KindSet):
        return bank
    most = nearest(reach["k"], MAX_K)
    unstyled = {
        kind: 1 if kind in declared.fixed else most
        for kind in declared.choices
        if kind in kinds and kind not in STYLED
    }
    return bank.model_copy(update={"unstyled": unstyled, "own": tuple(declared.own)})


def _spans(dimension: Dimension | None) -> list[tuple[float, float]]:
    if isinstance(dimension, Range):
        return [(dimension.low, dimension.high)]
    return [(float(value), float(value)) for value in dimension or []]
