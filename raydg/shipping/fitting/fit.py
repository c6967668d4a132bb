"""From a folder of images to one model, a report and the spec that made them."""

import logging
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from raydg.defaults import DEFAULT_ACCURACY, DEFAULT_MINUTES
from raydg.errors import InputError, RaydgError
from raydg.results.files import FIT_MODEL, FIT_REPORT, FIT_SPEC
from raydg.results.folder import Folder
from raydg.results.reading import TRIAL_COLUMNS, read_runs
from raydg.results.standing import read_standing
from raydg.results.trials import Trial, best_arm, own_winner
from raydg.shipping.paths import AnyPath, image_files, path_to_save
from raydg.spec.load import typed_values
from raydg.spec.overrides import Overrides
from raydg.spec.resolve import BEST, method_and_backbone
from raydg.spec.roles import NO_TARGET
from raydg.spec.space import Params
from raydg.training.calibration import Estimate

if TYPE_CHECKING:
    from raydg.shipping.model import Model

log = logging.getLogger(__name__)
_REPORT_SECONDS = 12.0
_LARGEST_MODELS_PASSES = 100  # DINOv2-B at 224 px with five views, in passes of the first backbone.


class Fitted(NamedTuple):
    """What `fit` found."""

    winner: str
    params: Params
    estimate: Estimate | None
    centred: bool
    """Each held-out domain was centred on its own unlabelled images, as adaptation does."""
    unsure: str
    """Which of the model's answers are unsure, in words."""
    model: Path
    untried: list[str]
    """The methods that finished no trial on any backbone."""


def fit(
    root: AnyPath,
    out: AnyPath,
    overrides: Overrides = (),
    *,
    minutes: float = DEFAULT_MINUTES,
    new_site: AnyPath | None = None,
) -> "Model":
    """Find the best model that the time allows, and return it loaded.

    `out` becomes a search folder with `model.safetensors`, `report.html` and `spec.yaml`. The same
    call carries that search on. `overrides` change the spec. `new_site` holds unlabelled images of
    the one site that the model is to be adapted to.
    """
    fitted = fit_since(time.monotonic(), root, out, overrides, minutes, new_site)
    from raydg.shipping.model import load_model

    return load_model(fitted.model)


def fit_since(
    started: float,
    root: AnyPath,
    out: AnyPath,
    overrides: Overrides,
    minutes: float,
    new_site: AnyPath | None,
) -> Fitted:
    """`fit` for a command that began at the `time.monotonic()` of `started`."""
    if not 0 < minutes < math.inf:
        raise InputError(f"The minutes must be a number above 0, not {minutes}.")
    if "://" in os.fspath(out):
        raise InputError(f"fit writes to a local folder, not to {out}.")
    folder = path_to_save(Path(out, FIT_MODEL)).parent
    site = image_files([Path(new_site).expanduser()]) if new_site else []
    # These are imported late, so that bad input is refused without waiting for torch.
    from raydg.search.driver import search_since
    from raydg.shipping.adaptation import FEWEST_IMAGES
    from raydg.shipping.fitting import planning
    from raydg.shipping.model import load_model

    if site and len(site) < FEWEST_IMAGES:
        raise InputError(
            f"A new site needs {FEWEST_IMAGES} images, and {new_site} has {len(site)}."
        )
    if site:
        overrides = (
            {**overrides, "train.centre": "domain"}
            if isinstance(overrides, Mapping)
            else [*overrides, "train.centre=domain"]
        )
    spec, kept = folder / FIT_SPEC, _REPORT_SECONDS
    if spec.is_file() and spec.read_bytes().startswith(planning.HEADER.encode()):
        values = planning.resumed(spec, os.fspath(root), overrides, 60 * minutes)
        if not site and _is_adapted(folder / FIT_MODEL):
            raise InputError(f"The model in {out} is adapted to a site. Give its --new-site again.")
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{out} holds files that fit did not write. Give another --out.")
    else:
        per_image = planning.begin(os.fspath(root), folder, overrides, 60 * minutes, started)
        kept += min(len(site) * per_image * _LARGEST_MODELS_PASSES, 15 * minutes)
        values = typed_values(spec)
    search_since(started - kept, values, folder)
    planning.write_spec(folder, values)
    arm, trial, untried = _outcome(folder)
    model = load_model(folder / "models" / BEST / NO_TARGET)
    unsure, centred = model.card.describe(DEFAULT_ACCURACY)[-1], model.card.awaits_adapting
    fitted = Fitted(
        arm, trial.params, model.card.estimate, centred, unsure, folder / FIT_MODEL, untried
    )
    model.save(fitted.model)
    _write_report(folder)
    if cap := values["data"].get("max_per_class"):
        log.warning(
            "This model has seen only a sample of the images (data.max_per_class: %d). For more of "
            "them, give more --minutes and another --out.",
            cap,
        )
    if site:
        try:
            model.adapt(site, fitted.model)
        except InputError as refusal:
            raise RaydgError(
                f"{fitted.model} is not adapted yet; `raydg adapt` does that step. {refusal}"
            ) from None
    return fitted


def _is_adapted(model: Path) -> bool:
    from raydg.training.saved.file import read_model

    return model.is_file() and any(member.adapted_on for member in read_model(model).card.members)


def _outcome(path: Path) -> tuple[str, Trial, list[str]]:
    """The winning arm and trial, and the methods that have no winner."""
    folder = Folder(path)
    _, trials = read_standing(folder, read_runs(folder, TRIAL_COLUMNS))
    winners = {arm: own_winner(own) for (arm, _), own in trials.items()}
    arm = best_arm(winners)
    trial = winners[arm] if arm else None
    if not arm or not trial:
        raise RaydgError(f"No arm finished a trial. `raydg status {path}` lists the causes.")
    methods = {label: method_and_backbone(label)[0] for label in winners}
    tried = {methods[label] for label, winner in winners.items() if winner}
    return arm, trial, sorted(set(methods.values()) - tried)


def _write_report(folder: Path) -> None:
    from raydg.analysis.report import write_report
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.domains import DomainTable

    write_report(DomainTable(load_choices(folder)), folder / FIT_REPORT, tsne=False)
