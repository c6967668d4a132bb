"""FACT (Xu et al., 2021): Fourier augmentation, and consistency with a mean teacher.

Each image `x` gets one Fourier view `v`, clamped to [0, 1]. The student predicts.

    loss = ½·[CE(x) + CE(v)] + w·ramp·[KL(teacher(x) ‖ student(v)) + KL(teacher(v) ‖ student(x))]
    ramp = exp(-5·(1 - min(1, 10t))²)        t is the share of training done

Against the released code for PACS:

- The partner is any training image, not augmented, and gives only its amplitude. There it is
  augmented, from a random source, and trained on too, with its own view.
- The teacher's BatchNorm uses the averaged running statistics, not the batch's.
- The teacher warms up as every moving average here does, not by `1 - 1/(step + 1)`.
- The ramp goes by step over the first tenth, not by epoch over 5 of 50.
- Training follows the spec's recipe. Theirs has batch 16, Nesterov SGD and resized crops.
"""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.images import ImageSet, to_device
from raydg.methods import Batch, Declaration, Method, Param, Range
from raydg.methods.parts.front_door import ETA
from raydg.spec.methods import EMA_MOMENTUM
from raydg.style.draws import draw_styles
from raydg.style.kinds.fourier import fourier_views

_RAMP_UP = 0.1  # This share of the training run is the paper's five epochs of fifty.


def consistency(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """The divergence of the student's softened prediction from the teacher's."""
    log_p, log_q = ((logits / temperature).log_softmax(dim=1) for logits in (student, teacher))
    return F.kl_div(log_p, log_q, reduction="batchmean", log_target=True)


class FACT(Method):
    """The teacher is the student's moving average."""

    declares = Declaration(
        {
            "eta": ETA,
            "consistency_weight": Param(
                2.0, low=0, search=Range(low=0.2, high=200.0, log=True), meaning="w"
            ),
            "consistency_temperature": Param(
                10.0, low=0, open_low=True, meaning="Softens both sides of a divergence"
            ),
            "ema_momentum": replace(EMA_MOMENTUM, default=0.9995),
        },
        averages=True,
        cannot_freeze="it mixes the pixels of its images afresh at each step",
        family="augmentation",
        reference="Xu et al., 2021, A Fourier-based Framework for Domain Generalization",
        checked="Against its equations",
    )

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        self._train = train

    def loss(self, batch: Batch) -> Tensor:
        assert self.average
        n = len(batch.images)
        styles = self._train.take(draw_styles(self._train, n, 1, "random", self.generator)[0])
        lam = self.params["eta"] * torch.rand(1, n, generator=self.generator)
        mixed = fourier_views(batch.images, styles[None], to_device(lam, styles.device))
        images = torch.cat([batch.images, mixed[0].clamp(0, 1)])
        student = self.network(images)
        # The roll pairs each original with the teacher's output on its view, and the reverse.
        teacher = self.average.network(images).roll(n, dims=0)
        ramp = math.exp(-5 * (1 - min(self.progress / _RAMP_UP, 1)) ** 2)
        # Twice the mean is the sum of the two halves' divergences.
        agreement = 2 * consistency(student, teacher, self.params["consistency_temperature"])
        supervised = F.cross_entropy(student, batch.labels.repeat(2))
        return supervised + ramp * self.params["consistency_weight"] * agreement

    def features(self, images: Tensor) -> Tensor:
        """The student predicts, unless `train.average` asks for the teacher."""
        if self.config.train.average:
            return super().features(images)
        return self.network.features(images)

    def classify(self, features: Tensor) -> Tensor:
        if self.config.train.average:
            return super().classify(features)
        return self.network.classify(features)
