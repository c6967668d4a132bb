"""The winners of a search as a spec that runs them again."""

import logging
from collections.abc import Sequence
from typing import Any

import yaml

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import StoredStudy
from raydg.analysis.tables.caption import titled
from raydg.errors import InputError
from raydg.results.files import code_file
from raydg.results.trials import Trial, winner
from raydg.spec.methods import BUILT_IN
from raydg.spec.recipes import SUITED_TO_THE_DATA
from raydg.spec.roles import NO_TARGET, Roles, means_no_target, targets_named
from raydg.spec.schema import TrainSpec
from raydg.wording import listed, one_line, printable

log = logging.getLogger(__name__)

_NO_TARGET_RULE = [
    "With targets=none, a method takes its entry `none`: of its targets' winners, the one that led",
    "its own trial 0 by most on the sources. No score on a target takes part in that choice.",
]


def winners_yaml(studies: Sequence[StoredStudy]) -> str:
    """One YAML document per search folder."""
    folders = grouped(studies, lambda study: str(study.folder))
    documents = [_document(alike) for alike in folders.values()]
    if len(documents) > 1:
        log.warning("These are %d specs. Save each one to a file of its own.", len(documents))
    return "---\n".join(documents).rstrip()


def _document(studies: Sequence[StoredStudy]) -> str:
    first, methods, dropped = studies[0], [], []
    if not isinstance(first, SearchStudy):
        raise InputError(f"{first.folder} is a DomainBed sweep, which no spec can run.")
    for method, arm in grouped(searches(studies), lambda study: study.method).items():
        # Without a winner on every target, the spec would search the method afresh there.
        lacking = [study for study in arm if not study.winner and not study.dropped]
        if all(study.dropped for study in arm):
            dropped.append(method)
        elif lacking:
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
    comments += [f"{s.method} on {s.target}: {s.note}" for s in studies if s.note and not s.dropped]
    if dropped:
        comments.append(f"Left out, since the search gave them no result: {listed(dropped)}")
    if len(first.scored) == 1 and means_no_target(NO_TARGET, first.domains):
        comments += _NO_TARGET_RULE
    if any(study.dropped and study.method not in dropped for study in studies):
        comments.append("An arm takes that setting on the targets where it was dropped too.")
    header = "".join(f"# {one_line(comment)}\n" for comment in comments)
    return header + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)


def _method(arm: Sequence[SearchStudy]) -> dict[str, Any]:
    study = arm[0]
    typed = next(m for m in study.manifest.spec["methods"] if m["label"] == study.plan.method)
    method = {key: value for key, value in typed.items() if key not in ("space", "per_target")}
    # The user's file may have changed since; the folder's copy is the code that ran.
    code = study.plan.fingerprints.code
    if code and study.folder.local:
        method["file"] = str(study.folder.local / code_file(code))
    # A parameter that the search predates must not take today's recipe's value.
    declared = {} if code else BUILT_IN[study.plan.algorithm].params
    defaults = {name: param.default for name, param in declared.items()}
    own = {
        Roles([], targets_named(name, study.domains)).label: settings
        for name, settings in typed.get("per_target", {}).items()
    }

    def entry(of: SearchStudy, trial: Trial) -> dict[str, Any]:
        return own.get(of.target, {}) | {"space": defaults | trial.params}

    # With several targets or none, a method has only this study.
    if len(study.scored) != 1 and study.winner and not own:
        return method | entry(study, study.winner)
    leader, trial = _for_no_target(arm)
    entries = {one.target: entry(one, one.winner or trial) for one in arm}
    if study.scored and means_no_target(NO_TARGET, study.domains):
        entries[NO_TARGET] = entry(leader, trial)
    return method | {"per_target": entries}


def _for_no_target(arm: Sequence[SearchStudy]) -> tuple[SearchStudy, Trial]:
    """The winner that led its trial 0 by most. The scores themselves would only tell whose sources
    are easiest. The oracle's winners were chosen on their targets, so the objective's stand in."""
    leads = {}
    for study in arm:
        score = (study.own_rule if study.rule == ORACLE else study.rule).score
        if won := winner(study.trials.values(), score):
            first = study.trials[0] if study.trials[0].state == "complete" else won
            leads[study, won] = round(score.sign * (won.mean(score) - first.mean(score)), 12)
    return max(leads, key=leads.__getitem__)
