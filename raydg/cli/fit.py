"""`raydg fit`."""

import json
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydg.cli.arguments import Json, OverridesArgument
from raydg.defaults import DEFAULT_MINUTES
from raydg.errors import RaydgError
from raydg.results.files import FIT_REPORT
from raydg.wording import aligned, listed, printable

if TYPE_CHECKING:
    from raydg.shipping.fitting.fit import Fitted


def fit(
    root: Annotated[str, typer.Argument(metavar="ROOT", help="The labelled images.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for all that it leaves.")],
    overrides: OverridesArgument = None,
    minutes: Annotated[
        float, typer.Option(help="The time of the whole command.")
    ] = DEFAULT_MINUTES,
    new_site: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Adapt to this site's unlabelled images.")
    ] = None,
    as_json: Json = False,
) -> None:
    """From a folder of images to the best model that the time allows.

    Each frozen backbone gets a logistic regression, a tuned erm and a tuned multiview, as far as
    the time allows. DINOv2-S at 112 px is always tried, on a sample if its pass would take a third
    of the time. Larger images (224 px), a larger DINOv2 and fine-tuning are each added if they take
    at most half of the time. However short the time is, the cheapest arm gets one trial, and only
    then does the command end late. Without DINOv2 it takes a ResNet-50, and without any download a
    small ConvNet.

    The winner has the best balanced accuracy on held-out domains, or with one domain on validation.
    A tuned setting replaces a default only if it leads by more than a standard error. Until the
    search ends, model.safetensors is a first model from about 300 images.

    DIR is an ordinary search, and its spec.yaml runs on a cluster too. The same command resumes it
    or gives it more time, with the same backbones and sample. To choose those anew, or to add
    images, give another --out. The probe is always an arm, and the first of any `backbones` that
    you list should be the cheapest.
    """
    try:
        started = time.monotonic()
        from raydg.shipping.fitting.fit import fit_since

        fitted = fit_since(started, root, out, overrides or [], minutes, new_site)
    except KeyboardInterrupt:
        raise RaydgError("Stopped. Finished runs are stored; the same command resumes.") from None
    if as_json:
        estimate = fitted.estimate and fitted.estimate.model_dump()
        print(
            json.dumps(
                fitted._asdict() | {"estimate": estimate, "model": str(fitted.model)}, indent=2
            )
        )
    else:
        print("\n".join(map(printable, _summary(fitted, Path(out), new_site))))


def _summary(fitted: "Fitted", out: Path, new_site: Path | None) -> Iterator[str]:
    yield f"The winner is {fitted.winner}, trained again with the validation images."
    if fitted.untried:
        yield f"No trial of {listed(fitted.untried)} finished. Give more --minutes to try that too."
    if new_site:
        yield f"It is adapted to {new_site}, and is for that site alone."
    if estimate := fitted.estimate:
        adapted = " and adapted to" if fitted.centred else ""
        yield f"On each domain, while that was held out{adapted}:"
        plain = [*estimate.per_domain.items(), ("mean", estimate.accuracy)]
        balanced = [*estimate.per_domain_balanced.values(), estimate.balanced_accuracy]
        rows = [[d, f"{a:.1%}", f"{b:.1%}"] for (d, a), b in zip(plain, balanced, strict=True)]
        yield from (f"  {row}" for row in aligned([["", "accuracy", "balanced"], *rows], (1, 2)))
        yield "These scores also chose the winner, and a new site can be far from their mean."
        yield fitted.unsure
    else:
        yield "With one domain nothing can be held out, so there is no estimate for a new site."
    folder, model = (shlex.quote(str(path)) for path in (out, out / fitted.model.name))
    yield f"The report is {out / FIT_REPORT}. Next:"
    yield f"  raydg predict {model} NEW-IMAGES"
    yield f"  raydg export {model} --out model.onnx"
    yield f"  raydg leaderboard {folder}"
    if fitted.estimate:
        yield f"  raydg audit {folder}"
