"""Run, resume or extend a search."""

import errno
import logging
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from raydg.cache import cache_root, entry_path
from raydg.data.cache.prepare import image_paths
from raydg.errors import InputError, RaydgError
from raydg.hashing import fingerprint_of
from raydg.results.check import check_whole_folder
from raydg.results.files import code_file
from raydg.results.folder import Folder, Location
from raydg.results.lock import locked
from raydg.results.manifest import OUT_OF_TIME, DataRecord, Manifest, StudyRecord
from raydg.results.old_faults import OldFaults
from raydg.results.predictions import write_image_paths
from raydg.results.standing import retire_standing, with_history
from raydg.results.tensorboard import Board, require_tensorboard
from raydg.results.writer import SearchWriter
from raydg.search.jobs import has_work
from raydg.search.jobs.model import calibrate_models
from raydg.search.progress import Progress
from raydg.search.resume import check_resumable, continuing, stored_manifest
from raydg.search.schedule import Schedule
from raydg.search.state import SearchState
from raydg.search.under_way import UnderWayNote
from raydg.signals import handling
from raydg.spec.load import SpecSource, load_spec
from raydg.spec.overrides import Overrides
from raydg.spec.resolve import spec_values
from raydg.spec.schema import Spec
from raydg.spec.size import is_heavy, is_small
from raydg.spec.space import space_size
from raydg.training.prepare.inputs import Inputs, Plan, make_plan
from raydg.training.runtime.compiler import compiler_fault, require_compiler
from raydg.wording import counted, some_of

if TYPE_CHECKING:
    import pandas as pd

    from raydg.cluster.capacity import Allocation, Need

log = logging.getLogger(__name__)


def run_search(
    spec: SpecSource,
    out: Location,
    overrides: Overrides = (),
    *,
    address: str | None = None,
    retry_failed: bool = False,
    tensorboard: bool = False,
) -> "pd.DataFrame":
    """Run the search to its end and return its runs, failed ones included.

    `spec` is a YAML file, the name of a ready spec or a mapping. `overrides` are `KEY=VALUE`
    strings, or a mapping of keys to values.
    """
    return search_since(time.monotonic(), spec, out, overrides, address, retry_failed, tensorboard)


def search_since(
    started: float,
    spec: SpecSource,
    out: Location,
    overrides: Overrides = (),
    address: str | None = None,
    retry_failed: bool = False,
    tensorboard: bool = False,
) -> "pd.DataFrame":
    """`run_search` for a command that began at the `time.monotonic()` of `started`."""
    from raydg.analysis import load_runs

    folder = Folder(out)
    if tensorboard:
        require_tensorboard()
    with _stopping_on_signals() as stop_asked:
        loaded = load_spec(spec, overrides)
        stored = stored_manifest(folder)
        if stored:
            check_whole_folder(folder)
            loaded = continuing(loaded, stored)
        plan = make_plan(loaded, stored.all_studies if stored else ())
        if address is None:
            require_compiler(plan.studies)
        manifest = describe_search(plan)
        if stored:  # A refusal comes before the lock's file, so that it leaves the folder as it is.
            _require_resumable(folder, stored, plan.spec, manifest)
        with locked(folder), _explaining_a_full_disk(folder):
            writer = _open_writer(folder, plan.spec, manifest)
            search = SearchState(plan.spec, writer, retry_failed=retry_failed, started=started)
            search.board = Board(folder) if tensorboard else None
            if has_work(search):
                skipped = set(manifest.data.skipped)
                write_image_paths(folder, image_paths(plan.spec.data, plan.listing, skipped))
                _run_on_ray(plan, Schedule(search), folder, address, stop_asked)
            for study in search.studies:
                calibrate_models(search, study)
            if not has_work(search) and not search.out_of_time:
                search.states.drop()  # These are of runs that no trial needs any more.
            retire_standing(folder, writer.manifest)
    if search.problems:
        raise RaydgError(search.problems[0])
    if any(study.closed == OUT_OF_TIME for study in search.studies):
        log.info("search.max_hours is used up. The same command runs the remaining trials.")
    return load_runs(out)


def describe_search(plan: Plan) -> Manifest:
    """Check and cache all that the runs will read, and return the search's manifest."""
    if plan.listing.demo:
        log.info("This is demo data: its accuracies say nothing about any benchmark.")
    grid = max(space_size(study.space) for study in plan.studies)
    if plan.spec.search.sampler == "grid" and grid > plan.spec.search.trials:
        log.warning(
            "search.trials covers %d of the grid's %d points.", plan.spec.search.trials, grid
        )
    inputs = Inputs(plan)
    dataset = inputs.data.dataset
    return Manifest(
        spec=spec_values(plan.spec),
        data=DataRecord(
            name=plan.listing.name,
            fingerprint=dataset.fingerprint,
            domains=dataset.counts(),
            classes=dataset.classes,
            skipped=inputs.data.skipped,
            identity=inputs.data.identity,
            demo=plan.listing.demo,
        ),
        studies=[
            StudyRecord(**dict(inputs.matched(study)), fingerprints=inputs.fingerprints(study))
            for study in plan.studies
        ],
    )


def _require_resumable(folder: Folder, stored: Manifest, spec: Spec, manifest: Manifest) -> None:
    OldFaults(stored, spec.data.root).require_sound(stored.studies, folder)
    check_resumable(stored, manifest, folder)


def _open_writer(folder: Folder, spec: Spec, manifest: Manifest) -> SearchWriter:
    # Another search may have written to the folder before this one took the lock.
    stored = stored_manifest(folder)
    if stored:
        _require_resumable(folder, stored, spec, manifest)
        manifest = with_history(folder, stored, manifest)
    writer = SearchWriter(folder, manifest)
    for code in filter(None, {study.fingerprints.code for study in manifest.studies}):
        folder.write(code_file(code), entry_path("methods", code).read_bytes())
    return writer


def _run_on_ray(
    plan: Plan, schedule: Schedule, folder: Folder, address: str | None, stop_asked: threading.Event
) -> None:
    # These are imported here, so that bad input is refused without waiting for Ray to import.
    from raydg.cluster.capacity import plan_resources
    from raydg.cluster.connect import ray_session
    from raydg.search.dispatch import Dispatch
    from raydg.search.tuner import run_jobs

    logs = (
        folder.local / "logs"
        if folder.local
        else cache_root() / "logs" / fingerprint_of(str(folder))
    )
    with (
        ray_session(address, logs / "ray.log"),
        Progress(schedule.search.studies, schedule.search.features) as progress,
        UnderWayNote(folder) as note,
    ):
        by_arm = plan_resources(_needs(plan))
        if address:
            compiled = (by_arm[study.method] for study in plan.studies if study.train.compile)
            for needing in {"GPU" if allocation.gpus else "CPU" for allocation in compiled}:
                _require_compilers(needing)
        dispatch = Dispatch(schedule, by_arm, plan.spec.resources.max_run_minutes)
        schedule.search.threads = {arm: own.cpus for arm, own in by_arm.items()}
        log.info("Running %s. Ray's log is %s.", _describe_shares(by_arm), logs / "ray.log")

        if not any(own.gpus for own in by_arm.values()) and not plan.spec.search.max_hours:
            _warn_if_long(schedule.search, min(own.wanted() for own in by_arm.values()))

        def tick() -> None:
            if stop_asked.is_set():  # Ray can swallow the signal's own exception.
                raise KeyboardInterrupt
            schedule.search.clock.workers = {arm: own.slots() for arm, own in by_arm.items()}
            under_way = dispatch.under_way()
            progress.show(dispatch.slots(), under_way)
            note.update(under_way)

        run_jobs(dispatch, schedule.search, tick)
        progress.show(dispatch.slots(), now=True)


def _needs(plan: Plan) -> dict[str, "Need"]:
    from raydg.cluster.capacity import Need

    needs = {}
    for arm in dict.fromkeys(study.method for study in plan.studies):
        studies = [study for study in plan.studies if study.method == arm]
        small = all(is_small(study, plan.spec.data.image_size) for study in studies)
        needs[arm] = Need(plan.spec.resources_of(arm), any(map(is_heavy, studies)), small)
    return needs


def _describe_shares(by_arm: Mapping[str, "Allocation"]) -> str:
    phrases = []
    for allocation in dict.fromkeys(by_arm.values()):
        arms = [arm for arm, own in by_arm.items() if own is allocation]
        whose = f" of {some_of(arms)}" if len(arms) < len(by_arm) else ""
        share = counted(allocation.cpus, "CPU")
        share += f" and {allocation.gpus:g} GPU" if allocation.gpus else ", with no GPU"
        phrases.append(f"up to {allocation.wanted()} at a time{whose}, each on {share}")
    return "; or ".join(phrases)


def _warn_if_long(search: SearchState, workers: int) -> None:
    from raydg.training.cost.long_search import warn_if_long

    firsts = [(search.first_run(study), study.runs_left()) for study in search.studies]
    warn_if_long(firsts, max(1, workers))


def _require_compilers(needing: str) -> None:
    """Check the nodes that will train. A node that joins later is checked by its workers."""
    from raydg.cluster.nodes import on_each_node

    for node, fault in on_each_node(lambda _: compiler_fault(), having=needing):
        if fault:
            raise InputError(f"On {node}, {fault}")


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    """SIGTERM acts as Ctrl-C does. Only the first signal raises, so that clean-up finishes."""
    asked = threading.Event()

    def stop() -> None:
        if not asked.is_set():
            asked.set()
            raise KeyboardInterrupt

    with handling([signal.SIGINT, signal.SIGTERM], stop):
        yield asked


@contextmanager
def _explaining_a_full_disk(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RaydgError(
            f"The disk is full. The runs stored in {folder} are intact; free some space, and the "
            "same command resumes."
        ) from None
