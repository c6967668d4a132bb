"""Evaluating a method on a set of images."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from raydg.confusion import class_accuracies
from raydg.data.feed.images import ImageSet, Query, shuffled_batches
from raydg.errors import RaydgError
from raydg.methods import Method, Scores
from raydg.training.predictions import NO_CLASS
from raydg.training.runtime.device import autocast

_LOG_SUM_TOLERANCE = 0.05  # A bfloat16 number is precise to only two or three digits.


class Evaluation(NamedTuple):
    """A method's scores on some images, and the predictions that gave them."""

    scores: Scores
    log_p: Tensor
    """The log-probabilities have the shape [images, classes], and are on the CPU."""


def evaluate(method: Method, images: ImageSet) -> Scores:
    return predict_and_score(method, images).scores


@torch.no_grad()
def predict_and_score(method: Method, images: ImageSet) -> Evaluation:
    """Images count equally in the scores; under DomainBed's split, domains do."""
    method.eval()
    with autocast(images.pixels.device, method.config.train.precision):
        log_p = _predict_all(method, images).double()
    wrong = log_p.logsumexp(dim=1).abs() > _LOG_SUM_TOLERANCE
    if wrong.any():
        raise RaydgError(
            f"{type(method).__name__}.predict must return log-probabilities, but their "
            f"exponentials sum to {log_p[wrong][0].exp().sum():.3g}, not 1. End it with "
            "`.log_softmax(dim=1)` of logits, or `.log()` of probabilities."
        )
    predicted = predicted_classes(log_p)
    # A class that the head lacks has no probability.
    padded = F.pad(log_p, (0, 1), value=-torch.inf)
    losses = F.nll_loss(padded, images.labels.clamp_max(method.class_count), reduction="none")
    per_image = torch.stack([(predicted == images.labels).double(), losses], dim=1)
    per_domain = torch.stack([part.mean(0) for part in per_image.split(images.sizes.tolist())])
    acc, loss = (per_domain if method.config.data.split == "domainbed" else per_image).mean(0)
    return Evaluation(Scores(acc.item(), loss.item(), per_domain[:, 0].tolist()), log_p)


def predicted_classes(log_p: Tensor) -> Tensor:
    """A prediction that is not a number gives `NO_CLASS`, which is always wrong."""
    return log_p.argmax(dim=1).where(~log_p.isnan().any(dim=1), NO_CLASS)


def balanced_accuracy(labels: Tensor, log_p: Tensor) -> float:
    """The mean accuracy over the classes that have images."""
    counts = {"true": labels.numpy(), "predicted": predicted_classes(log_p).numpy()}
    accuracies = torch.from_numpy(class_accuracies(counts))
    # NumPy's mean differs in the last bit, which could move a repeated run's checkpoint.
    return accuracies[~accuracies.isnan()].mean().item()


def _predict_all(method: Method, images: ImageSet) -> Tensor:
    if not method.predicts_from_batch:
        return torch.cat([_predict(method, query) for query in images.chunks()]).cpu()
    batches = shuffled_batches(images.sizes.tolist(), method.config.seed)
    log_p = torch.cat([_predict(method, Query(images.take(i), images, i)) for i in batches])
    return log_p.cpu()[torch.cat(batches).argsort()]


def _predict(method: Method, query: Query) -> Tensor:
    log_p = method.predict(query)
    shape = [len(query.images), method.class_count]
    if not isinstance(log_p, Tensor) or list(log_p.shape) != shape:
        found = list(log_p.shape) if isinstance(log_p, Tensor) else type(log_p).__name__
        raise RaydgError(
            f"{type(method).__name__}.predict must return a tensor of [images, classes], here "
            f"{shape}, not {found}."
        )
    return log_p
