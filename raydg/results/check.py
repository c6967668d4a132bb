"""The check that every command makes before it uses a search folder or writes to it.

A search writes `search.json`, then a trial, then that trial's runs and models. So whenever it is
killed, each file is explained by those that came before it. A copy in which that does not hold
contradicts itself, and is refused with the file named. The check takes no lock and changes nothing.

A copy whose `runs/` is behind its `trials/` opens as an unfinished search, and so does one that has
lost its last segment. Runs whose curves or confusions were not copied lack them for good. A missing
decoder is trained again on resuming.
"""

import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from itertools import count, takewhile
from urllib.parse import unquote

import pyarrow as pa
import safetensors

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, Manifest, read_manifest
from raydg.results.schema import (
    COMBINATION_KEY,
    COMBINATIONS,
    CONFUSIONS,
    CURVES,
    RUN_KEY,
    RUNS,
    TRIAL_KEY,
    TRIALS,
    Row,
)
from raydg.results.segments import RESTORE, naming_if_damaged, read_segments, segment_path
from raydg.spec.space import Params
from raydg.wording import printable, settings

Segments = dict[str, pa.Table]
"""A table's segments by their paths."""
TrialKey = tuple[str, str, int]

_TRIAL_COLUMNS = [*TRIAL_KEY, "params"]
_RUN_COLUMNS = ["seed", "phase", "status", "test_acc", "data_fingerprint", "recipe"]
_FILE_OF_A_TRIAL = re.compile(
    r"\w+/(?P<method>[\w%~-]+)(\+\w+)?/(?P<target>[\w%~-]+)/(members/)?"
    r"trial-(?P<trial>\d+)[\w-]*\.safetensors"
)


def check_folder(folder: Folder, columns: Sequence[str] = RUN_KEY) -> pa.Table:
    """Check what results are derived from, and return these `columns` of the runs.

    The runs of studies that the latest command left out are not returned.
    """
    read_manifest(folder)  # This fails first and most clearly where there is no search folder.
    # Reading in the reverse of the order of writing makes a running search look consistent.
    combinations = read_segments(folder, "combinations", COMBINATIONS, [*COMBINATION_KEY, "params"])
    needed = list(dict.fromkeys([*RUN_KEY, *_TRIAL_COLUMNS, *_RUN_COLUMNS, *columns]))
    runs = read_segments(folder, "runs", RUNS, needed)
    trials = read_segments(folder, "trials", TRIALS, _TRIAL_COLUMNS)
    manifest = read_manifest(folder)

    _require_planned_trials(folder, manifest, trials)
    _require_planned_runs(folder, manifest, runs)
    _require_same_trials(folder, trials, runs | combinations)
    if runs or (any(map(len, trials.values())) and folder.names("curves")):
        _require_every_segment(folder, list(runs))

    table = pa.concat_tables(list(runs.values()) or [RUNS.empty_table()])
    if manifest.dropped:
        present = {(plan.method, plan.target) for plan in manifest.studies}
        studies = zip(table["method"].to_pylist(), table["target"].to_pylist(), strict=True)
        table = table.filter(pa.array([study in present for study in studies], pa.bool_()))
    return table.select(list(dict.fromkeys(columns)))


def check_whole_folder(folder: Folder) -> None:
    """Also check what only a search depends on: it may rewrite any segment, it gives the next
    number to its next trial, and it makes no model again whose file exists."""
    check_folder(folder, RUNS.names)
    for table, schema in (
        ("curves", CURVES),
        ("confusions", CONFUSIONS),
        ("combinations", COMBINATIONS),
        ("attempts", RUNS),
    ):
        read_segments(folder, table, schema)
    models = folder.files("models") + folder.files("features")
    trials = read_segments(folder, "trials", TRIALS)
    numbered = _numbered_trials(folder, trials)
    for path, row in _rows(trials, TRIAL_KEY):
        _require_trial(folder, path, _trial_of(row), numbered)
    for name in filter(None, map(_FILE_OF_A_TRIAL.fullmatch, models)):
        trial = (unquote(name["method"]), unquote(name["target"]), int(name["trial"]))
        _require_trial(folder, name[0], trial, numbered)
        _require_whole_model(folder, name[0])


def _require_planned_trials(folder: Folder, manifest: Manifest, trials: Segments) -> None:
    studies = {(plan.method, plan.target) for plan in manifest.all_studies}
    most_trials = max(search.trials for search in manifest.searches)
    for path, row in _rows(trials, TRIAL_KEY):
        if (row["method"], row["target"]) not in studies or row["trial"] >= most_trials:
            raise _unplanned(folder, path, _named(_trial_of(row)))


def _require_planned_runs(folder: Folder, manifest: Manifest, runs: Segments) -> None:
    data = {plan.fingerprints.data for plan in manifest.all_studies}
    recipes = {plan.recipe or manifest.spec["recipe"] for plan in manifest.all_studies}
    scored = {(plan.method, plan.target) for plan in manifest.studies if plan.scored}
    most_seeds = max(search.seeds for search in manifest.searches)
    for path, row in _rows(runs, ["method", "target", *_RUN_COLUMNS]):
        if row["data_fingerprint"] not in data or row["recipe"] not in recipes:
            raise InputError(
                f"{folder}/{path} holds runs of other data or another recipe than {MANIFEST} "
                "names. Move it back to its own search: `raydg table` takes several."
            )
        if row["phase"] != "confirm" and row["seed"] >= most_seeds:
            raise _unplanned(folder, path, f"seed {row['seed']}")
        was_scored = row["status"] == "ok" and row["phase"] != "lodo"
        has_accuracy = row["test_acc"] is not None and not math.isnan(row["test_acc"])
        if was_scored and not has_accuracy and (row["method"], row["target"]) in scored:
            raise InputError(f"{folder}/{path} holds a finished run with no accuracy. {RESTORE}.")


def _require_same_trials(folder: Folder, trials: Segments, results: Segments) -> None:
    """Every run and combination repeats its trial's parameters, and they must agree."""
    numbered = _numbered_trials(folder, trials)
    for path, segment in results.items():
        distinct = segment.group_by(_TRIAL_COLUMNS, use_threads=False).aggregate([])
        for row in distinct.to_pylist():
            trial = _trial_of(row)
            _require_trial(folder, path, trial, numbered)
            trial_path, proposed = numbered[trial]
            ran = _params(folder, path, row)
            # Either row may predate a parameter.
            differing = [name for name in ran if proposed.get(name, ran[name]) != ran[name]]
            if differing:
                one = settings({name: proposed[name] for name in differing})
                other = settings({name: ran[name] for name in differing})
                raise InputError(
                    printable(
                        f"{folder} contradicts itself: {_named(trial)} has {one} in {trial_path} "
                        f"and {other} in {path}. Two searches wrote these files, perhaps on two "
                        "machines that sync the folder. Take all its files from one of them."
                    )
                )


def _numbered_trials(folder: Folder, trials: Segments) -> dict[TrialKey, tuple[str, Params]]:
    """The file and parameters of each study's trials, up to the first number that is missing."""
    stored = {
        _trial_of(row): (path, _params(folder, path, row))
        for path, row in _rows(trials, _TRIAL_COLUMNS)
    }
    return {
        trial: stored[trial]
        for method, target in {trial[:2] for trial in stored}
        for trial in takewhile(stored.__contains__, ((method, target, n) for n in count()))
    }


def _require_trial(
    folder: Folder, path: str, trial: TrialKey, numbered: Container[TrialKey]
) -> None:
    if trial not in numbered:
        raise InputError(
            printable(
                f"{folder} contradicts itself: {path} holds {_named(trial)}, but trials/ lacks "
                "that trial or an earlier one. Copy trials/ again from the original folder, or "
                "let the sync finish."
            )
        )


def _require_every_segment(folder: Folder, paths: list[str]) -> None:
    """A search numbers the segments of `runs/` from 0, and writes the first before any trial. So
    a gap means that runs are lost, and to go on would train them again without a word."""
    expected = (segment_path("runs", number) for number in range(len(paths) or 1))
    missing = min(set(expected) - set(paths), default=None)
    if not missing or (not paths and folder.exists(missing)):  # The search may have just begun.
        return
    otherwise = (
        f"give {paths[-1]} its name, and the search will repeat the lost runs"
        if paths
        else "start again with another --out"
    )
    raise InputError(f"{folder}/{missing} is missing. {RESTORE}. If it is lost, {otherwise}.")


def _require_whole_model(folder: Folder, path: str) -> None:
    if not folder.local:  # An object store never holds part of a file.
        return
    try:
        safetensors.safe_open(folder.local / path, "numpy")
    except safetensors.SafetensorError:
        raise InputError(
            f"{folder}/{path} is damaged. {RESTORE}. If no good copy is left, remove it: the "
            "search trains a model again if it needs it."
        ) from None


def _unplanned(folder: Folder, path: str, what: str) -> InputError:
    return InputError(
        printable(
            f"{folder} contradicts itself: {path} holds {what}, which {MANIFEST} does not plan. "
            f"Copy {MANIFEST} again from the original folder, or let the sync finish."
        )
    )


def _rows(segments: Segments, columns: list[str]) -> Iterator[tuple[str, Row]]:
    for path, segment in segments.items():
        for row in segment.select(columns).to_pylist():
            yield path, row


def _params(folder: Folder, path: str, row: Row) -> Params:
    with naming_if_damaged(folder, path):
        return dict(json.loads(row["params"]))


def _trial_of(row: Row) -> TrialKey:
    return row["method"], row["target"], row["trial"]


def _named(trial: TrialKey) -> str:
    method, target, number = trial
    return f"trial {number} of {method} on {target}"
