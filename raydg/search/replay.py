"""A stored run, made ready to run again on this machine."""

from collections.abc import Sequence
from pathlib import Path

from raydg.cache import add_entry, entry_path, is_usable
from raydg.data.cache.dataset import is_intact
from raydg.data.cache.prepare import prepare_data
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.results.check import check_folder
from raydg.results.files import code_file
from raydg.results.folder import Folder
from raydg.results.manifest import read_manifest
from raydg.results.old_faults import OldFaults
from raydg.results.schema import RUN_KEY
from raydg.results.segments import RESTORE
from raydg.spec.load import load_spec
from raydg.spec.names import match_name
from raydg.spec.plugin import familiar_code, named_code
from raydg.spec.run import RunConfig
from raydg.spec.studies import find_study

_MOVABLE = ("data.root", "train.weights", "train.backbone")


def stored_run(
    folder: Folder, method: str, target: str, trial: int, seed: int, holdout: str | None
) -> RunConfig:
    runs = check_folder(folder, [*RUN_KEY, "config"])
    study = find_study(read_manifest(folder).studies, method, target)
    holdout = holdout and match_name(holdout, study.sources, "holdout")
    wanted = (study.method, study.target, trial, seed, holdout)
    for row in runs.to_pylist():
        if (row["method"], row["target"], row["trial"], row["seed"], row["holdout"]) == wanted:
            return RunConfig.model_validate_json(row["config"])
    raise InputError(
        f"{folder} has no run of {study.method} on {study.target} with trial {trial}, seed {seed}."
    )


def gather_code(folder: Folder, config: RunConfig, method_file: Path | None) -> None:
    """Put the run's method file in this node's cache, if this user has run it or now names it."""
    code = config.fingerprints.code
    if not code:
        return
    kept = code_file(code)
    stored = folder.read(kept) if folder.exists(kept) else b""
    if method_file:
        named_code(code, method_file, stored)
    elif fingerprint_of(stored) != code and not is_usable(entry_path("methods", code)):
        raise InputError(f"{folder}/{kept} is missing or damaged. {RESTORE}.")
    familiar_code(code, f"{folder}/{kept}")


def gather_inputs(folder: Folder, config: RunConfig, overrides: Sequence[str]) -> None:
    """Put the run's other inputs into this node's cache. `overrides` say where files have moved."""
    for assignment in overrides:
        if assignment.partition("=")[0] not in _MOVABLE:
            raise InputError(f"A replay can only change {', '.join(_MOVABLE)}: {assignment}")
    # A run that predates these keys read 16 bits, and took every label for a class.
    then_in_force = {"bit_depth": 16, "unlabelled": []}
    lacking = then_in_force.keys() - config.data.model_fields_set
    stored_data = config.data.model_dump() | {key: then_in_force[key] for key in lacking}
    stored = {"data": stored_data, "train": config.train.model_dump()}
    moved, wanted = load_spec(stored | {"methods": "erm"}, overrides), config.fingerprints
    if moved.train.backbone != config.train.backbone and not config.train.backbone.startswith("/"):
        raise InputError("A replay can only change train.backbone where it is a folder.")
    has_copies = not wanted.copies or is_usable(entry_path("copies", wanted.copies))
    if overrides or not (is_intact(wanted.data) and has_copies):
        depth = wanted.bit_depth or moved.data.bit_depth
        data = prepare_data(moved.data.model_copy(update={"bit_depth": depth}))
        if data.fingerprint != wanted.data or wanted.copies not in (None, data.copies):
            raise InputError(f"{moved.data.root} is not the data that this run was trained on.")
    manifest = read_manifest(folder)
    study = find_study(manifest.studies, config.method, config.target)
    OldFaults(manifest, moved.data.root).require_sound([study], folder)
    if wanted.weights and not is_usable(entry_path("weights", wanted.weights)):
        from raydg.models.weights import cache_weights, why_weights_differ

        found = cache_weights(moved.train, config.data.image_size)
        if found != wanted.weights:
            raise InputError(
                f"{moved.train.weights} is not the weights that this run started from: "
                f"{why_weights_differ(moved.train.backbone, found)}."
            )
    if wanted.decoder:
        for name in filter(str.isascii, folder.names("decoders")):
            content = folder.read(f"decoders/{name}")
            if fingerprint_of(content) == wanted.decoder:
                add_entry("decoders", content)
                return
        raise InputError(f"{folder}/decoders lacks this run's decoder. {RESTORE}.")
