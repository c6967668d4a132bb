"""Which domains each study trains on, and which it is scored on.

With `sources`, a method has one study, whose runs are scored on every target. Where the data has a
domain named `none`, `targets: none` holds that out, so list every domain in `sources` instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

from raydg.errors import InputError
from raydg.spec.document import SpecError, blaming
from raydg.spec.names import match_name, name_key
from raydg.spec.schema import Spec
from raydg.wording import counted

NO_TARGET = "none"
_MAX_LABEL_BYTES = 64  # A label is also the name of a folder.


class Roles(NamedTuple):
    """A study's sources and targets, both in the order of the data's domains."""

    sources: list[str]
    targets: list[str]

    @property
    def label(self) -> str:
        """The study's name in the `target` column and in paths."""
        joined = "+".join(self.targets) or NO_TARGET
        is_long = self.targets[1:] and len(joined.encode()) > _MAX_LABEL_BYTES
        return counted(len(self.targets), "domain") if is_long else joined


def plan_roles(spec: Spec, domains: Sequence[str]) -> list[Roles]:
    """The roles of each study: one study per target, or just one with `sources` or no target."""
    named = _targets(spec, domains)
    if spec.sources is None and named != []:
        if len(domains) < 2:
            raise InputError(
                f"Holding a domain out takes two domains, and the data has only {list(domains)}. "
                "`targets: none` holds nothing out."
            )
        return [Roles([d for d in domains if d != one], [one]) for one in named or domains]
    with blaming("sources"):
        sources = {match_name(name, domains, "source") for name in spec.sources or domains}
    targets = set(domains) - sources if named is None else set(named)
    if both := sorted(sources & targets):
        raise SpecError(("targets",), f"{both[0]!r} is among `sources`, so it cannot be held out.")
    return [Roles([d for d in domains if d in sources], [d for d in domains if d in targets])]


def means_no_target(name: str, domains: Sequence[str]) -> bool:
    """A domain that is called `none` keeps its name."""
    return name_key(name) == NO_TARGET and NO_TARGET not in map(name_key, domains)


def targets_named(key: str, domains: Sequence[str]) -> list[str]:
    """The targets of the study that a key of `per_target` is for."""
    return [] if means_no_target(key, domains) else [match_name(key, domains, "target")]


def _targets(spec: Spec, domains: Sequence[str]) -> list[str] | None:
    if spec.targets is None:
        return None
    if len(spec.targets) == 1 and means_no_target(spec.targets[0], domains):
        return []
    with blaming("targets"):
        return list(dict.fromkeys(match_name(name, domains, "target") for name in spec.targets))
