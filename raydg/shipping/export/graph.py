"""A saved model as one function from images to probabilities."""

import copy

import torch
from torch import Tensor, nn

from raydg.data.feed.images import Query
from raydg.methods.parts.front_door import FrontDoor
from raydg.training.device import CPU
from raydg.training.frozen.parts import views_of
from raydg.training.frozen.saved import pool_name, query_of_features
from raydg.training.saved import SavedModel


class Probabilities(nn.Module):
    """A copy of the model on the CPU. If `plain`, a front door predicts from the image alone."""

    def __init__(self, model: SavedModel, plain: bool) -> None:
        super().__init__()
        self.method, self.extractor = copy.deepcopy((model.method, model.extractor))
        doors = [module for module in self.modules() if isinstance(module, FrontDoor)]
        for door in doors:
            if plain or not door.mixes:
                door.drop_views()
        self.views, self.pools = views_of(model.card.config), model.pools
        if doors and not any(door.mixes for door in doors):
            self.views, self.pools = self.views[:1], {}
        self.to(CPU).eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        query = Query(images)
        if self.extractor:
            views = [
                self.extractor.redrawn(images, v, self.pools.get(pool_name(v))) for v in self.views
            ]
            # In one pass, so that the graph holds the backbone once.
            features = self.extractor.features(torch.stack(views, dim=1).flatten(0, 1))
            query = query_of_features(images, features.unflatten(0, (-1, len(views))))
        return self.method.predict(query).exp()
