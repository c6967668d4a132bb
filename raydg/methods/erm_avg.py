"""ERM that predicts with a moving average of its weights. The control for methods that do too."""

from raydg.methods import Declaration
from raydg.methods.erm import ERM


class AveragedERM(ERM):
    """This class needs no code, since `Method` keeps the average and predicts with it."""

    declares = Declaration(
        averages=True,
        family="weight averaging",
        reference="Arpit et al., 2022, Ensemble of Averages",
        checked="Against its equations",
    )
