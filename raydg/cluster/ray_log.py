"""Keep what Ray has to say out of the terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from raydg.cluster import ray_private

RAY_LOG = logging.getLogger("ray")
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class _LogFile(logging.FileHandler):
    """A log that drops what it cannot write."""

    def handleError(self, record: logging.LogRecord) -> None:
        """Stay silent. The search reports a full disk once, when it cannot store a result."""

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def ray_output_to(log_path: Path) -> Iterator[None]:
    """Append Ray's log, the workers' output and Python's warnings to `log_path`."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    handler = _LogFile(log_path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    with (
        closing(handler),
        ray_private.replaced(RAY_LOG, "handlers", [handler]),
        ray_private.replaced(warnings, "showwarning", _log_warning),
        ray_private.worker_output_to(_log_output),
    ):
        yield


def _log_output(source: str, line: str) -> None:
    RAY_LOG.info("(%s) %s", source, line)


def _log_warning(message: Warning, category: type, filename: str, line: int, *_: object) -> None:
    RAY_LOG.warning("%s:%s: %s: %s", filename, line, category.__name__, message)
