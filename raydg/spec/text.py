"""Text as people type it, and as editors and spreadsheets save it.

Manifests, lists and specs may be UTF-8, UTF-16 or UTF-32. For any other file one of Windows's code
pages is guessed, and a warning gives the guess. A guess from a few short words can be wrong.
"""

import json
import logging
import re
from pathlib import Path

from raydg.errors import InputError
from raydg.wording import printable, some_of

log = logging.getLogger(__name__)
_CODE_PAGES = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
# A word or two with one accent fits several code pages, of which this is much the commonest.
_PRIOR = {"cp1252": 5}


def read_text(path: Path, max_bytes: int) -> str:
    """Read UTF-8, UTF-16, UTF-32 or a Windows code page. Every line ending becomes `\\n`."""
    return read_with_code_page(path, max_bytes)[0]


def read_with_code_page(path: Path, max_bytes: int) -> tuple[str, str]:
    """The text, and the code page that was guessed for it, which for Unicode is empty."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes:,} bytes.")
    try:
        text, code_page = raw.decode(json.detect_encoding(raw)), ""
    except UnicodeDecodeError:
        code_page = _guess_code_page(raw)
        text = raw.decode(code_page, "backslashreplace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    if code_page:
        words = dict.fromkeys(word for word in re.split(r"[\s,;/]", text) if not word.isascii())
        log.warning(
            "%s is not UTF-8, and is guessed to be %s. If it does not say %s, save it as UTF-8.",
            *(path, code_page, printable(some_of([word[:40] for word in words]))),
        )
    # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    return re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "").rstrip("\x1a"), code_page


def _guess_code_page(raw: bytes) -> str:
    import chardet  # It is slow to import, and rarely needed.

    # chardet is made for prose, and a table's paths and repeated labels mislead it. So it gets
    # each word that is not ASCII, once.
    words = dict.fromkeys(word for word in re.split(rb"[\s,;/]", raw) if not word.isascii())
    guesses = chardet.detect_all(
        b" ".join(words), include_encodings=_CODE_PAGES, ignore_threshold=True, compat_names=False
    )
    best = max(guesses, key=lambda one: one["confidence"] * _PRIOR.get(str(one["encoding"]), 1))
    return best["encoding"] or "cp1252"


def has_thousands_dot(typed: object) -> bool:
    """As a count, `20.000` is twenty in one country and twenty thousand in the next."""
    return isinstance(typed, str) and bool(re.fullmatch(r"[1-9]\d{0,2}\.000", typed))
