"""CCM (Miao et al., 2022): the contrastive causal model, with a queue of averaged features."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.images import ImageSet
from raydg.errors import InputError
from raydg.methods import Batch, Declaration, Method, Optimizers, Param, Protocol, Range, Setup
from raydg.methods.parts.causal_head import CausalHead
from raydg.spec.limits import MAX_QUEUE
from raydg.spec.space import Params


def _derived(protocol: Protocol) -> Params:
    """`queue_size` defaults to the paper's 4 × batch × sources. With `convnet`, `temperature`
    defaults to 0.07·√(2048/d), which gives its d features the paper's range of similarities."""
    train = protocol.train
    defaults: Params = {"queue_size": 4 * train.batch_size * protocol.sources}
    if train.backbone == "convnet":  # At 0.07, L_CS outweighs L_teach there and kills the ReLUs.
        features = train.width * (protocol.image_size // 16) ** 2
        defaults["temperature"] = round(0.07 * math.sqrt(2048 / features), 3)
    return defaults


class CCM(Method):
    """CCM trains as in the paper's Algorithm 1."""

    declares = Declaration(
        {
            "queue_size": Param(
                384,
                low=1,
                high=MAX_QUEUE,
                search=Range(low=96, high=3072, log=True),
                costly=True,
                meaning="Features in the knowledge queue",
            ),
            "temperature": Param(0.07, low=0, open_low=True, meaning="τ, of the similarities"),
            "l_teach": Param(True, meaning="Whether the loss has the term L_teach"),
            "l_learn": Param(True, meaning="The same for L_learn"),
            "l_cs": Param(True, meaning="The same for L_CS"),
            "as_released": Param(
                False, meaning="Whether to follow the authors' code where it departs from the paper"
            ),
        },
        averages=True,
        single_domain_batches=True,
        by_recipe={"ccm-released": {"as_released": True}},
        derived=_derived,
        family="causal",
        reference="Miao et al., 2022, Domain Generalization via Contrastive Causal Learning",
        checked="Against its equations; under `ccm-released`, same updates as the authors' code",
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.terms = [name for name in ("l_teach", "l_learn", "l_cs") if self.params[name]]
        if not self.terms:
            raise InputError("l_teach, l_learn and l_cs are all off, so nothing would train.")
        self.as_released: bool = self.params["as_released"]
        width, size = self.network.classifier.in_features, self.params["queue_size"]
        self.head = CausalHead(width, size, self.params["temperature"], self.as_released)
        assert self.average
        self.average.warms_up = not self.as_released

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        super().attach(train, arrays)
        if self.as_released:  # The queue starts full of random directions, labelled 0, 1, 2, …
            weight, size = self.network.classifier.weight, self.head.queue_size
            keys = F.normalize(torch.randn(size, weight.shape[1], generator=self.generator), dim=1)
            self.head.push(keys.to(weight.device), torch.arange(size, device=weight.device))

    def teach(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """L_teach (Eq. 1), and the features F(x)."""
        features = self.network.features(batch.images)
        return F.cross_entropy(self.network.classify(features), batch.labels), features

    def loss(self, batch: Batch) -> Tensor:
        """The whole loss, Eq. 10."""
        l_teach, features = self.teach(batch)
        losses = self.head.losses(features, batch.labels, self.network.classifier)
        losses["l_teach"] = l_teach
        if self.config.train.weights == "none" and not self.as_released:
            # Until L_teach has shaped them, L_CS drives random features onto one ReLU.
            losses["l_cs"] = losses["l_cs"] * min(1, 2 * self.progress) ** 2
        return torch.stack([losses[name] for name in self.terms]).sum()

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        if self.as_released:  # F' moves before the step, so prediction lags by one update.
            super().after_step(batch)
        return super().step_optimizers(batch, optimizers)

    def after_step(self, batch: Batch) -> None:
        # The queue gets features of F' as it was before this step, as in Algorithm 1.
        features = self.features(batch.images)
        if self.as_released:
            self.head.push(F.dropout(features, self.network.dropout), batch.labels)
        else:
            self.head.push(features, batch.labels)
            super().after_step(batch)

    def fill_memory(self) -> None:
        weight, size = self.network.classifier.weight, self.head.queue_size
        features = torch.rand(size, weight.shape[1], device=weight.device)
        self.head.push(features, weight.new_zeros(size, dtype=torch.long))

    def classify(self, features: Tensor) -> Tensor:
        """CCM predicts C(F'(x)); `train.average` averages C as well."""
        if self.config.train.average:
            return super().classify(features)
        return self.network.classify(features)
