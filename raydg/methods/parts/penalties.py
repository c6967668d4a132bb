"""What methods with a penalty across sources share: each source's risk, and a warm-up."""

import torch.nn.functional as F
from torch import Tensor

from raydg.data.feed.batches import Batch
from raydg.methods.parts.base import Method, Setup
from raydg.methods.parts.optimizers import Optimizers


def source_risks(logits: Tensor, labels: Tensor, sources: int) -> Tensor:
    """The mean cross-entropy of each source, as [sources]."""
    return F.cross_entropy(logits, labels, reduction="none").view(sources, -1).mean(dim=1)


def logit_gradients(logits: Tensor, labels: Tensor) -> Tensor:
    """The gradient of each image's cross-entropy by its logits, as [n, classes]."""
    return logits.softmax(dim=1) - logits.new_zeros(logits.shape).scatter(1, labels[:, None], 1.0)


class LatePenalty(Method):
    """A method whose penalty takes its full weight only after a warm-up.

    The optimiser starts afresh when the warm-up ends, since the gradients then jump in size.
    """

    warmup_param: str
    """The parameter that holds the warm-up's share of the run."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._restarted = False

    @property
    def warmed_up(self) -> bool:
        return bool(self.progress >= self.params[self.warmup_param])

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        if self.warmed_up and not self._restarted:
            self.restart(optimizers)
            self._restarted = True
        return super().step_optimizers(batch, optimizers)

    def restart(self, optimizers: Optimizers) -> None:
        optimizers.reset()


class RisingPenalty(LatePenalty):
    """The penalty of IRM and V-REx, whose weight is 1 in the warm-up and may then be very large."""

    weight_param: str
    """The parameter that holds the weight after the warm-up."""

    @property
    def weight(self) -> float:
        return float(self.params[self.weight_param]) if self.warmed_up else 1.0

    def restart(self, optimizers: Optimizers) -> None:
        super().restart(optimizers)
        if self.config.train.optimizer == "sgd":  # SGD's steps grow with the loss, unlike Adam's.
            optimizers.slow_down(max(self.weight, 1.0))
