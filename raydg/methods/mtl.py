"""Marginal transfer learning (Blanchard et al., 2021), in DomainBed's form for networks.

The classifier reads an image's features and the mean features of its domain. In training that mean
is `r·(this batch's) + (1-r)·(the last step's)`, and the loss is summed over the sources. In
prediction it is the mean of [a batch of one domain](own-method.md#predicting-from-a-batch), so
an image's result depends on the other images.

Against DomainBed's code:

- **That code overwrites the mean with Gaussian noise**, in training and in prediction, so its
  published row is ERM's classifier with noisy extra inputs. raydg keeps the mean.
- The classifier's weights on the mean start at zero, not at random.
- All sources share one pass through the network, which is the same under the `domainbed` recipe.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.methods import Batch, Declaration, Method, Param, Query, Setup


class MTL(Method):
    """A linear classifier of the pair (features, their domain's mean)."""

    declares = Declaration(
        {
            "mtl_rate": Param(
                0.99,
                low=0,
                high=1,
                open_low=True,
                search=[0.5, 0.9, 0.99, 1.0],
                meaning="r, the newest batch's share of a source's mean",
            )
        },
        balanced_batches=True,
        predicts_from_batch=True,
        family="test-time context",
        reference="Blanchard et al., 2021, Domain Generalization by Marginal Transfer Learning",
        checked="Same updates as DomainBed's code, without its noise",
    )
    means: Tensor

    def __init__(self, setup: Setup) -> None:
        classifier = setup.network.classifier
        of_mean = nn.Linear(classifier.in_features, classifier.out_features, bias=False)
        nn.init.zeros_(of_mean.weight)
        # As a part of the classifier, this layer joins the moving average and gets `head_lr`.
        classifier.add_module("of_mean", of_mean)
        super().__init__(setup)
        means = torch.zeros(len(self.config.sources), classifier.in_features)
        self.register_buffer("means", means, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        sources = len(self.means)
        features = self.network.features(batch.images).unflatten(0, (sources, -1))
        means = self.means.lerp(features.mean(dim=1), self.params["mtl_rate"])
        self.means = means.detach()
        shift = self.network.get_submodule("classifier.of_mean")(means)
        logits = self.network.classify(features) + shift[:, None]
        return sources * F.cross_entropy(logits.flatten(0, 1), batch.labels)

    def predict(self, query: Query) -> Tensor:
        features = self.features(query.images)
        of_mean = self.predicting_network.get_submodule("classifier.of_mean")
        return (self.classify(features) + of_mean(features.mean(dim=0))).log_softmax(dim=1)
