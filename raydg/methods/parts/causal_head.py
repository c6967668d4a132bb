"""CCM's queue and the two losses that read it (Miao et al., 2022)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HIDDEN = 128
_EPSILON = 1e-5
_PAIRS_PER_BLOCK = 1024


def contrastive_loss(similarities: Tensor, labels: Tensor, queue_labels: Tensor) -> Tensor:
    """L_CS as in the authors' code, which asks if each queue entry is of the image's class."""
    same_class = labels[:, None] == queue_labels
    return F.binary_cross_entropy_with_logits(similarities, same_class.to(similarities.dtype))


class MLP(nn.Module):
    """Two linear layers with BatchNorm and ReLU. It only trains, so it keeps no statistics."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, HIDDEN, bias=False)  # BatchNorm would remove a bias.
        self.gain = nn.Parameter(torch.ones(HIDDEN))
        self.shift = nn.Parameter(torch.zeros(HIDDEN))
        self.second = nn.Linear(HIDDEN, outputs)

    def normalised(self, *terms: Tensor) -> list[Tensor]:
        """Terms whose sum, over every choice of one row from each, is BatchNorm of that sum.

        Over all such choices the means add up, and so do the variances.
        """
        centred = [term - term.mean(dim=0) for term in terms]
        variance = torch.stack([term.square().mean(dim=0) for term in centred]).sum(dim=0)
        scale = self.gain * (variance + _EPSILON).rsqrt()
        return [centred[0] * scale + self.shift, *(term * scale for term in centred[1:])]


class CausalHead(nn.Module):
    """The queue, and the networks H and G of Eq. 7. With `as_released` it follows the authors'
    code wherever that departs from their paper."""

    def __init__(
        self, width: int, queue_size: int, temperature: float, as_released: bool = False
    ) -> None:
        super().__init__()
        self.queue_size, self.temperature, self.as_released = queue_size, temperature, as_released
        reduced = HIDDEN if as_released else max(1, width // 2)
        self.h, self.g = MLP(width, reduced), MLP(2 * reduced, width)
        self.queue: Tensor | None = None
        """The features of the momentum network F', oldest first. They have unit length, except
        as released."""
        self.queue_labels: Tensor | None = None

    def push(self, features: Tensor, labels: Tensor) -> None:
        keys = features.detach() if self.as_released else F.normalize(features.detach(), dim=1)
        if self.queue is not None and self.queue_labels is not None:
            keys, labels = torch.cat([self.queue, keys]), torch.cat([self.queue_labels, labels])
        self.queue, self.queue_labels = keys[-self.queue_size :], labels[-self.queue_size :]

    def similarity(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Eq. 3, as [queries, keys], for keys of unit length. As released, d counts the keys."""
        d = len(keys) if self.as_released else keys.shape[1]
        return F.normalize(queries, dim=1) @ keys.T / (self.temperature * math.sqrt(d))

    def losses(self, features: Tensor, labels: Tensor, classifier: nn.Linear) -> dict[str, Tensor]:
        """L_learn and L_CS. Both are zero while the queue is empty."""
        if self.queue is None or self.queue_labels is None:
            return dict.fromkeys(["l_learn", "l_cs"], 0 * features.sum())
        with torch.autocast(features.device.type, enabled=False):
            keys = F.normalize(self.queue, dim=1) if self.as_released else self.queue
            to_queue = self.similarity(features, keys)
            p_z = to_queue.softmax(dim=1)  # Eq. 5
            to_batch = self.similarity(features, F.normalize(features, dim=1))
            p_x = to_batch.sum(dim=1).softmax(dim=0)  # Eq. 6
            p_y = self.pair_probabilities(self.queue, features, classifier)  # Eq. 7
            do_x = p_z @ (p_y @ p_x).T  # Eq. 2
            # The released code reads these probabilities as logits.
            log_p = do_x.log_softmax(dim=1) if self.as_released else do_x.clamp_min(1e-30).log()
            return {
                "l_learn": F.nll_loss(log_p, labels),  # Eq. 8
                "l_cs": contrastive_loss(to_queue, labels, self.queue_labels),
            }

    def pair_probabilities(self, queue: Tensor, features: Tensor, classifier: nn.Linear) -> Tensor:
        """Eq. 7, softmax C(G([H(z), H(x')])), as [classes, queue, batch].

        No tensor as wide as the features is built per pair: G's first layer splits into a part
        for z and a part for x', and linear layers that follow each other fold into one.
        """
        parts = []
        for rows, weight in zip((queue, features), self.g.first.weight.chunk(2, 1), strict=True):
            hidden = self.h.normalised(self.h.first(rows))[0].relu()
            parts.append(F.linear(hidden, weight @ self.h.second.weight))
        of_z, of_x = self.g.normalised(*parts)
        weight = classifier.weight @ self.g.second.weight
        # A CPU is several times faster on blocks that stay in its cache.
        block = len(of_z) if of_z.is_cuda else max(1, _PAIRS_PER_BLOCK // len(of_x))
        logits = torch.cat(
            [weight @ (z[:, None] + of_x).relu_().flatten(0, 1).T for z in of_z.split(block)], dim=1
        )
        logits = logits + classifier(self.g.second.bias)[:, None]
        return logits.softmax(dim=0).unflatten(1, (len(of_z), len(of_x)))
