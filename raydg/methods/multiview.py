"""raydg's own: the front door's mixture over any set of kinds of view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from raydg.errors import InputError
from raydg.methods import Declaration, ViewKind
from raydg.methods.parts.front_door import ETA, FrontDoor, alpha_param, mixture_params
from raydg.spec.bank import KindSet
from raydg.spec.space import Value
from raydg.style.kinds import KINDS
from raydg.style.views import Kind

# Crops spoil digits and new colours spoil a task about colour, so some sets lack each of them.
_SETS = ["camera+zoom+levels", "camera", "crop+zoom", "colour+levels"]
_MIXTURE = mixture_params(beta=0.17)  # The image weighs as much as each of its five views.


def _kind_set(kinds: Mapping[str, Kind]) -> KindSet:
    """The default has a user's own kinds too, and the search tries them alone and without."""
    own = [name for name in kinds if name not in KINDS]
    default = "+".join([_SETS[0], *own])
    sets: list[Value] = [default, "+".join(own), _SETS[0]] if own else [*_SETS]
    return KindSet(
        default,
        choices=list(kinds),
        search=sets,
        fixed=[name for name, k in kinds.items() if isinstance(k, ViewKind) and not k.is_random],
        own=own,
        meaning="The kinds of view, joined by `+`",
    )


class Multiview(FrontDoor):
    """With kinds that need no style image, this is close kin to test-time augmentation."""

    declares = Declaration(
        {
            "kinds": _kind_set(KINDS),
            **_MIXTURE,
            "front_door": replace(_MIXTURE["front_door"], default="prediction"),
            "alpha": replace(alpha_param(0.75), search=None),
            "eta": replace(ETA, search=None),
        },
        front_door=True,
        family="causal",
        reference="raydg's own",
        checked="Against FAST, FAFT and FAGT, which it equals with their kinds",
    )

    @classmethod
    def with_kinds(cls, added: Sequence[type]) -> type:
        """The method that a file of kinds stands for."""
        kinds = dict(cls.kinds)
        for kind in added:
            name = kind.__name__.lower()
            if not issubclass(kind, ViewKind) or kind.__abstractmethods__:
                raise InputError(f"{kind.__name__} must subclass ViewKind and define `redraw`.")
            if name in kinds or name == "plain":
                raise InputError(f"The kind of view {name!r} exists. Rename {kind.__name__}.")
            kinds[name] = kind()
        declares = replace(cls.declares, params=cls.declares.params | {"kinds": _kind_set(kinds)})
        members = {"declares": declares, "kinds": kinds, "__module__": added[0].__module__}
        return type(cls.__name__, (cls,), members)
