"""The one check of a search folder, which every command makes before it uses or writes anything.

It takes no lock and changes nothing. A folder that only lags behind its search, in any of its
files, opens as unfinished. One that contradicts itself, or has lost runs, is refused.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, Manifest, read_manifest
from raydg.results.proposals import Proposal, TrialKey, caught_up, read_proposals
from raydg.results.schema import COMBINATIONS, CONFUSIONS, CURVES, RUN_KEY, RUNS, TRIAL_KEY, TRIALS
from raydg.results.segments import RESTORE, read_segments, segment_path
from raydg.results.strays import stray_files
from raydg.wording import counted, printable, some_of

log = logging.getLogger(__name__)

_CHECKED = [*RUN_KEY, "params", "status", "test_acc", "data_fingerprint", "recipe"]


@dataclass(frozen=True)
class Checked:
    """What a folder holds."""

    manifest: Manifest
    """With budgets that cover its rows."""
    runs: pa.Table
    """Of the manifest's studies."""
    proposals: dict[TrialKey, Proposal]
    """Of any study."""


def check_folder(folder: Folder, columns: Sequence[str] = RUN_KEY) -> Checked:
    """`columns` are those of the runs to return.

    Files are read in the reverse of the order of writing, so a running search never looks stale.
    """
    manifest = read_manifest(folder)
    if strays := stray_files(folder):
        _warn(f"Left out of {folder}, as raydg did not name them: {some_of(strays, 5)}.")
    segments = read_segments(folder, "runs", RUNS, list(dict.fromkeys([*_CHECKED, *columns])))
    runs = pa.concat_tables(list(segments.values()) or [RUNS.empty_table()])
    _require_origin(folder, manifest, segments, runs)
    rows = runs.select([*TRIAL_KEY, "params", "seed", "phase"]).to_pydict()
    proposals = read_proposals(folder, rows)
    if segments or (proposals and folder.names("curves")):
        _require_every_segment(folder, list(segments))
    stored = read_manifest(folder)
    _require_scores(folder, stored, segments, runs)

    if recovered := sum(proposal.recovered for proposal in proposals.values()):
        _warn(
            f"{folder}/trials is older than the runs, and lacks {counted(recovered, 'trial')}. The "
            "runs give their parameters, but any that racing stopped now count as unfinished."
        )
    if (manifest := caught_up(stored, proposals, rows)) is not stored:
        _warn(
            f"{folder}/{MANIFEST} is older than the runs, which show a search of at least "
            f"{counted(manifest.search.trials, 'trial')} and "
            f"{counted(manifest.search.seeds, 'seed')}. Copy it again, or repeat the search's "
            "latest command."
        )
    known = {(plan.method, plan.target) for plan in manifest.studies}
    left_out = {key[:2] for key in proposals} - known
    if unknown := sorted(left_out - {(plan.method, plan.target) for plan in manifest.dropped}):
        _warn(
            f"{folder}/{MANIFEST} is older than the runs, so these studies are left out: "
            f"{some_of([' on '.join(study) for study in unknown])}. Copy it again, or repeat the "
            "search's latest command."
        )
    if left_out:
        is_known = [study in known for study in zip(rows["method"], rows["target"], strict=True)]
        runs = runs.filter(pa.array(is_known, pa.bool_()))
    return Checked(manifest, runs.select(list(dict.fromkeys(columns))), proposals)


def check_whole_folder(folder: Folder) -> Checked:
    """A search may rewrite any segment, so it first reads every column of every table."""
    checked = check_folder(folder, RUNS.names)
    others = {
        "trials": TRIALS,
        "curves": CURVES,
        "confusions": CONFUSIONS,
        "combinations": COMBINATIONS,
        "attempts": RUNS,
    }
    for table, schema in others.items():
        read_segments(folder, table, schema)
    return checked


def _require_origin(
    folder: Folder, manifest: Manifest, segments: dict[str, pa.Table], runs: pa.Table
) -> None:
    data = pa.array({study.fingerprints.data for study in manifest.all_studies}, pa.string())
    recipe = pa.array([manifest.spec["recipe"]], pa.string())
    fits = pc.and_(pc.is_in(runs["data_fingerprint"], data), pc.is_in(runs["recipe"], recipe))
    if (row := pc.index(fits, False).as_py()) >= 0:
        raise InputError(
            f"{folder}/{_file_of(segments, row)} holds runs of other data or another recipe than "
            f"{MANIFEST} names. Move it back to its own search: `raydg table` takes several."
        )


def _require_scores(
    folder: Folder, manifest: Manifest, segments: dict[str, pa.Table], runs: pa.Table
) -> None:
    scored = {(plan.method, plan.target) for plan in manifest.studies if plan.scored}
    due = pc.and_(pc.equal(runs["status"], "ok"), pc.not_equal(runs["phase"], "lodo"))
    lacking = pc.and_(due, pc.is_null(runs["test_acc"], nan_is_null=True)).to_pylist()
    if not (scored and any(lacking)):
        return
    studies = zip(runs["method"].to_pylist(), runs["target"].to_pylist(), strict=True)
    for row, study in enumerate(studies):
        if lacking[row] and study in scored:
            path = _file_of(segments, row)
            raise InputError(f"{folder}/{path} holds a finished run with no accuracy. {RESTORE}.")


def _require_every_segment(folder: Folder, paths: list[str]) -> None:
    """A search numbers them from 0, and writes the first before any trial. So no copy lacks one
    for being early, and to go on without it would quietly train its runs again."""
    paths_due = (segment_path("runs", number) for number in range(len(paths) or 1))
    missing = min(set(paths_due) - set(paths), default=None)
    if not missing or (not paths and folder.exists(missing)):  # The search may have just begun.
        return
    otherwise = (
        f"give {paths[-1]} its name, and the search will repeat the lost runs"
        if paths
        else "start again with another --out"
    )
    raise InputError(f"{folder}/{missing} is missing. {RESTORE}. If it is lost, {otherwise}.")


def _file_of(segments: dict[str, pa.Table], row: int) -> str:
    return [path for path, segment in segments.items() for _ in range(len(segment))][row]


def _warn(message: str) -> None:
    text = printable(message).encode(errors="backslashreplace").decode()
    _warn_once(text, *logging.getLogger("raydg").handlers)


@cache
def _warn_once(message: str, *_: logging.Handler) -> None:
    """A command reads its folder several times. Each command installs a handler of its own."""
    log.warning("%s", message)
