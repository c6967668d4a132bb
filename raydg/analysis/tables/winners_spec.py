"""The winners of a search as a spec that runs them again."""

import logging
from collections.abc import Sequence
from typing import Any

import yaml

from raydg.analysis.grouping import grouped
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import StoredStudy
from raydg.analysis.tables.caption import titled
from raydg.errors import InputError
from raydg.results.files import code_file
from raydg.spec.methods import BUILT_IN
from raydg.spec.names import match_name
from raydg.spec.recipes import SUITED_TO_THE_DATA
from raydg.spec.roles import NO_TARGET
from raydg.spec.schema import TrainSpec
from raydg.wording import one_line, printable

log = logging.getLogger(__name__)


def winners_yaml(studies: Sequence[StoredStudy]) -> str:
    """One YAML document per search folder."""
    folders = grouped(studies, lambda study: str(study.folder))
    documents = [_document(alike) for alike in folders.values()]
    if len(documents) > 1:
        log.warning("These are %d specs. Save each one to a file of its own.", len(documents))
    return "---\n".join(documents).rstrip()


def _document(studies: Sequence[StoredStudy]) -> str:
    first, methods = studies[0], []
    if not isinstance(first, SearchStudy):
        raise InputError(f"{first.folder} is a DomainBed sweep, which no spec can run.")
    for method, arm in grouped(searches(studies), lambda study: study.method).items():
        # Without a winner on every target, the spec would search the method afresh there.
        lacking = [study for study in arm if not study.winner]
        if lacking:
            why = f"on {lacking[0].target}, {lacking[0].note}"
            log.warning("%s", printable(f"{method} is left out: {why}."))
        else:
            methods.append(_method(arm))
    if not methods:
        raise InputError(f"No method in {first.folder} has a winner on every target yet.")
    spec = {key: value for key, value in first.manifest.spec.items() if key != "space"}
    targets = list(dict.fromkeys(target for study in studies for target in study.scored))
    spec |= {
        "methods": methods,
        # A key that the folder predates must not take today's value from the recipe.
        "train": TrainSpec().model_dump(include=set(SUITED_TO_THE_DATA)) | spec["train"],
        "targets": targets or [NO_TARGET],
        "search": spec["search"] | {"trials": 1},
    }
    comments = [titled(f"The winners of {first.folder}, by {first.rule.title}", studies)]
    comments += [f"{s.method} on {s.target}: {s.note}" for s in studies if s.note]
    header = "".join(f"# {one_line(comment)}\n" for comment in comments)
    return header + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)


def _method(arm: Sequence[SearchStudy]) -> dict[str, Any]:
    study, params = arm[0], {one.target: one.winners()[0]["params"] for one in arm}
    typed = next(m for m in study.manifest.spec["methods"] if m["label"] == study.plan.method)
    method = {key: value for key, value in typed.items() if key not in ("space", "per_target")}
    # The user's file may have changed since; the folder's copy is the code that ran.
    code = study.plan.fingerprints.code
    if code and study.folder.local:
        method["file"] = str(study.folder.local / code_file(code))
    if not code:  # A parameter that the search predates must not take today's recipe's value.
        declared = BUILT_IN[study.plan.algorithm].params
        defaults = {name: param.default for name, param in declared.items()}
        params = {target: defaults | params[target] for target in params}
    if len(study.scored) != 1:  # With several targets or none, a method has only this study.
        return method | {"space": params[study.target]}
    own = {
        match_name(name, study.domains, "target"): settings
        for name, settings in typed.get("per_target", {}).items()
    }
    method["per_target"] = {
        target: own.get(target, {}) | {"space": params[target]} for target in params
    }
    return method
