"""FAST (Nguyen et al., 2023): the front-door mixture over AdaIN views."""

from raydg.methods import Declaration
from raydg.methods.parts.front_door import FrontDoor, alpha_param, mixture_params, nguyen_recipes


class FAST(FrontDoor):
    """Eq. 18. Its defaults are the middle of Table 4's ranges."""

    declares = Declaration(
        {"alpha": alpha_param(0.7), **mixture_params(beta=0.35)},
        adain=True,
        front_door=True,
        by_recipe=nguyen_recipes(alpha=0.5, beta=0.45),
        family="causal",
        reference="Nguyen et al., 2023, Causal Inference via Style Transfer",
        checked="Against its equations; under `fast-released`, same updates as the authors' code",
    )
