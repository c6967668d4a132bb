"""Names as people type them."""

import re
import unicodedata
from collections.abc import Sequence

from raydg.errors import InputError, suggest

_SYMBOLS = {"α": "alpha", "β": "beta", "η": "eta", "τ": "temperature"}


def name_key(name: str) -> str:
    """What is left of a name without its case, spaces, hyphens and underscores.

    Numbers stay apart: `-1` is not `1`, and `1_11` is not `11_1`.
    """
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(^-(?=\d)|(?<=\d)[\s_-]+(?=\d))|[\s_-]+", lambda m: "-" if m[1] else "", plain)


def spelling_key(name: str) -> str:
    """Like `name_key`, but drop only separators between letters: `rot-15` is not `rot15`."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", "", plain)


def match_name(name: str, options: Sequence[str], what: str) -> str:
    """The option that `name` means, whatever its case and spacing. `what` is a noun for errors."""
    if name in options:
        return name
    matches = [option for option in options if name_key(option) == name_key(name)]
    if len(matches) > 1:
        raise InputError(f"The {what} {name!r} could be any of {', '.join(matches)}.")
    if not matches:
        raise InputError(f"Unknown {what} {name!r}. {suggest(name, options)}")
    return matches[0]


def parameter_name(key: str) -> str:
    """A key's standard spelling: `alpha` for `α`, `k` for `K`, `queue_size` for `queue size`."""
    plain = re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", key).strip().casefold())
    return _SYMBOLS.get(plain, plain)
