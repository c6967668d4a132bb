"""FAFT (Nguyen et al., 2023): the front-door mixture over Fourier views."""

from raydg.methods import Declaration
from raydg.methods.parts.front_door import ETA, FrontDoor, mixture_params, nguyen_recipes


class FAFT(FrontDoor):
    """Eq. 20. Its defaults are the middle of Table 4's ranges."""

    declares = Declaration(
        {"eta": ETA, **mixture_params(beta=0.35)},
        front_door=True,
        by_recipe=nguyen_recipes(beta=0.45),
        family="causal",
        reference="Nguyen et al., 2023, Causal Inference via Style Transfer",
        checked="Against its equations; under `fast-released`, same updates as the authors' code",
    )
