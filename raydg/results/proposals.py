"""Which trials a folder holds. A copy is not made in one instant, so its files differ in age."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.manifest import Budget, Manifest
from raydg.results.schema import COMBINATION_KEY, COMBINATIONS, RUNS, TRIAL_KEY, TRIALS
from raydg.results.segments import read_segments, read_table
from raydg.spec.space import Params
from raydg.wording import printable, settings

TrialKey = tuple[str, str, int]
Columns = Mapping[str, list[Any]]
_NAMING = [*TRIAL_KEY, "params"]


class Proposal(NamedTuple):
    """A trial without its runs."""

    params: Params
    pruned_after: int | None = None
    recovered: bool = False
    """`trials/` lacks it, and it is known from its runs."""


def read_proposals(folder: Folder, runs: Columns) -> dict[TrialKey, Proposal]:
    """Every row of a trial repeats its parameters, and all must agree."""
    combined = read_table(folder, "combinations", COMBINATIONS, [*COMBINATION_KEY, "params"])
    trials = read_table(folder, "trials", TRIALS, [*_NAMING, "pruned_after"]).to_pydict()
    proposals, texts = {}, {}
    for method, target, number, text, pruned_after in zip(*trials.values(), strict=True):
        texts[key := (method, target, number)] = text
        proposals[key] = Proposal(_parsed(folder, key, text), pruned_after)
    for rows in (runs, combined.to_pydict()):
        named = dict.fromkeys(zip(*(rows[name] for name in _NAMING), strict=True))
        for method, target, number, text in named:
            if texts.setdefault(key := (method, target, number), text) != text:
                _require_agreement(folder, key, texts[key], text)
            elif key not in proposals:
                proposals[key] = Proposal(_parsed(folder, key, text), recovered=True)
    return proposals


def caught_up(manifest: Manifest, proposals: Mapping[TrialKey, object], runs: Columns) -> Manifest:
    """With the budgets that the rows show, if it dates from before the search was extended."""
    studies, searches = {(plan.method, plan.target) for plan in manifest.studies}, manifest.searches
    phases = zip(runs["seed"], runs["phase"], strict=True)
    shown = {
        "trials": max((key[2] + 1 for key in proposals if key[:2] in studies), default=0),
        "seeds": max((seed + 1 for seed, phase in phases if phase != "confirm"), default=0),
    }
    grown = {key: n for key, n in shown.items() if n > max(getattr(s, key) for s in searches)}
    return manifest.under(Budget(search=manifest.spec["search"] | grown)) if grown else manifest


def _parsed(folder: Folder, key: TrialKey, text: str) -> Params:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError) as error:
        path = _file_with(folder, key, text)
        raise InputError(f"{folder}/{path} is damaged or not raydg's: {error}") from None


def _require_agreement(folder: Folder, key: TrialKey, text: str, other_text: str) -> None:
    one, other = _parsed(folder, key, text), _parsed(folder, key, other_text)
    # Either may predate a parameter.
    if not (names := [name for name in one if one[name] != other.get(name, one[name])]):
        return
    first, second = (
        f"{settings({name: params[name] for name in names})} in {_file_with(folder, key, stored)}"
        for params, stored in ((one, text), (other, other_text))
    )
    raise InputError(
        printable(
            f"{folder} contradicts itself: trial {key[2]} of {key[0]} on {key[1]} has {first} and "
            f"{second}. Two searches wrote these files, perhaps on two machines that sync the "
            "folder. Take all its files from one of them, or remove the file that does not belong."
        )
    )


def _file_with(folder: Folder, key: TrialKey, text: str) -> str:
    for table, schema in (("trials", TRIALS), ("runs", RUNS), ("combinations", COMBINATIONS)):
        for path, segment in read_segments(folder, table, schema, _NAMING).items():
            if (*key, text) in zip(*segment.to_pydict().values(), strict=True):
                return path
    return "runs"  # The rows were the caller's own.
