"""FAST, FAFT and FAGT (Nguyen et al., 2023): one mixture, over different views."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query
from raydg.errors import InputError
from raydg.methods.parts.base import Method, Setup
from raydg.spec.limits import MAX_K
from raydg.spec.run import RunConfig
from raydg.spec.space import Param, Params, Range
from raydg.style.adain_views import AdaINViews, ReusedAdaINViews
from raydg.style.banked_views import BankedAdaINViews, BankedFourierViews, BankedViews
from raydg.style.fourier import FourierViews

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
            choices=["domain-balanced", "random"],
            meaning="Styles go through the sources in a random order, or are any images (Fig. 4)",
        ),
        "front_door": Param(
            "both",
            choices=["both", "training", "none"],
            meaning="The mixture trains and predicts, only trains, or gives way to plain "
            "augmentation with the views, where β has no effect (Table 2)",
        ),
        "mix": Param(
            "probabilities",
            choices=["probabilities", "logits"],
            meaning="What is mixed: as in the equations, or as in the released code",
        ),
    }


def beyond_pacs(**defaults: float) -> dict[str, Params]:
    """A value for `by_recipe` with the setting that the paper uses on its other two benchmarks."""
    return {recipe: dict(defaults) for recipe in ("fast-office-home", "fast-digits")}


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
    """A subclass gets AdaIN views if it declares α, and Fourier views if it declares η."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        config, params = setup.config, self.params
        shared = {"k": params["k"], "sampling": params["sampling"], "sources": len(config.sources)}
        self.mixes = params["front_door"] == "both"
        """Whether prediction is the mixture."""
        self.adain: AdaINViews | None = None
        self.fourier: FourierViews | None = None
        self.banked = nn.ModuleList()
        if config.train.frozen:
            self.banked.extend(_banked_views(config, params))
            return
        if setup.adain and config.style and config.style.reuse:
            self.adain = ReusedAdaINViews(
                setup.adain, alpha=params["alpha"], per_source=config.style.reuse, **shared
            )
        elif setup.adain:
            self.adain = AdaINViews(setup.adain, alpha=params["alpha"], **shared)
        if "eta" in params:
            self.fourier = FourierViews(eta=params["eta"], size=config.data.image_size, **shared)

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        if self.adain:
            self.adain.attach(train, arrays, str(self.config.fingerprints.decoder))
        if self.fourier:
            self.fourier.attach(train, self.config.seed)
        for views in self.banked:
            cast(BankedViews, views).attach(train, self.config.seed)

    def loss(self, batch: Batch) -> Tensor:
        return self.front_door_loss(self.view_features(batch), batch.labels)

    def view_features(self, batch: Batch) -> Tensor:
        """The features of each image and then of its views, as [1 + views, n, width]."""
        with torch.no_grad():
            views = [kind.for_training(batch, self.generator) for kind in self._kinds()]
            images = torch.cat([batch.images[None], *views])
        if self.config.train.view_passes == "separate":
            return torch.stack([self.network.features(view) for view in images])
        return self.network.features(images.flatten(0, 1)).unflatten(0, images.shape[:2])

    def front_door_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        logits = self.network.classify(features)
        if self.params["front_door"] == "none":
            return F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)))
        return F.nll_loss(mixture(logits, self.params["beta"], self.params["mix"]), labels)

    def predict(self, query: Query) -> Tensor:
        if not self.mixes:
            return super().predict(query)
        views = [view for kind in self._kinds() for view in kind.for_prediction(query)]
        if torch.compiler.is_exporting():  # One pass, so that the graph holds the network once.
            together = torch.stack([query.images, *views], dim=1).flatten(0, 1)
            logits = self.classify(self.features(together))
            logits = logits.unflatten(0, (-1, 1 + len(views))).transpose(0, 1)
        else:
            logits = torch.stack([self.classify(self.features(x)) for x in [query.images, *views]])
        return mixture(logits, self.params["beta"], self.params["mix"])

    def drop_views(self) -> None:
        """Drop the styles. The method can then only predict, and from the image alone."""
        self.mixes, self.adain, self.fourier, self.banked = False, None, None, nn.ModuleList()

    def _kinds(self) -> list[Any]:
        return [kind for kind in (self.adain, self.fourier, *self.banked) if kind]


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


def _banked_views(config: RunConfig, params: dict[str, Any]) -> Iterator[BankedViews]:
    if not config.bank:
        raise InputError("A front door must declare front_door=True to get cached views.")
    shared = (config.bank, config.sources, params["k"], params["sampling"])
    if "alpha" in params:
        yield BankedAdaINViews(*shared, alpha=params["alpha"])
    if "eta" in params:
        yield BankedFourierViews(*shared, eta=params["eta"])
