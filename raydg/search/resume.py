"""Whether a spec may carry on the search in a folder.

`search.trials` and `search.seeds` may grow, and may shrink to the least that a finished search has
had. Targets and methods may be added, and unfinished ones left out. `resources`,
`search.max_hours`, `search.confirm_seeds`, `search.combine`, `search.save_models` and the path to
the same data or weights may change, and `search.lodo` may be turned on. Keys of `data` that only
say how to read the same images may change too, and an untuned study may gain a space. Adding
`search.combine` trains the confirmation runs again. Any other change is refused, with its key.
Stored proposals and racing decisions stand.
"""

from collections.abc import Iterator
from typing import Any

from raydg.cache import entry_path
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.results.files import FIT_MODEL, FIT_SPEC, code_file
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, DataRecord, Manifest, StudyRecord, read_manifest
from raydg.results.reading import read_runs
from raydg.results.segments import RESTORE, has_tables
from raydg.results.standing import finished_studies
from raydg.spec.labels import marks_no_label
from raydg.spec.paths import is_weight_file, transformers_source
from raydg.spec.plugin import same_code
from raydg.spec.recipes import SUITED_TO_THE_DATA
from raydg.spec.schema import DataSpec, Spec, TrainSpec
from raydg.wording import listed, some_of

# These keys may change, because what they do to the images shows in the data's fingerprint.
_FREE_DATA_KEYS = {"root", "unreadable", "columns", "bit_depth", "unlabelled"}
_BACKBONE_KEYS = {"backbone", "width", "weights", "frozen"}
_FREE_SEARCH_KEYS = {
    "trials",
    "seeds",
    "confirm_seeds",
    "max_hours",
    "save_models",
    "combine",
    "lodo",
}


def stored_manifest(folder: Folder) -> Manifest | None:
    """The folder's manifest, or None if the folder is new or empty."""
    if folder.local and folder.local.is_file():
        raise InputError(f"{folder} is a file, not a folder.")
    try:
        if folder.exists(MANIFEST) or has_tables(folder):
            return read_manifest(folder)
        names = [name for name in folder.names() if name not in (FIT_SPEC, FIT_MODEL)]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error}") from None
    if names:
        raise InputError(f"{folder} holds other files, such as {names[0]}, and no {MANIFEST}.")
    return None


def continuing(spec: Spec, stored: Manifest) -> Spec:
    """`spec` with the stored search's values for what it leaves to a default that can change."""
    # The data may have moved to a folder of another name.
    data = spec.data.model_copy(update={"name": spec.data.name or stored.data.name})
    if all(method.image_size for method in spec.methods):  # The arms may be in another order now.
        data = data.model_copy(update={"image_size": stored.spec["data"]["image_size"]})
    stored_train = TrainSpec(**stored.spec["train"])
    automatic = [key for key in SUITED_TO_THE_DATA if getattr(spec.train, key) is None]
    train = spec.train.model_copy(update={key: getattr(stored_train, key) for key in automatic})
    search = spec.search
    if "objective" not in search.model_fields_set:
        search = search.model_copy(update={"objective": stored.search.objective})
    return spec.model_copy(update={"data": data, "train": train, "search": search})


def check_resumable(old: Manifest, new: Manifest, folder: Folder) -> None:
    found = [*_changes(old, new), *_reductions(old, new, folder), *_changed_code(old, new, folder)]
    changes = list(dict.fromkeys(found))
    if changes:
        lines = "".join(f"\n  {change}" for change in changes[:8])
        raise InputError(
            f"This spec cannot carry on the search in {folder}:{lines}\n"
            "Undo that, or give another --out."
        )


def _changes(old: Manifest, new: Manifest) -> Iterator[str]:
    shared = list(_differences(_shared_settings(old), _shared_settings(new)))
    if old.search.runs_folds and not new.search.runs_folds:  # To set it only adds runs.
        shared.append("search.lodo was True and is now False")
    yield from shared
    if not shared and old.data.fingerprint != new.data.fingerprint:
        was = old.spec["data"].get("bit_depth", 16)  # A folder that predates the key read 16 bits.
        same = was == new.spec["data"]["bit_depth"]
        deep = "" if same else f" (16-bit files need data.bit_depth={was or 'auto'}, as before)"
        yield f"data.root holds other images, labels or splits than before{deep}"
        yield from _changed_names(old.data, new.data)
    studies = {(study.method, study.target): study for study in new.studies}
    for before in old.all_studies:
        after = studies.get((before.method, before.target))
        if after:
            # An untuned study may gain a space, as long as its only trial stays trial 0.
            if not before.space and before.first == after.first:
                before = before.model_copy(update={"space": after.space})
            differences = _differences(_study_settings(before), _study_settings(after))
            yield from (f"{difference} (in {before.method})" for difference in differences)
            yield from _changed_backbone(before, after)


def _changed_backbone(before: StudyRecord, after: StudyRecord) -> Iterator[str]:
    was, now = (study.train.model_dump(include=_BACKBONE_KEYS) for study in (before, after))
    if was == now and before.fingerprints.weights != after.fingerprints.weights:
        from raydg.models.weights import why_weights_differ

        reason = why_weights_differ(after.train.backbone, after.fingerprints.weights)
        yield f"new runs would not match the stored ones: {reason}"


def _changed_names(old: DataRecord, new: DataRecord) -> Iterator[str]:
    if old.domains.keys() != new.domains.keys():
        yield f"the domains were {listed(old.domains)} and are now {listed(new.domains)}"
    gone = [name for name in old.classes if name not in new.classes]
    if gone:
        how = " (data.unlabelled=[] keeps it)" if any(map(marks_no_label, gone)) else ""
        yield f"the data no longer has the class {some_of(gone)}{how}"


def _reductions(old: Manifest, new: Manifest, folder: Folder) -> Iterator[str]:
    """An extension may be taken back, but finished results may not be cut down to a part of them,
    which could be chosen for looking better."""
    had = [(plan.method, plan.target) for plan in old.studies]
    kept = {(plan.method, plan.target) for plan in new.studies}.intersection(had)
    finished = finished_studies(folder, old)
    for key in ("trials", "seeds"):
        least, now = min(getattr(search, key) for search in old.searches), getattr(new.search, key)
        if now < least and kept <= finished:
            yield (
                f"search.{key} was {least} and is now {now}; a finished search cannot go below "
                "the least that it has had"
            )
    methods = {plan.method for plan in new.studies}
    for method, target in had:
        # A spec that keeps no study would be another search in the same folder.
        if not kept or (method, target) in finished - kept:
            key, name = ("targets", target) if method in methods else ("methods", method)
            yield f"{key} no longer has {name}"


def _changed_code(old: Manifest, new: Manifest, folder: Folder) -> Iterator[str]:
    """A user's method file may be corrected for as long as none of its runs has succeeded."""
    now = {study.method: study.fingerprints.code for study in new.studies}
    for method, was in {study.method: study.fingerprints.code for study in old.all_studies}.items():
        code = now.get(method)
        if not was or not code or code == was:
            continue
        kept = code_file(was)
        source = folder.read(kept) if folder.exists(kept) else b""
        is_whole = fingerprint_of(source) == was
        if is_whole and same_code(source, entry_path("methods", code).read_bytes()):
            continue
        runs = read_runs(folder, ["method", "status"])
        if (method, "ok") in zip(runs["method"], runs["status"], strict=True):
            yield f"the code of {method} has changed since its runs. " + (
                f"To keep both, set its `file` to {folder}/{kept} and list the new file under "
                "another `label`"
                if is_whole
                else f"Their code, {folder}/{kept}, is missing or damaged. {RESTORE}"
            )


def _shared_settings(manifest: Manifest) -> dict[str, Any]:
    return {
        "name": manifest.spec["name"],
        "recipe": manifest.spec["recipe"],
        "data": DataSpec(**manifest.spec["data"]).model_dump(exclude=_FREE_DATA_KEYS),
        "search": manifest.search.model_dump(exclude=_FREE_SEARCH_KEYS),
    }


def _study_settings(study: StudyRecord) -> dict[str, Any]:
    """Files may move, so their content stands in for their paths."""
    values, prints = study.model_dump(mode="json"), study.fingerprints
    train, style = values["train"], values["style"] or {}
    name = "a file" if is_weight_file(train["weights"]) else train["weights"]
    train["weights"] = f"{name} ({prints.weights})" if prints.weights else name
    if transformers_source(train["backbone"]):
        train["backbone"] = "a transformers model"
    if style:
        del style["encoder_weights"], style["decoder"]
        style["encoder_weights or style.decoder"] = prints.decoder
    fixed = {name: value for name, value in study.first.items() if train.get(name) != value}
    return {
        "methods": {"name": study.algorithm, "file": "given" if prints.code else None}
        | study.model_dump(include={"image_size", "recipe"}),
        "sources": listed(study.sources),
        "targets": listed(study.scored),
        "the count of copies left out": study.copies_left_out,
        "train": train,
        "style": style | ({"reuse": study.bank.per_source} if study.bank else {}),
        "space": fixed | values["space"],
    }


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        was, now = old.get(key), new.get(key)
        if not prefix and isinstance(was, dict) and isinstance(now, dict):
            yield from _differences(was, now, f"{key}.")
        elif was != now:
            yield f"{prefix}{key} was {was} and is now {now}"
