"""What the training loop asks of a method."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from raydg.data.feed.arrays import Arrays
from raydg.data.feed.batches import Batch
from raydg.data.feed.images import ImageSet, Query, generator_for
from raydg.errors import RaydgError
from raydg.methods.parts.optimizers import Optimizers, ParameterGroup
from raydg.models.network import MovingAverage, Network
from raydg.spec.definitions import remember_origin
from raydg.spec.methods import Declaration
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN


@dataclass(frozen=True)
class Setup:
    """What a method is built from."""

    config: RunConfig
    network: Network
    adain: AdaIN | None = None


class Scores(NamedTuple):
    """Accuracy and loss on a set of images, and accuracy on each of its domains."""

    acc: float
    loss: float
    domain_acc: list[float]


def one_number(loss: object, demand: str) -> Tensor:
    """Check that `loss` is a scalar tensor. `demand` begins the error: "`loss` must return"."""
    if isinstance(loss, Tensor) and loss.numel() == 1:
        return loss
    found = f"one of shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
    raise RaydgError(f"{demand} a tensor that holds one number, not {found}.")


class Method(nn.Module):
    """The base class of every method: a loss or an update of its own, a prediction, and hooks.

    The state dict is the checkpoint, and all that a saved model keeps.
    """

    declares: ClassVar[Declaration]
    _logged: list[tuple[str, Tensor | float]] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        remember_origin(cls, sys._getframe(1))

    def __init__(self, setup: Setup) -> None:
        """Called once, after seeding. Call `super().__init__(setup)` first."""
        super().__init__()
        self.config = setup.config
        """The run's whole configuration. `config.sources` names the domains that it trains on."""
        self.network = setup.network
        """The network maps images to logits, at once or through `.features(images)` and
        `.classify(features)`. It normalises its input itself."""
        self.class_count = self.network.classifier.out_features
        # A stored search or model that predates a parameter has its default.
        declared = self.declares.all_params(self.config.train.average)
        defaults = {name: param.default for name, param in declared.items()}
        self.params: dict[str, Any] = defaults | setup.config.params
        """This trial's hyperparameters."""
        self.generator = generator_for("method", setup.config.seed)
        """A CPU `torch.Generator`, seeded from the run's seed."""
        self.progress = 0.0
        """The share of training that is done, from 0 to 1."""
        self.stops_early = False
        """Set this to True in `after_validation` to end training."""
        self.average: MovingAverage | None = None
        if self.declares.averages or self.config.train.average:
            self.average = MovingAverage(self.network, float(self.params["ema_momentum"]))

    @property
    def predicting_network(self) -> Network:
        """The moving average of the network if there is one, else the network."""
        return self.average.network if self.average else self.network

    @property
    def predicts_from_batch(self) -> bool:
        """Whether this method, or any member of an ensemble, declares `predicts_from_batch`."""
        methods = (m for m in self.modules() if isinstance(m, Method) and hasattr(m, "declares"))
        return any(method.declares.predicts_from_batch for method in methods)

    def attach(self, train: ImageSet, arrays: Arrays) -> None:
        """Called once before training, with the sources' training images. Loading skips it."""

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar loss of one update. A method needs either this or `step_optimizers`."""
        raise NotImplementedError(f"{type(self).__name__} needs `loss` or `step_optimizers`.")

    def log(self, name: str, value: Tensor | float) -> None:
        """Record one number of this training step, such as a term of the loss.

        The run's curve gains a column with its mean between validations. Pass the tensor itself,
        since `.item()` would wait for the GPU. Outside training steps nothing is recorded.
        """
        if not isinstance(name, str) or not name:
            raise RaydgError(f"`log` takes a name and then a number, not {name!r} as the name.")
        if isinstance(value, Real):
            value = float(value)
        else:
            # A copy, since the method may go on with `loss += penalty`.
            value = one_number(value, f"The term {name!r} must be").detach()
            value = value.to(torch.float32, copy=True).reshape(())
        if self._logged is not None:
            self._logged.append((name, value))

    @contextmanager
    def collecting_logs(self) -> Iterator[list[tuple[str, Tensor | float]]]:
        # `log` only appends to an empty list, so a step under `torch.compile` needs one graph.
        self._logged = []
        try:
            yield self._logged
        finally:
            self._logged = None

    def optimizer_groups(self) -> dict[str, list[ParameterGroup]]:
        """Return a name for each optimiser, with its parameter groups as torch takes them.

        A group may set its own `lr` or any other option. By default `main` has every parameter
        that needs a gradient.
        """
        return {"main": [{"params": [p for p in self.parameters() if p.requires_grad]}]}

    def step_optimizers(self, batch: Batch, optimizers: Optimizers) -> Tensor:
        """Make one update, and return the loss to report. By default `main` steps on `loss`."""
        optimizers.zero_grad()
        with optimizers.autocast():
            loss = one_number(self.loss(batch), f"{type(self).__name__}.loss must return")
        if not loss.requires_grad:
            raise RaydgError(f"{type(self).__name__}.loss has no gradient, so nothing would train.")
        optimizers.step(loss, accumulate=True)  # `loss` may have added gradients of its own.
        return loss

    def after_step(self, batch: Batch) -> None:
        """Called after each update, without gradients. Call `super()`, which moves the average."""
        if self.average:
            self.average.update(self.network, len(batch.images) / self.config.train.batch_size)

    def validation_interval(self, total_steps: int, usual: int) -> int:
        """Return the steps between validations. `usual` is what `train.eval_every` asks for."""
        return usual

    def after_validation(self, step: int, scores: Scores) -> None:
        """Called after each validation and its checkpoint. `scores` has the `acc`, `loss` and
        `domain_acc` of the sources' validation split."""

    def choose_weights(self) -> int | None:
        """Called after training. Weights that are set here replace the checkpoint, and are
        validated anew. Return their step, or None to keep the checkpoint.
        """
        return None

    def fill_memory(self) -> None:
        """Take the memory that grows as training goes on, so that `plan --measure` sees it."""

    def predict(self, query: Query) -> Tensor:
        """Return log-probabilities for `query.images`, in validation, testing and a saved model."""
        return self.classify(self.features(query.images)).log_softmax(dim=1)

    def features(self, images: Tensor) -> Tensor:
        """The features that prediction uses."""
        return self.predicting_network.features(images)

    def classify(self, features: Tensor) -> Tensor:
        """The logits that prediction uses."""
        return self.predicting_network.classify(features)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.config.train.freeze_bn:
            for module in self.network.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self
