"""The winners of a search as a spec that runs them again."""

import logging
from collections.abc import Sequence
from typing import Any

import yaml

from raydg.analysis.grouping import grouped
from raydg.analysis.selection.search_study import SearchStudy
from raydg.analysis.selection.study import Choice
from raydg.analysis.tables.caption import titled
from raydg.errors import InputError
from raydg.results.files import code_file
from raydg.spec.methods import BUILT_IN
from raydg.spec.names import match_name
from raydg.spec.recipes import SUITED_TO_THE_DATA
from raydg.spec.roles import NO_TARGET
from raydg.spec.schema import TrainSpec
from raydg.spec.space import Params
from raydg.wording import printable

log = logging.getLogger(__name__)


def winners_yaml(choices: Sequence[Choice]) -> str:
    """One YAML document per search folder."""
    folders = grouped(choices, lambda choice: str(choice.study.folder))
    documents = [_document(alike) for alike in folders.values()]
    if len(documents) > 1:
        log.warning("These are %d specs. Save each one to a file of its own.", len(documents))
    return "---\n".join(documents).rstrip()


def _document(choices: Sequence[Choice]) -> str:
    first, methods = choices[0].study, []
    if not isinstance(first, SearchStudy):
        raise InputError(f"{first.folder} is a DomainBed sweep, which no spec can run.")
    for method, row in grouped(choices, lambda choice: choice.study.method).items():
        # Without a winner on every target, the spec would search the method afresh there.
        if lacking := next((choice for choice in row if not choice.winners), None):
            why = f"on {lacking.study.target}, {lacking.note}"
            log.warning("%s", printable(f"{method} is left out: {why}."))
        else:
            methods.append(_method([(c.study, c.winners[0].params) for c in row]))
    if not methods:
        raise InputError(f"No method in {first.folder} has a winner on every target yet.")
    spec = {key: value for key, value in first.manifest.spec.items() if key != "space"}
    targets = list(dict.fromkeys(target for choice in choices for target in choice.study.scored))
    spec |= {
        "methods": methods,
        # A key that the folder predates must not take today's value from the recipe.
        "train": TrainSpec().model_dump(include=set(SUITED_TO_THE_DATA)) | spec["train"],
        "targets": targets or [NO_TARGET],
        "search": spec["search"] | {"trials": 1},
    }
    comments = [titled(f"The winners of {first.folder}, by {choices[0].rule.title}", choices)]
    comments += [f"{c.study.method} on {c.study.target}: {c.note}" for c in choices if c.note]
    header = "".join(f"# {' '.join(printable(comment).split())}\n" for comment in comments)
    return header + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)


def _method(winners: Sequence[tuple[Any, Params]]) -> dict[str, Any]:
    study: SearchStudy = winners[0][0]
    typed = next(m for m in study.manifest.spec["methods"] if m["label"] == study.plan.method)
    method = {key: value for key, value in typed.items() if key not in ("space", "per_target")}
    # The user's file may have changed since; the folder's copy is the code that ran.
    if (code := study.plan.fingerprints.code) and study.folder.local:
        method["file"] = str(study.folder.local / code_file(code))
    if not code:  # A parameter that the search predates must not take today's recipe's value.
        declared = BUILT_IN[study.plan.algorithm].params
        defaults = {name: param.default for name, param in declared.items()}
        winners = [(one, defaults | params) for one, params in winners]
    if len(study.scored) != 1:  # Its only study.
        return method | {"space": winners[0][1]}
    own = {
        match_name(name, study.domains, "target"): settings
        for name, settings in typed.get("per_target", {}).items()
    }
    method["per_target"] = {
        one.target: own.get(one.target, {}) | {"space": params} for one, params in winners
    }
    return method
