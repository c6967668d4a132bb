"""The front door of Nguyen et al. (2023): one mixture, over any kinds of view."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.augment import POLICIES
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query
from raydg.errors import InputError
from raydg.methods.parts.base import Method, Setup
from raydg.spec.bank import kinds_in
from raydg.spec.limits import MAX_K
from raydg.spec.space import Param, Params, Range
from raydg.style.draws import draw_style_batches
from raydg.style.kinds import KINDS
from raydg.style.views import Kind, Views

ETA = Param(
    1.0,
    low=0,
    high=1,
    search=Range(low=0.0, high=1.0),
    meaning="η, the most Fourier amplitude that is mixed in",
)


def alpha_param(default: float) -> Param:
    search, meaning = Range(low=0.2, high=1.0, step=0.05), "α, the strength of AdaIN style transfer"
    return Param(default, low=0, high=1, search=search, meaning=meaning)


def mixture_params(beta: float) -> dict[str, Param]:
    return {
        "beta": Param(
            beta,
            low=0,
            high=1,
            open_high=True,
            search=Range(low=0.0, high=0.9),
            meaning="β, the weight of the image itself against its views",
        ),
        "k": Param(
            3,
            low=1,
            high=MAX_K,
            search=Range(low=1, high=4),
            costly=True,
            meaning="K, the views of each kind per image",
        ),
        "sampling": Param(
            "domain-balanced",
            choices=["domain-balanced", "random", "released", "released-random"],
            meaning="Styles go through the sources in a random order, or are any images (Fig. 4). "
            "The last two are the authors' code's forms of those",
        ),
        "front_door": Param(
            "both",
            choices=["both", "training", "prediction", "none"],
            meaning="Where the mixture is used (Table 2). Where it does not train, each view is an "
            "example of its own; with `none`, β has no effect",
        ),
        "mix": Param(
            "probabilities",
            choices=["probabilities", "logits"],
            meaning="What is mixed: as in the equations, or as in the released code",
        ),
    }


def nguyen_recipes(**beyond_pacs: float) -> dict[str, Params]:
    """A value for `by_recipe`, given the paper's setting on its other two benchmarks."""
    released: Params = {"alpha": 0.75} if "alpha" in beyond_pacs else {}
    released |= {"beta": 0.2, "mix": "logits", "sampling": "released"}
    return {
        "fast-office-home": dict(beyond_pacs),
        "fast-digits": dict(beyond_pacs),
        "fast-released": released,
    }


def mixture(logits: Tensor, beta: float, mix: str = "probabilities") -> Tensor:
    """Eq. 18, 20 and 21: log(β·F(x) + (1-β)·mean of F over the views).

    `logits` is [1 + views, n, classes], the image itself first.
    """
    if mix == "logits":
        return (beta * logits[0] + (1 - beta) * logits[1:].mean(dim=0)).log_softmax(dim=1)
    log_p = logits.log_softmax(dim=2)
    of_views = log_p[1:].logsumexp(dim=0) + math.log((1 - beta) / (len(logits) - 1))
    return torch.logaddexp(log_p[0] + math.log(beta), of_views) if beta else of_views


class FrontDoor(Method):
    """A subclass has the kinds of view of its parameter `kinds`. Without that it has AdaIN views
    if it declares α, and Fourier views if it declares η."""

    kinds: ClassVar[Mapping[str, Kind]] = KINDS

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        config, params = setup.config, self.params
        self.mixes = params["front_door"] in ("both", "prediction")
        """Whether prediction is the mixture."""
        if config.train.frozen and not config.bank:
            raise InputError("A front door must declare front_door=True to get cached views.")
        self._draws_as_released = params["sampling"].startswith("released")
        if self._draws_as_released and (config.bank or (config.style and config.style.reuse)):
            raise InputError(
                f"sampling: {params['sampling']} needs fresh views, which `train.frozen` and "
                "`style.reuse` rule out. Set `space.sampling` to domain-balanced or random."
            )
        kinds = [self.kinds[name] for name in kinds_in(params)]
        banked = [kind.banked(config, params) for kind in kinds if config.bank]
        fresh = {k.name: k.fresh(config, params, setup.adain) for k in kinds if not config.bank}
        # Saved models name their tensors by these attributes.
        self.adain, self.fourier = fresh.pop("adain", None), fresh.pop("fourier", None)
        self.unstyled, self.banked = nn.ModuleList(fresh.values()), nn.ModuleList(banked)

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        self._train = train
        for views in self._views():
            views.attach(train, arrays, self.config)

    def loss(self, batch: Batch) -> Tensor:
        return self.front_door_loss(self.view_features(batch), batch.labels)

    def view_features(self, batch: Batch) -> Tensor:
        """The features of each image and then of its views, as [1 + views, n, width]."""
        with torch.no_grad():
            images = torch.cat([batch.images[None], *self._training_views(batch)])
        if self.config.train.view_passes == "separate":
            return torch.stack([self.network.features(view) for view in images])
        return self.network.features(images.flatten(0, 1)).unflatten(0, images.shape[:2])

    def front_door_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        logits = self.network.classify(features)
        if self.params["front_door"] == "none":
            return F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)))
        beta = self.params["beta"]
        if self.params["front_door"] == "prediction":
            of_views = F.cross_entropy(logits[1:].flatten(0, 1), labels.repeat(len(logits) - 1))
            return beta * F.cross_entropy(logits[0], labels) + (1 - beta) * of_views
        return F.nll_loss(mixture(logits, beta, self.params["mix"]), labels)

    def predict(self, query: Query) -> Tensor:
        if not self.mixes:
            return super().predict(query)
        views = [view for kind in self._views() for view in kind.for_prediction(query)]
        if torch.compiler.is_exporting():  # One pass, so that the graph holds the network once.
            together = torch.stack([query.images, *views], dim=1).flatten(0, 1)
            logits = self.classify(self.features(together))
            logits = logits.unflatten(0, (-1, 1 + len(views))).transpose(0, 1)
        else:
            logits = torch.stack([self.classify(self.features(x)) for x in [query.images, *views]])
        return mixture(logits, self.params["beta"], self.params["mix"])

    def drop_views(self) -> None:
        """Drop the styles. The method can then only predict, and from the image alone."""
        self.mixes, self.adain, self.fourier = False, None, None
        self.unstyled, self.banked = nn.ModuleList(), nn.ModuleList()

    def _training_views(self, batch: Batch) -> list[Tensor]:
        if not self._draws_as_released:
            return [kind.for_training(batch, self.generator) for kind in self._views()]
        drawn = len(batch.images), self.params["k"], self.params["sampling"]
        policy = POLICIES[self.config.train.augment]
        styles = draw_style_batches(self._train, *drawn, policy, self.generator)
        return [kind.in_styles(batch, styles, self.generator) for kind in self._views()]

    def _views(self) -> list[Views]:
        every = (self.adain, self.fourier, *self.unstyled, *self.banked)
        return [views for views in every if isinstance(views, Views)]


def mixtures_in(model: nn.Module) -> list[FrontDoor]:
    """The model's front doors that predict by the mixture. An ensemble has several."""
    return [module for module in model.modules() if isinstance(module, FrontDoor) and module.mixes]


@contextmanager
def without_mixture(model: nn.Module) -> Iterator[None]:
    """Within the block, the model predicts from the image alone."""
    doors = mixtures_in(model)
    for door in doors:
        door.mixes = False
    try:
        yield
    finally:
        for door in doors:
            door.mixes = True
