"""The loss of each source in a balanced batch."""

import torch.nn.functional as F
from torch import Tensor


def source_risks(logits: Tensor, labels: Tensor, sources: int) -> Tensor:
    """The mean cross-entropy of each source, as [sources]."""
    return F.cross_entropy(logits, labels, reduction="none").view(sources, -1).mean(dim=1)


def logit_gradients(logits: Tensor, labels: Tensor) -> Tensor:
    """[n, classes]: the gradient of each image's cross-entropy by its logits."""
    return logits.softmax(dim=1) - logits.new_zeros(logits.shape).scatter(1, labels[:, None], 1.0)
