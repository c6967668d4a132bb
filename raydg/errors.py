"""The errors that commands print without a traceback, and the warnings that they hide."""

import errno
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# ENOMEM is left out, since a configuration can ask for more memory than any machine has.
_OF_THE_MACHINE = {
    code: os.strerror(code)
    for code in (
        *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO),
        *(errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ENOLCK, errno.ENOTCONN),
    )
}


class RaydgError(Exception):
    """Something stopped the work. Exit status 1."""


class InputError(RaydgError, ValueError):
    """The user's input is at fault. Exit status 2."""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and then each one that led to it."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__ or error.__context__


def machine_fault(error: BaseException) -> str | None:
    """The system's words, if a full or failing disk or a lack of file handles led to the error.

    torch, safetensors and compilers pass such a fault on as text alone.
    """
    for cause in causes_of(error):
        for code, words in _OF_THE_MACHINE.items():
            if getattr(cause, "errno", None) == code or words in str(cause):
                return words
    return None


def hub_refusal(error: BaseException, what: str) -> str | None:
    """Advice for the user if the Hugging Face Hub refused. `what` is "model" or "data set"."""
    from huggingface_hub import errors  # It is slow to import.

    for cause in causes_of(error):
        if isinstance(cause, errors.GatedRepoError):
            return (
                "It is gated. Accept its terms on its page at huggingface.co, and set HF_TOKEN to "
                "a token of that account, or run `hf auth login`."
            )
        if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            return f"The Hub has no such {what}. If it is private, set HF_TOKEN."
        if isinstance(cause, errors.RevisionNotFoundError):
            return f"The {what} has no such revision."
    return None


def near_miss(word: str, options: Iterable[str]) -> str | None:
    by_key = {option.casefold(): option for option in options}
    close = get_close_matches(word.casefold(), by_key, n=1)
    return by_key[close[0]] if close else None


def suggest(word: str, options: Collection[str], otherwise: str | None = None) -> str:
    """The sentence that follows "unknown X": the near miss, or else by default the choices."""
    if meant := near_miss(word, options):
        return f"Did you mean {meant!r}?"
    return otherwise or f"Choose from: {', '.join(options)}."


@contextmanager
def no_library_warnings() -> Iterator[None]:
    """Hide libraries' warnings about their own internals. Those of a user's own method show."""
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("default", module="raydg_method_")
        yield
