"""Loading the runs, curves and studies of search folders and DomainBed sweeps.

Data sets, and different choices of `sources`, stand side by side and are never compared. Folders
share a row only if they hold different targets of the same method, images and settings. Otherwise
each row is named after its folder, as in `erm (one)`.
"""

import json
import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

from raydg.analysis.grouping import grouped, split
from raydg.analysis.measures import RULES
from raydg.analysis.sources.domainbed import SweepStudy, sweep_studies
from raydg.analysis.sources.domainbed_files import job_files, sweep_runs
from raydg.analysis.sources.search import search_studies, searches
from raydg.analysis.sources.study import StoredStudy, blocks
from raydg.errors import InputError
from raydg.results.check import check_folder
from raydg.results.details import SERIES, curve_columns
from raydg.results.folder import Folder, Location
from raydg.results.manifest import MANIFEST
from raydg.results.reading import TRIAL_COLUMNS
from raydg.results.schema import CURVES, PARAM_COLUMNS, RUN_KEY, RUNS
from raydg.results.segments import read_table
from raydg.spec.names import match_name, name_key
from raydg.spec.resolve import BEST

Results: TypeAlias = Location | Iterable[Location] | pd.DataFrame
"""One folder, several, or a frame from `load_runs`."""

_STUDY_COLUMNS = list(dict.fromkeys([*RUN_KEY, *TRIAL_COLUMNS, "shift_version"]))
# A frame names its folders without their URIs' queries, which can hold credentials.
_loaded: dict[str, Folder] = {}


def load_runs(*dirs: Location | Iterable[Location]) -> pd.DataFrame:
    """One row per run, with its `folder` and a column for each hyperparameter.

    Accuracies are fractions, unlike `domain_table`'s per cent. A parameter that has the name of
    another column gets the prefix `param_`. Rows with the same `run` were trained once, so count
    their `seconds` once.
    """
    frames = []
    for folder in _folders(*dirs):
        _loaded[str(folder)] = folder
        runs = _runs(folder, RUNS.names)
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
        if _sweep_files(folder):
            raise InputError(f"{folder} is a DomainBed sweep, whose curves raydg does not read.")
        # A curve is written before its run's row, so the merge drops a curve that has none yet.
        runs = _runs(folder)[RUN_KEY].sort_values(RUN_KEY).assign(folder=str(folder))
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


def load_studies(results: Results) -> list[StoredStudy]:
    """One study per data set, method and choice of sources."""
    studies: list[StoredStudy] = []
    if isinstance(results, pd.DataFrame):
        if "folder" not in results or results.empty:
            raise InputError("Pass folders, or rows from load_runs with all their columns.")
        for name, runs in split(results, "folder").items():
            found = _studies(_loaded.get(name) or Folder(name), runs)
            methods, targets = set(runs.method), set(runs.target)
            studies += [s for s in found if s.method in methods and s.target in targets]
    else:
        for folder in _folders(results):
            studies += _studies(folder, _runs(folder))
    _unify_datasets(studies)
    _name_arms(studies)
    _name_best_rows(studies)
    return studies


def load_choices(results: Results, selection: str | None = None) -> list[StoredStudy]:
    """The studies, each with its winner by `selection` or else by its own objective."""
    rule = RULES[match_name(selection, list(RULES), "selection rule")] if selection else None
    studies = load_studies(results)
    ran = [study for study in studies if not study.dropped] or studies
    if rule and all(study.lacks(rule) for study in ran):
        raise InputError(f"Cannot select by {rule.name}: {ran[0].lacks(rule)}.")
    for study in studies:
        study.rule = rule or study.own_rule
    return studies


def _folders(*dirs: Location | Iterable[Location]) -> list[Folder]:
    lists = [[one] if isinstance(one, str | os.PathLike) else one for one in dirs]
    folders: dict[object, Folder] = {}
    for folder in (Folder(location) for locations in lists for location in locations):
        folders.setdefault(folder.local.resolve() if folder.local else str(folder), folder)
    if not folders:
        raise InputError("Name at least one search folder.")
    return list(folders.values())


def _sweep_files(folder: Folder) -> list[str]:
    try:
        return [] if folder.exists(MANIFEST) else job_files(folder)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error}") from None


def _runs(folder: Folder, columns: Sequence[str] = _STUDY_COLUMNS) -> pd.DataFrame:
    paths = _sweep_files(folder)
    return sweep_runs(folder, paths) if paths else check_folder(folder, columns).to_pandas()


def _studies(folder: Folder, runs: pd.DataFrame) -> Sequence[StoredStudy]:
    return search_studies(folder, runs) if folder.exists(MANIFEST) else sweep_studies(folder, runs)


def _unify_datasets(studies: Sequence[StoredStudy]) -> None:
    """Give a data set one spelling, and spell out the domains that DomainBed abbreviates."""
    for alike in grouped(studies, lambda study: name_key(study.dataset)).values():
        first = min(alike, key=lambda study: isinstance(study, SweepStudy))
        for study in alike:
            study.dataset = first.dataset
            full = {name: _spelt_out(name, first.domains) for name in study.domains}
            if isinstance(study, SweepStudy) and sorted(full.values()) == sorted(first.domains):
                study.target, study.domains = full[study.target], first.domains
                study.scored = [study.target]


def _spelt_out(abbreviation: str, domains: Sequence[str]) -> str:
    begun = [domain for domain in domains if name_key(domain).startswith(name_key(abbreviation))]
    matches = [domain for domain in begun if name_key(domain) == name_key(abbreviation)] or begun
    return matches[0] if len(matches) == 1 else ""


def _name_arms(studies: Sequence[StoredStudy]) -> None:
    """Folders share an arm only if they hold different targets of the same settings."""
    for arm in grouped(studies, lambda study: (study.block, study.method)).values():
        folders = {str(study.folder) for study in arm}
        alike = all((s.protocol, s.variant) == (arm[0].protocol, arm[0].variant) for s in arm)
        columns = [column for study in arm for column in study.columns]
        if len(folders) > 1 and not (alike and len(set(columns)) == len(columns)):
            for study in arm:
                study.method += f" ({_shortest_ending(str(study.folder), folders)})"


def _name_best_rows(studies: Sequence[StoredStudy]) -> None:
    """Folders share the row `best` only if the same arms compete in each."""
    for block in blocks(studies).values():
        competing = [study for study in searches(block) if study.rivals]
        folders = grouped(competing, lambda study: str(study.folder))
        fields = {frozenset(study.method for study in arms) for arms in folders.values()}
        if len(fields) > 1 or any(study.method == BEST for study in block):
            everywhere = {str(study.folder) for study in block}
            for study in competing:
                study.best_label += f" ({_shortest_ending(str(study.folder), everywhere)})"


def _shortest_ending(path: str, paths: set[str]) -> str:
    """The shortest ending that tells `path` from the other `paths`."""
    parts = path.split("/")
    endings = ("/".join(parts[-length:]) for length in range(1, len(parts)))
    return next((e for e in endings if sum(p.endswith(f"/{e}") for p in paths) == 1), path)
