"""`raydg.train`: one run on this machine, without Ray."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from raydg.atomic import atomically
from raydg.errors import InputError, RaydgError
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, read_manifest
from raydg.results.reading import read_runs
from raydg.results.schema import RUN_KEY, Row, run_row
from raydg.results.trials import score_gap
from raydg.search.replay import gather_code, gather_inputs, stored_run
from raydg.spec.load import SpecSource, load_spec
from raydg.spec.names import match_name
from raydg.spec.overrides import Overrides
from raydg.spec.run import RunConfig
from raydg.spec.studies import StudyPlan, find_study
from raydg.training.inputs import make_plan
from raydg.wording import listed

if TYPE_CHECKING:
    import pandas as pd
    import torch

log = logging.getLogger(__name__)
SCORES = ("val_acc", "val_shifted", "val_loss", "test_acc", "holdout_acc")


class RunFailed(RaydgError):
    """The run raised or diverged. `row` is what a search would have stored."""

    def __init__(self, row: Row) -> None:
        super().__init__(f"The run failed: {row['error']}")
        self.row = row


@dataclass(frozen=True)
class Trained:
    """What one run measured. Accuracies are fractions."""

    row: Row
    """The run's columns, as a search stores them."""
    curve: "pd.DataFrame"
    """A row per validation."""


def train(
    source: SpecSource,
    method: str | None = None,
    target: str | None = None,
    overrides: Overrides = (),
    *,
    seed: int = 0,
    trial: int | None = None,
    holdout: str | None = None,
    save: str | os.PathLike[str] | None = None,
    method_file: str | os.PathLike[str] | None = None,
) -> Trained:
    """Train a study's first configuration or, with `trial`, a search folder's stored run again.

    `method` and `target` can be left out where there is one. `save` is a `.safetensors` file.
    `method_file` names the code of a stored run's own method, if you have not run it before.
    Returns a `Trained`; a failed run raises.
    """
    out = _model_path(save) if save is not None else None
    if type(seed) is bool or seed not in range(2**31):
        raise InputError(f"The seed is a whole number from 0 to 2**31 - 1, not {seed!r}.")
    if trial is not None and not isinstance(source, Mapping):
        folder, device = Folder(os.fspath(source)), None
        study = _study(read_manifest(folder).studies, method, target)
        config = stored_run(folder, study.method, study.target, trial, seed, holdout)
        gather_code(folder, config, Path(method_file).expanduser() if method_file else None)
        gather_inputs(folder, config, list(_assignments(overrides)))
        stored = _stored_scores(folder, config)
    elif trial is not None:
        raise InputError("A trial is replayed from its search folder, not from a spec.")
    elif holdout or method_file or _is_search(source):
        raise InputError("To replay a stored run, give its --trial.")
    else:
        (config, device), stored = _first_run(source, method, target, overrides, int(seed)), {}
    import pandas as pd

    from raydg.training.run import run  # Bad input is refused without waiting for torch.
    from raydg.training.saved import model_bytes

    outcome = run(config, device)
    row = run_row(config, outcome.measured)
    row.pop("counts", None)
    if not outcome.method:
        raise RunFailed(row)
    if gap := score_gap(stored, outcome.measured):
        log.warning(
            "This replay does not give the stored run's scores: %s. Another device or other "
            "library versions can cause that, as can a method's own unseeded randomness.",
            gap,
        )
    if out:
        with atomically(out) as draft:
            draft.write_bytes(model_bytes(outcome.method, outcome.measured))
        if config.fingerprints.code:
            log.info("The model holds no code. Keep the method's file with it, unchanged.")
    return Trained(row, pd.DataFrame(outcome.curve))


def _model_path(save: str | os.PathLike[str]) -> Path:
    """Checked first, so that no training is lost to a slip."""
    out = Path(save).expanduser().absolute()
    if out.suffix != ".safetensors" or out.is_dir() or "://" in os.fspath(save):
        raise InputError(
            f"A model is saved as a local .safetensors file, not as {save}. "
            "`raydg export` makes other formats from that."
        )
    folder = next(above for above in out.parents if above.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot save {save}: {folder} is not a folder that you can write to.")
    return out


def _is_search(source: SpecSource) -> bool:
    if isinstance(source, Mapping):
        return False
    return "://" in os.fspath(source) or Path(source, MANIFEST).exists()


def _study(studies: Sequence[StudyPlan], method: str | None, target: str | None) -> StudyPlan:
    methods = list(dict.fromkeys(study.method for study in studies))
    if method is None and len(methods) > 1:
        raise InputError(f"Choose a --method from: {listed(methods)}.")
    method = methods[0] if method is None else match_name(method, methods, "method")
    targets = [study.target for study in studies if study.method == method]
    if target is None and len(targets) > 1:
        raise InputError(f"Choose a --target from: {listed(targets)}.")
    return find_study(studies, method, targets[0] if target is None else target)


def _first_run(
    source: SpecSource, method: str | None, target: str | None, overrides: Overrides, seed: int
) -> tuple[RunConfig, "torch.device"]:
    plan = make_plan(load_spec(source, overrides))
    study = _study(plan.studies, method, target)
    from raydg.training.single import first_run, local_device

    device = local_device(plan.spec)
    return first_run(plan, study, seed), device


def _assignments(overrides: Overrides, above: str = "") -> Iterator[str]:
    if not isinstance(overrides, Mapping):
        yield from overrides
        return
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{above}{key}.")
        else:
            yield f"{above}{key}={json.dumps(str(value), ensure_ascii=False)}"


def _stored_scores(folder: Folder, config: RunConfig) -> Row:
    key = config.model_dump(include=set(RUN_KEY))
    columns = read_runs(folder, [*RUN_KEY, *SCORES])
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return next((row for row in rows if key.items() <= row.items()), {})
