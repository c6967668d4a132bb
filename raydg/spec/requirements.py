"""What a method, a sampler or a combination needs of its study, checked before anything trains."""

import math

from raydg.errors import InputError
from raydg.spec.document import SpecError
from raydg.spec.limits import MAX_GRID
from raydg.spec.methods import Declaration
from raydg.spec.schema import Spec, TrainSpec
from raydg.spec.space import Space, count, space_size


def require_suitable(
    spec: Spec, method: str, declared: Declaration, train: TrainSpec, sources: int
) -> None:
    if train.frozen and declared.cannot_freeze:
        raise InputError(
            f"{method} cannot run on a frozen backbone: {declared.cannot_freeze}. Give this method "
            "`train: {frozen: false}`, or leave it out."
        )
    if train.centre == "domain" and not train.frozen:
        problem = (
            f"`domain` centres a frozen backbone's features, and {method} is not frozen. Give it "
            "train.frozen: true, or train.centre: sources."
        )
        raise SpecError(("train", "centre"), problem)
    if train.steps == 0 and train.head_init != "probe":
        raise SpecError(("train", "steps"), "0 trains nothing, so it needs train.head_init: probe.")
    if spec.search.refit and train.checkpoint != "last":
        problem = (
            f"it leaves no images to choose a checkpoint by. Give {method} train.checkpoint: last."
        )
        raise SpecError(("search", "refit"), problem)
    if spec.search.cautious and spec.search.objective == "val_loss":
        raise SpecError(("search", "cautious"), "it needs an accuracy as search.objective.")
    fewest = sources - 1 if spec.search.runs_folds else sources
    if fewest < declared.min_sources:
        runs = "the runs that leave one out" if spec.search.runs_folds else "its runs"
        raise InputError(
            f"{method} needs at least {declared.min_sources} source domains, and {runs} would "
            f"have {fewest}."
        )
    problem = _why_not_combined(spec, method, train) if spec.search.combine else ""
    if problem:
        raise SpecError(("search", "combine"), problem)


def require_balance(method: str, train: TrainSpec, batch_size: int, sources: int) -> None:
    """Check a method with `balanced_batches` at `batch_size`, the smallest that a trial may get."""
    if train.batching == "pooled" and batch_size < 2 * sources:
        raise InputError(
            f"{method} needs two images of each source in a batch, so batch_size must be at least "
            f"{2 * sources}, not {batch_size}. Raise it, or set train.batching: per_domain."
        )


def require_finite_grid(space: Space) -> None:
    for name, dimension in space.items():
        if math.isinf(count(dimension)):
            raise SpecError(("space", name), "the grid sampler needs a `step` or a list here.")
    size = space_size(space)
    if size > MAX_GRID:
        raise SpecError(("space",), f"the grid has {size:,.0f} points; the limit is {MAX_GRID:,}.")


def _why_not_combined(spec: Spec, method: str, train: TrainSpec) -> str:
    if spec.search.confirm_seeds < 2:
        return "it combines the confirmation runs, so search.confirm_seeds must be at least 2."
    if spec.data.split == "domainbed":
        return (
            "under data.split: domainbed each seed has its own split, so one run's validation "
            "images are another's training images. Use data.split: official."
        )
    if "soup" not in spec.search.combine or train.shares_start:
        return ""
    if train.weights == "none" and not train.frozen:
        return (
            f"a soup needs one shared start, and {method} starts from random weights. Give it "
            "pretrained weights, or combine by ensemble alone."
        )
    return (
        f"a soup needs one shared start, and each run of {method} draws its own head. Set "
        "train.head_init to probe or zero."
    )
