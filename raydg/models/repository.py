"""Where a transformers or timm model lies: in a folder, or on the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Repository(NamedTuple):
    """An absolute folder, or OWNER/NAME on the Hub."""

    name: str
    revision: str | None = None

    @classmethod
    def named(cls, source: str) -> "Repository":
        """`source` is OWNER/NAME[@REVISION], or a folder, whose name may hold an `@`."""
        name, _, revision = source.partition("@")
        return cls(source) if source.startswith("/") else cls(name, revision or None)

    def load(self, loader: Any, **options: Any) -> Any:
        """Call `from_pretrained`, without running any code from the repository."""
        return loader.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=False, **options
        )

    def first_file(self, *names: str) -> str | None:
        """The local path of the first of these files that the repository has."""
        from transformers.utils import cached_file

        lenient = {"revision": self.revision, "_raise_exceptions_for_missing_entries": False}
        return next(filter(None, (cached_file(self.name, name, **lenient) for name in names)), None)


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Import transformers, and silence its progress bars and its reports of unused heads."""
    import transformers  # It is slow to import, and other backbones do not need it.

    logging = transformers.logging
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(_no_bar)
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _no_bar(make: Any, arguments: Any, options: dict[str, Any]) -> Any:
    return make(*arguments, **options | {"disable": True})
