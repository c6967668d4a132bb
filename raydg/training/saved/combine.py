"""An ensemble or a soup of a winner's confirmation runs, with no more training.

An ensemble needs two such runs. A soup also needs a shared start: `train.head_init` of `zero` or
`probe`, on pretrained or frozen weights. Its BatchNorm statistics are estimated again unless they
were frozen, and a front door's soup keeps the first run's styles. All of the runs are combined or
none. `data.split: domainbed` is refused, since its seeds share no validation split.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from raydg.cache import entry_path
from raydg.data.feed.images import CHUNK, ImageSet, Query, generator_for
from raydg.errors import RaydgError
from raydg.methods import Method
from raydg.spec.run import RunConfig
from raydg.spec.schema import Way
from raydg.style.draws import InferenceDraws
from raydg.style.kinds.fourier import FourierViews
from raydg.training.build import build_splits, method_class
from raydg.training.run import Outcome
from raydg.training.runtime.device import autocast, place, set_tf32
from raydg.training.saved.card import NOT_WHOLE
from raydg.training.saved.file import ModelFile, read_model
from raydg.training.saved.loading import blank_adain, blank_method, restore
from raydg.training.scoring import score
from raydg.training.splits import RunSplits


class Ensemble(Method):
    """The mean of several runs' probabilities (Arpit et al., 2022), to be scored like one run."""

    def __init__(self, members: Sequence[Method]) -> None:
        nn.Module.__init__(self)  # An ensemble has no network of its own.
        self.config, self.class_count = members[0].config, members[0].class_count
        self.members = nn.ModuleList(members)

    def __iter__(self) -> Iterator[Method]:
        return cast(Iterator[Method], iter(self.members))

    def predict(self, query: Query) -> Tensor:
        log_p = torch.stack([member.predict(query) for member in self])
        return log_p.logsumexp(dim=0) - math.log(len(log_p))

    def train(self, mode: bool = True) -> Self:
        nn.Module.train(self, mode)
        return self


def combine(way: Way, models: Sequence[str], config: RunConfig, device: torch.device) -> Outcome:
    """Combine and score the runs' `models`, which are in the cache. `config` is the first run's."""
    splits = build_splits(config, device)
    methods = _restored(map(_whole_model, models), config, splits)
    method = Ensemble(list(methods)) if way == "ensemble" else soup(methods, splits.train())
    return Outcome(score(method, splits).measured, method=method)


def score_model(model: str, config: RunConfig, device: torch.device) -> Outcome:
    """Score one run's model, which is in the cache, on what its file holds."""
    splits = build_splits(config, device)
    (method,) = _restored([read_model(entry_path("models", model))], config, splits)
    return Outcome(score(method, splits).measured, method=method)


def _whole_model(fingerprint: str) -> ModelFile:
    """A file that lacks some of its method's state would give a combination a wrong score."""
    file = read_model(entry_path("models", fingerprint))
    if not file.card.whole:
        seed = file.card.members[0].config.seed
        raise RaydgError(f"The model of seed {seed} cannot be combined. {NOT_WHOLE}")
    return file


def _restored(files: Iterable[ModelFile], config: RunConfig, splits: RunSplits) -> Iterator[Method]:
    """Build the runs' methods one at a time. As in a saved model, no images are attached."""
    set_tf32(config.train.precision)
    adain = None
    for file in files:
        (card,) = file.card.members
        # The card does not name the target, on which the combination is to be scored.
        card.config = config.model_copy(update={"seed": card.config.seed})
        # The runs share one AdaIN model, unless a user's method may have trained it.
        if adain is None or config.fingerprints.code:
            adain = blank_adain(card)
        kind, class_count = method_class(config), len(file.card.classes)
        method = blank_method(card, class_count, kind, adain, splits.feature_width)
        restore(method, file.member(0), card)
        place(method.eval(), splits.device)
        yield method


@torch.no_grad()
def soup(members: Iterator[Method], train: ImageSet) -> Method:
    """Give the first member the mean of all members' weights (DiWA; Ramé et al., 2022)."""
    first, count = next(members), 1
    weights = _weights(first)
    # The sums are in float64, so that what the members share stays exactly as it is.
    totals = {name: weight.to("cpu", torch.float64, copy=True) for name, weight in weights.items()}
    for member in members:
        count += 1
        for name, weight in _weights(member).items():
            totals[name] += weight.cpu()
    means = {name: (totals[name] / count).to(weight) for name, weight in weights.items()}
    # Statistics on which the members agree were frozen in training, so they stay as they are.
    unfrozen = [
        module
        for name, module in first.named_modules()
        if isinstance(module, _BatchNorm)
        and module.running_mean is not None
        and not module.running_mean.equal(means[f"{name}.running_mean"])
    ]
    first.load_state_dict(first.state_dict() | means)
    if unfrozen:
        _estimate_statistics(first, unfrozen, train)
    return first


def _weights(method: Method) -> dict[str, Tensor]:
    """The tensors to average: all but counts, Fourier styles and the draws that pick styles."""
    drawn = tuple(
        f"{name}."
        for name, module in method.named_modules()
        if isinstance(module, InferenceDraws | FourierViews)
    )
    return {
        name: tensor
        for name, tensor in method.state_dict().items()
        if tensor.is_floating_point() and not name.startswith(drawn)
    }


def _estimate_statistics(method: Method, layers: list[_BatchNorm], train: ImageSet) -> None:
    """Estimate the layers' running statistics anew, on the training images.

    The images pass through `predict`, so that the layers of a moving average are reached too.
    """
    for layer in layers:
        layer.train()
        layer.momentum = None  # Every batch counts equally, from a count of 0.
        assert layer.num_batches_tracked is not None
        layer.num_batches_tracked.zero_()
    # The images are shuffled, since a batch of one domain would hide the variance between them.
    order = torch.randperm(len(train), generator=generator_for("soup"))
    with autocast(train.pixels.device, method.config.train.precision):
        for index in order.tensor_split(math.ceil(len(train) / CHUNK)):
            method.predict(Query(train.take(index), train, index))
    method.eval()
