"""FAGT (Nguyen et al., 2023): the front-door mixture over AdaIN and Fourier views."""

from raydg.methods import Declaration
from raydg.methods.parts.front_door import (
    ETA,
    FrontDoor,
    alpha_param,
    mixture_params,
    nguyen_recipes,
)


class FAGT(FrontDoor):
    """Eq. 21. Its defaults are the released code's."""

    declares = Declaration(
        {"alpha": alpha_param(0.75), "eta": ETA, **mixture_params(beta=0.2)},
        adain=True,
        front_door=True,
        by_recipe=nguyen_recipes(alpha=0.45, beta=0.25),
        family="causal",
        reference="Nguyen et al., 2023, Causal Inference via Style Transfer",
        checked="Against its equations; under `fast-released`, same updates as the authors' code",
    )
