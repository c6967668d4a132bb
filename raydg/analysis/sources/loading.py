"""From folders to runs, studies and choices."""

import json
import os
from collections.abc import Iterable
from typing import TypeAlias

import pandas as pd

from raydg.analysis.selection.rules import rule_named
from raydg.analysis.selection.study import Choice, Study
from raydg.analysis.sources.domainbed import Sweep
from raydg.analysis.sources.domainbed_jobs import job_files
from raydg.analysis.sources.naming import settle_names
from raydg.analysis.sources.search_folder import STUDY_COLUMNS, SearchFolder
from raydg.errors import InputError
from raydg.results.curves import SERIES, curve_columns
from raydg.results.folder import Folder, Location
from raydg.results.manifest import MANIFEST
from raydg.results.schema import CURVES, PARAM_COLUMNS, RUN_KEY, RUNS
from raydg.results.segments import read_table

Results: TypeAlias = Location | Iterable[Location] | pd.DataFrame
"""One folder, several, or a frame from `load_runs`."""

# A frame names its folders without their URIs' queries, which can hold credentials.
_loaded: dict[str, Folder] = {}


def load_runs(*dirs: Location | Iterable[Location]) -> pd.DataFrame:
    """One row per run, with its `folder` and a column for each hyperparameter.

    Accuracies are fractions, unlike `domain_table`'s per cent. A parameter that has the name of
    another column gets the prefix `param_`.
    """
    frames = []
    for folder in _folders(*dirs):
        _loaded[str(folder)] = folder
        runs = _open(folder).runs()
        key = [name for name in RUN_KEY if name in runs]
        frames.append(runs.sort_values(key).assign(folder=str(folder)))
    runs = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    codes, texts = pd.factorize(runs["params"])
    params = pd.DataFrame([json.loads(text) for text in texts]).iloc[codes].set_axis(runs.index)
    taken = {*runs.columns, *RUNS.names} - PARAM_COLUMNS
    for name in params:
        runs[f"param_{name}" if name in taken else name] = params[name]
    return runs


def load_curves(*dirs: Location | Iterable[Location]) -> pd.DataFrame:
    """One row per run and validation, with `step`, `train_loss`, `val_loss` and `val_acc`.

    Accuracy is a fraction. Each term that a method logs has a column too. The other
    columns are those that name a run in `load_runs`.
    """
    frames = []
    for folder in _folders(*dirs):
        if isinstance(source := _open(folder), Sweep):
            raise InputError(f"{folder} is a DomainBed sweep, whose curves raydg does not read.")
        # A curve is written before its run, so it may not have one yet.
        runs = source.runs(STUDY_COLUMNS)[RUN_KEY].sort_values(RUN_KEY).assign(folder=str(folder))
        frames.append(runs.merge(_points(folder), on=RUN_KEY))
    curves = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    return curves.astype(dict.fromkeys(SERIES, float) | {"step": int})


def _points(folder: Folder) -> pd.DataFrame:
    """The stored curves, with a row for each run and validation."""
    table = read_table(folder, "curves", CURVES)
    rows, points = [], []
    for row, curve in enumerate(table.to_pylist()):
        columns = curve_columns(curve)
        for values in zip(*columns.values(), strict=True):
            rows.append(row)
            points.append(dict(zip(columns, values, strict=True)))
    keys = table.select(RUN_KEY).to_pandas().iloc[rows].reset_index(drop=True)
    return keys.join(pd.DataFrame(points, columns=None if points else SERIES))


def load_studies(results: Results) -> list[Study]:
    """One study per data set, method and choice of sources."""
    studies: list[Study] = []
    if isinstance(results, pd.DataFrame):
        if "folder" not in results or results.empty:
            raise InputError("Pass folders, or rows from load_runs with all their columns.")
        for name, runs in results.groupby("folder", sort=False):
            found = _open(_loaded.get(name) or Folder(name)).studies(runs)
            methods, targets = set(runs.method), set(runs.target)
            studies += [s for s in found if s.method in methods and s.target in targets]
    else:
        for folder in _folders(results):
            source = _open(folder)
            studies += source.studies(source.runs(STUDY_COLUMNS))
    settle_names(studies)
    return studies


def load_choices(results: Results, selection: str | None = None) -> list[Choice]:
    """Each study's choice, by `selection` or else by its own objective."""
    rule = rule_named(selection) if selection else None
    studies = load_studies(results)
    if rule and all(study.lacks(rule) for study in studies):
        raise InputError(f"Cannot select by {rule.name}: {studies[0].lacks(rule)}.")
    return [study.choose(rule or study.own_rule) for study in studies]


def _folders(*dirs: Location | Iterable[Location]) -> list[Folder]:
    lists = [[one] if isinstance(one, str | os.PathLike) else one for one in dirs]
    folders: dict[object, Folder] = {}
    for folder in (Folder(location) for locations in lists for location in locations):
        folders.setdefault(folder.local.resolve() if folder.local else str(folder), folder)
    if not folders:
        raise InputError("Name at least one search folder.")
    return list(folders.values())


def _open(folder: Folder) -> SearchFolder | Sweep:
    try:
        paths = [] if folder.exists(MANIFEST) else job_files(folder)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error}") from None
    return Sweep(folder, paths) if paths else SearchFolder(folder)
