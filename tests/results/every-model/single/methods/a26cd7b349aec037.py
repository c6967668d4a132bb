"""A method of your own: ERM with label smoothing. See docs/own-method.md."""

import torch.nn.functional as F

from raydg.methods import Declaration, Method, Param, Range


class LabelSmoothing(Method):
    declares = Declaration(
        {"smoothing": Param(0.1, low=0, high=1, search=Range(low=0.0, high=0.4))}
    )

    def loss(self, batch):
        logits = self.network(batch.images)
        return F.cross_entropy(logits, batch.labels, label_smoothing=self.params["smoothing"])
