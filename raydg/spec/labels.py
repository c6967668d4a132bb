"""What the names that data gives its classes and domains mean.

Classes are matched by name across domains. Names that differ only in case, spaces, hyphens and
underscores are one class, unless some domain has both. Names that differ beside a digit or at an
end, as `rot-15` and `rot15` do, stay two. Any doubtful case draws a warning or an error that says
how it was read.

An image has no label if its cell is empty, if it has no class folder, or if its label is `-1`,
`n/a`, `NaN`, `null`, `?`, `no_label` or the like. Words such as `none`, `unknown` and `-100` are a
class, with a warning, and so is `-1` beside `1`. `data.unlabelled` replaces these defaults.
"""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from unicodedata import normalize

from raydg.errors import InputError
from raydg.spec.names import name_key, spelling_key

log = logging.getLogger(__name__)
Pairs = Counter[tuple[str, str]]
"""The number of images by a name and what it occurs with: a class's domain, or a domain's class."""

_WORDS = re.compile(r"(un|no|not|without)(label(s|l?ed)?|tagged|annotated)")
_SIGNS = re.compile(r"|[-−–]1(\.0+)?|\?|#?n/a|<na>|nan|null|#[a-z/0]+[!?]")
# These labels may name a real class, so their images stay unless the spec lists them. Punctuation
# may surround them, as in `<null>`, or be the whole label.
_DOUBTFUL = re.compile(
    r"-1|\(1\)|-100|-99+|\\n|\W*(|n\W?a|none|null|nil|blank|missing|noclass|tbd|todo|ignore|skip"
    r"|test|un(known|defined|classified|categori[sz]ed|sorted))\W*"
)


def says_unlabelled(name: str) -> bool:
    return bool(_WORDS.fullmatch(name_key(name)))


def marks_no_label(label: str) -> bool:
    return label == "NA" or says_unlabelled(label) or bool(_SIGNS.fullmatch(name_key(label)))


def no_labels(labels: set[str], named: Collection[str] | None) -> set[str]:
    """The labels that mark an image as unlabelled. `named` is the spec's `data.unlabelled`."""
    if named is not None:
        keys = set(map(name_key, named))
        return {label for label in labels if not label or name_key(label) in keys}
    marks = set(filter(marks_no_label, labels))
    if "-2" in labels or labels - marks in ({"1"}, {"+1"}):  # These classes are signed numbers.
        marks.discard("-1")
    if "+" in labels:  # These classes are positive and negative.
        marks.discard("-")
    doubtful = sorted(name for name in labels - marks if _DOUBTFUL.fullmatch(name_key(name)))
    if doubtful:
        log.warning(
            "%s is read as a class. If it marks images with no label, set data.unlabelled=[%s].",
            " and ".join(doubtful),
            ",".join(map(_as_yaml, sorted({*marks, *doubtful} - {""}))),
        )
    return marks


def _as_yaml(label: str) -> str:
    return label if re.fullmatch(r"-?\w+", label) else json.dumps(label, ensure_ascii=False)


def domain_names(pairs: Pairs) -> dict[str, str]:
    """Map each spelling to its domain. Stray rows with `Real World` join `real_world`."""
    names = _commonest(pairs, spelling_key)
    for domain, name in names.items():
        if domain != name:
            log.warning("The domain %r is read as %r. If it is another, rename it.", domain, name)
    _warn_of_look_alikes(set(names.values()), "domains")
    return names


def class_names(pairs: Pairs) -> dict[str, str]:
    """Each domain may spell a class in its own way, unless some domain has both spellings."""
    in_a_domain = Counter((name_key(label), domain) for label, domain in pairs)
    several = {key for (key, _), count in in_a_domain.items() if count > 1}
    names = _commonest(pairs, lambda n: spelling_key(n) if name_key(n) in several else name_key(n))
    spelling: dict[tuple[str, str], str] = {}
    for label, domain in pairs:
        other = spelling.setdefault((names[label], domain), label)
        if other != label:
            raise InputError(
                f"The domain {domain!r} has the classes {other!r} and {label!r}. Spell them alike "
                "if they are one class; if not, make them differ in more than case and spacing."
            )
    _warn_of_look_alikes(set(names.values()), "classes")
    return names


def _commonest(pairs: Pairs, key: Callable[[str], str]) -> dict[str, str]:
    """Map each name to the commonest spelling that has the same key.

    Two spellings stay apart if they occur side by side in more than one domain or class.
    """
    counts, company = Counter[str](), defaultdict(set)
    for (name, other), count in pairs.items():
        counts[name] += count
        company[name].add(name_key(other))
    chosen: dict[str, str] = {}
    names = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        first = chosen.setdefault(key(name), name)
        differ = normalize("NFKC", name) != normalize("NFKC", first)
        names[name] = name if differ and len(company[name] & company[first]) > 1 else first
    return names


def _warn_of_look_alikes(names: set[str], what: str) -> None:
    first: dict[str, str] = {}
    for name in sorted(names):
        other = first.setdefault(name_key(name), name)
        if other != name:
            log.warning(
                "%r and %r are two %s. If they are one, spell them alike.", other, name, what
            )
