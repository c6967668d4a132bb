"""MatchDG's first phase: match each image with a similar one of its class in every other source.

The matches are a table, [rows, sources], of indices into the training set.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from raydg.data.feed.augment import POLICIES, draw_augmentation
from raydg.data.feed.images import CHUNK, ImageSet, to_device
from raydg.models.network import Network

_TEMPERATURE = 0.05
_ROWS_PER_BATCH = 32
_REMATCHES = 10


def _by_class(train: ImageSet) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """For each class, its images in the source that has the most (the base), and in each source."""
    sources = torch.arange(len(train)).split(train.sizes.tolist())
    for label in train.labels.unique():
        groups = [places[train.labels[places] == label] for places in sources]
        yield max(groups, key=len), groups


def match_count(train: ImageSet) -> int:
    return sum(len(base) for base, _ in _by_class(train))


def matched(train: ImageSet, generator: Generator, features: Tensor | None = None) -> Tensor:
    """Match each base image with its nearest by `features`, or at random without those.

    Where a source lacks the class, the base image stands in.
    """

    def partners(base: Tensor, group: Tensor) -> Tensor:
        if group is base or not len(group):
            return base
        if features is None:
            return group[torch.randint(len(group), base.shape, generator=generator)]
        nearest = [
            torch.cdist(part, features[group]).argmin(1) for part in features[base].split(1024)
        ]
        return group[torch.cat(nearest)]

    return torch.cat(
        [torch.stack([partners(base, g) for g in groups], 1) for base, groups in _by_class(train)]
    )


def images_of(rows: Tensor, train: ImageSet, augment: str, generator: Generator) -> Tensor:
    """The augmented images of these rows of matches, one row after another."""
    images = train.take(rows.flatten())
    policy, size = POLICIES[augment], images.shape[-1]
    return draw_augmentation(policy, len(images), size, generator, images.device)(images)


def contrastive_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Contrast each matched pair with all other classes. `features` is [rows, sources, width]."""
    rows, sources, _ = features.shape
    unit = F.normalize(features, dim=2, eps=1e-8)
    positive = unit @ unit.mT / _TEMPERATURE
    everyone = unit @ unit.flatten(0, 1).T / _TEMPERATURE
    is_negative = labels[:, None, None] != labels.repeat_interleave(sources)
    negative = (everyone.exp() * is_negative).sum(dim=2, keepdim=True)
    losses = (positive.exp() + negative).log() - positive
    is_pair = ~torch.eye(sources, dtype=torch.bool, device=features.device)
    return (losses * is_pair).sum() / (1 + rows * sources * (sources - 1))


def learn_matches(
    network: Network, train: ImageSet, epochs: int, augment: str, generator: Generator
) -> Tensor:
    """Train `network`'s backbone on its own matches, from random ones, and return the last."""
    parameters = list(network.backbone.parameters())
    if not parameters:  # A frozen backbone with no neck has nothing to train.
        return matched(train, generator, _features(network, train))
    optimizer = torch.optim.SGD(parameters, 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    table = matched(train, generator)
    for epoch in range(epochs):
        if epoch and epoch % max(1, epochs // _REMATCHES) == 0:
            table = matched(train, generator, _features(network, train))
        for rows in table[torch.randperm(len(table), generator=generator)].split(_ROWS_PER_BATCH):
            features = network.features(images_of(rows, train, augment, generator))
            labels = train.labels[rows[:, 0]]
            if (labels == labels[0]).all():  # Without negatives, only momentum and decay would act.
                continue
            labels = to_device(labels, features.device)
            loss = contrastive_loss(features.unflatten(0, rows.shape), labels)
            optimizer.zero_grad()
            ((epoch + 1) / (epochs + 1) * loss).backward()
            optimizer.step()
    return matched(train, generator, _features(network, train))


@torch.no_grad()
def _features(network: Network, train: ImageSet) -> Tensor:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    places = torch.arange(len(train)).split(CHUNK)
    features = torch.cat([network.features(train.take(part)).cpu() for part in places])
    for module, training in modes.items():
        module.training = training
    return features
