"""A DomainBed sweep's `results.jsonl` files, read as one row for each job with one target."""

import itertools
import json
import logging
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from raydg.analysis.grouping import differing_keys, grouped
from raydg.analysis.measures import LODO, ORACLE, SOURCE
from raydg.analysis.sources.study import Record
from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.spec.benchmarks import environments_of
from raydg.wording import settings

log = logging.getLogger(__name__)

# Each of DomainBed's rules has its own checkpoint, so it has its own score and target accuracy.
RULE_COLUMNS = {
    SOURCE: ("val_acc", "test_acc"),
    LODO: ("lodo_acc", "lodo_test_acc"),
    ORACLE: ("oracle_acc", "oracle_test_acc"),
}
_RESULTS = "results.jsonl"
_PROTOCOL = ("task", "steps", "holdout_fraction", "uda_holdout_fraction", "hparams")


class _SweepJob(NamedTuple):
    """One training that DomainBed ran."""

    path: str
    row: Record
    """The columns that come straight from the job's arguments."""
    test_envs: frozenset[int]
    inside: dict[int, list[float]]
    """For each step, each environment's accuracy on its larger part."""
    outside: dict[int, list[float]]
    """For each step, each environment's accuracy on its held-out part."""


def job_files(folder: Folder) -> list[str]:
    try:
        paths = [_RESULTS, *(f"{name}/{_RESULTS}" for name in folder.names())]
        return [path for path in paths if folder.exists(path)]
    except OSError:
        return []


def sweep_runs(folder: Folder, paths: Sequence[str]) -> pd.DataFrame:
    jobs = list(filter(None, (_read_job(folder, path) for path in paths)))
    if not any(len(job.test_envs) == 1 for job in jobs):
        raise InputError(f"{folder}/{paths[0]}: no job has a result for one target yet.")
    # Jobs that were launched with different arguments never share an arm.
    for alike in grouped(jobs, lambda job: (job.row["dataset"], job.row["algorithm"])).values():
        protocols = [json.loads(job.row["protocol"]) for job in alike]
        keys = differing_keys(protocols)
        for job, protocol in zip(alike, protocols, strict=True):
            job.row["method"] += f" ({settings({k: protocol[k] for k in keys})})" if keys else ""
    rows, key = [], ("dataset", "method", "trial", "seed")
    for family in grouped(jobs, lambda job: tuple(job.row[name] for name in key)).values():
        for job, *twins in grouped(family, lambda job: job.test_envs).values():
            if twins:
                raise InputError(f"{folder}/{twins[0].path} repeats the job in {job.path}.")
        rows += [_row(job, family) for job in family if len(job.test_envs) == 1]
    return pd.DataFrame(rows)


def _row(job: _SweepJob, family: Sequence[_SweepJob]) -> Record:
    """`family` has the jobs of the same configuration and seed, whatever they hold out."""
    (target,) = job.test_envs
    domains, last = json.loads(job.row["domains"]), max(job.inside)
    sources = [env for env in range(len(domains)) if env != target]
    folds = {env: other for env in sources for other in family if other.test_envs == {target, env}}
    by_step = {
        SOURCE: {step: fmean(at[env] for env in sources) for step, at in job.outside.items()},
        LODO: {
            step: fmean(fold.inside[step][env] for env, fold in folds.items())
            for step in job.inside
            if sum(step in fold.inside for fold in folds.values()) == len(sources)
        },
        ORACLE: {last: job.outside[last][target]},
    }
    unfinished = sum(fold.row["status"] != "ok" for fold in folds.values())
    row = job.row | {"target": domains[target], "unfinished_folds": unfinished}
    for rule, scores in by_step.items():
        step = max(scores, key=scores.__getitem__, default=None)
        pair = [math.nan] * 2 if step is None else [scores[step], job.inside[step][target]]
        row |= dict(zip(RULE_COLUMNS[rule], pair, strict=True))
    return row


def _read_job(folder: Folder, path: str) -> _SweepJob | None:
    """The job in one file, or None if that job has not reached its first checkpoint."""
    lines, records = folder.read(path).splitlines(), []
    for number, line in enumerate(lines, 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError:
            if any(later.strip() for later in lines[number:]):
                raise InputError(f"{folder}/{path}, line {number}: this is not JSON.") from None
            log.warning("%s/%s: the last line is cut off, and is left out.", folder, path)
    finished = folder.exists(path.replace(_RESULTS, "done"))
    try:
        return _job(path, records, finished) if records else None
    except (KeyError, TypeError, ValueError, IndexError) as error:
        reason = f"{type(error).__name__}: {error}"
        raise InputError(f"{folder}/{path} is damaged or not DomainBed's ({reason}).") from None


def _job(path: str, records: list[dict[str, Any]], finished: bool) -> _SweepJob:
    # A restarted job appends to its file, and only the last attempt counts.
    steps = [int(record["step"]) for record in records]
    restarts = [i for i in range(1, len(steps)) if steps[i] <= steps[i - 1]]
    records = records[max(restarts, default=0) :]
    args = records[0]["args"]
    envs = range(next(i for i in itertools.count() if f"env{i}_out_acc" not in records[0]))
    if len(envs) < 2 or not set(args["test_envs"]) <= set(envs):
        raise ValueError(f"test_envs is {args['test_envs']} with {len(envs)} environments")
    inside, outside = (
        {int(r["step"]): [float(r[f"env{i}_{part}_acc"]) for i in envs] for r in records}
        for part in ("in", "out")
    )
    known = environments_of(str(args["dataset"]))
    row = {
        "dataset": str(args["dataset"]),
        "method": str(args["algorithm"]),
        "target": None,
        "trial": int(args["hparams_seed"]),
        "seed": int(args["trial_seed"]),
        "phase": "search",
        "algorithm": str(args["algorithm"]),
        "status": "ok" if finished else "unfinished",
        "params": json.dumps(dict(records[0]["hparams"])),
        "domains": json.dumps(
            list(known) if len(known) == len(envs) else [f"env{i}" for i in envs]
        ),
        "protocol": json.dumps({key: args.get(key) for key in _PROTOCOL}),
    }
    return _SweepJob(path, row, frozenset(map(int, args["test_envs"])), inside, outside)
