"""FAGT-CCM, raydg's own: both front doors in one trainer, so that all five parameters act."""

from dataclasses import replace

from torch import Tensor

from raydg.methods import Batch
from raydg.methods.ccm import CCM
from raydg.methods.fagt import FAGT


class FAGTCCM(CCM, FAGT):
    """CCM with FAGT's loss as L_teach. It predicts by FAGT's mixture through F'."""

    declares = replace(
        CCM.declares,
        params=FAGT.declares.params | CCM.declares.params,
        adain=True,
        front_door=True,
        by_recipe={**FAGT.declares.by_recipe, **CCM.declares.by_recipe},
        reference="raydg's own",
        checked="Against the sum of FAGT's and CCM's losses",
    )

    def teach(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = self.view_features(batch)
        return self.front_door_loss(features, batch.labels), features[0]
