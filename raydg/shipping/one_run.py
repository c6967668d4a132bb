"""`raydg.train`: one run on this machine, without Ray."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from raydg.atomic import atomically
from raydg.cache import entry_path
from raydg.confusion import Counts, balanced_accuracy, is_well_below
from raydg.errors import InputError, RaydgError
from raydg.results.details import curve_columns
from raydg.results.estimate import calibrated
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, read_manifest
from raydg.results.reading import TRIAL_COLUMNS, read_runs, read_trials
from raydg.results.schema import RUN_KEY, Row, run_row
from raydg.results.trials import score_gap
from raydg.search.replay import gather_code, gather_inputs, stored_run
from raydg.shipping.keeping import keeping_beside
from raydg.shipping.paths import path_to_save
from raydg.spec.load import SpecSource, load_spec, name_of_class
from raydg.spec.names import match_name
from raydg.spec.overrides import Overrides
from raydg.spec.run import RunConfig
from raydg.spec.schema import ResourceSpec
from raydg.spec.studies import StudyPlan, find_study
from raydg.training.prepare.inputs import make_plan
from raydg.training.resuming.keeper import Keeper
from raydg.wording import listed

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from raydg.shipping.model import Model

log = logging.getLogger(__name__)
SCORES = ("val_acc", "val_shifted", "val_loss", "test_acc", "holdout_acc")


class RunFailed(RaydgError):
    """The run raised or diverged. `row` is what a search would have stored."""

    def __init__(self, row: Row) -> None:
        super().__init__(f"The run failed: {row['error']}")
        self.row = row


@dataclass(frozen=True, repr=False)
class Trained:
    """What one run measured, and its model. Accuracies are fractions."""

    scores: dict[str, float]
    """The scores that `raydg train` shows. Where balanced accuracy is well below an accuracy, it
    follows as `val_balanced`, `test_balanced` or `holdout_balanced`."""
    row: Row
    """The run's columns, as a search stores them."""
    curve: "pd.DataFrame"
    """A row per validation, with a column for each term that the method logs."""
    _model_bytes: Callable[[], bytes]
    _code: Path | None

    @cached_property
    def model(self) -> "Model":
        """The trained model, as `load_model` would give it."""
        from raydg.shipping.model import load_model

        with TemporaryDirectory() as folder:
            file = Path(folder, "model.safetensors")
            file.write_bytes(self._model_bytes())
            return load_model(file, self._code)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={score:.4g}" for name, score in self.scores.items())
        return f"Trained({self.row['method']} on {self.row['target']}: {scores})"


def train(
    source: SpecSource,
    method: str | type | None = None,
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

    `method` is a label from the spec, or a subclass of `Method`, which the spec need not list.
    `method` and `target` can be left out where there is one. `save` is a `.safetensors` file;
    with it, a run that was interrupted resumes.
    `method_file` names the code of a stored run's own method, if you have not run it before.
    Returns a `Trained`; a failed run raises.
    """
    out = path_to_save(save) if save is not None else None
    if type(seed) is bool or seed not in range(2**31):
        raise InputError(f"The seed is a whole number from 0 to 2**31 - 1, not {seed!r}.")
    if not isinstance(source, str | os.PathLike | Mapping):
        raise InputError(f"The spec comes first, as in train(spec, MyMethod), not {source!r}.")
    if not isinstance(method, str | type | None):
        raise InputError(f"The method is a name or a class, not a {type(method).__name__}.")
    finish: Callable[[bytes], bytes] = bytes
    if trial is not None:
        if isinstance(source, Mapping):
            raise InputError("A trial is replayed from its search folder, not from a spec.")
        if isinstance(method, type):
            raise InputError("A replay runs the stored code. Give the method's label, not a class.")
        folder, device = Folder(os.fspath(source)), None
        study = _study(read_manifest(folder).studies, method, target)
        config = stored_run(folder, study.method, study.target, trial, seed, holdout)
        gather_code(folder, config, Path(method_file).expanduser() if method_file else None)
        gather_inputs(folder, config, list(_assignments(overrides)))
        stored = _stored_scores(folder, config)
        resources = ResourceSpec(**read_manifest(folder).spec["resources"])
        trials = read_trials(folder, read_runs(folder, TRIAL_COLUMNS))[1][
            study.method, study.target
        ]
        if not holdout and trial < len(trials):
            finish = partial(calibrated, folder=folder, trial=trials[trial])
    elif holdout or method_file or _is_search(source):
        raise InputError("To replay a stored run, give its --trial.")
    else:
        config, device, resources = _first_run(source, method, target, overrides, int(seed))
        stored = {}
    if out:
        with keeping_beside(out, config, resources.checkpoint_minutes) as keeper:
            trained = _run(config, device, finish, keeper)
            _save(trained, out)
    else:
        trained = _run(config, device, finish)
    gap = score_gap(stored, trained.row)
    if gap:
        log.warning(
            "This replay does not give the stored run's scores: %s. Another device or other "
            "library versions can cause that, as can a method's own unseeded randomness.",
            gap,
        )
    return trained


def _run(
    config: RunConfig,
    device: "torch.device | None",
    finish: Callable[[bytes], bytes],
    keeper: Keeper | None = None,
) -> Trained:
    """`finish` adds to the model's file what a search knows of its configuration."""
    # These are imported late, so that bad input is refused without waiting for torch.
    import pandas as pd

    from raydg.training.run import run
    from raydg.training.saved import model_bytes

    outcome = run(config, device, keeper=keeper)
    row = run_row(config, outcome.measured)
    counts = row.pop("counts", [])
    if outcome.method is None or outcome.curve is None:
        raise RunFailed(row)
    outcome.method.zero_grad()  # `Trained` keeps the method, but need not keep its gradients.
    code, save = config.fingerprints.code, partial(model_bytes, outcome.method, outcome.measured)
    return Trained(
        _shown_scores(row, counts),
        row,
        pd.DataFrame(curve_columns(outcome.curve)),
        lambda: finish(save()),
        entry_path("methods", code) if code else None,
    )


def _shown_scores(row: Row, counts: Sequence[Counts]) -> dict[str, float]:
    """The row's scores, with balanced accuracy where it is well below accuracy on any domain."""
    accuracies = json.loads(row["target_acc"] or "{}")
    accuracies |= {row["holdout"]: row["holdout_acc"], None: row["val_acc"]}
    validation = [one for one in counts if one["domain"] is None]
    held_out = [one for one in counts if one["domain"] is not None]
    scores = {}
    for name in SCORES:
        if row[name] is None:
            continue
        scores[name] = row[name]
        if name.endswith("_acc"):
            parts = validation if name == "val_acc" else held_out
            balanced = {part["domain"]: balanced_accuracy(part) for part in parts}
            if any(is_well_below(balanced[domain], accuracies[domain]) for domain in balanced):
                scores[name.replace("_acc", "_balanced")] = fmean(balanced.values())
    return scores


def _save(trained: Trained, out: Path) -> None:
    with atomically(out) as draft:
        draft.write_bytes(trained._model_bytes())
    if trained._code:
        # A notebook's cell or a method's file may change, and the model needs this very code.
        beside = out.with_name(f"{out.stem}.{trained._code.name}")
        with atomically(beside) as draft:
            draft.write_bytes(trained._code.read_bytes())
        log.info("The model holds no code. To load it, name %s as its method file.", beside)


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
    source: SpecSource,
    method: str | type | None,
    target: str | None,
    overrides: Overrides,
    seed: int,
) -> tuple[RunConfig, "torch.device", ResourceSpec]:
    if isinstance(method, type):
        plan = make_plan(load_spec(source, overrides, method=method))
        of_class = [study for study in plan.studies if study.algorithm == name_of_class(method)]
        study = _study(of_class, None, target)
    else:
        plan = make_plan(load_spec(source, overrides))
        study = _study(plan.studies, method, target)
    from raydg.training.prepare.single import first_run, local_device

    device = local_device(plan.spec, study)
    return first_run(plan, study, seed), device, plan.spec.resources


def _assignments(overrides: Overrides, above: str = "") -> Iterator[str]:
    """Write nested overrides as the KEY=VALUE words of a command line."""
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
