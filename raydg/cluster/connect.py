"""Start a private Ray or join a running one, and keep its output out of the terminal."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc
import ray
from ray.exceptions import AuthenticationError

from raydg.cluster import ray_private
from raydg.cluster.embedded import embedded_ray
from raydg.errors import InputError, RaydgError

RAY_LOG = logging.getLogger("ray")
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"

CONNECT_SECONDS = 5


def refused_token(address: str) -> InputError:
    return InputError(
        f"The token for the Ray cluster at {address} is missing or wrong. `ray get-auth-token` "
        "prints it on the head; put it in ~/.ray/auth_token or in RAY_AUTH_TOKEN. For a cluster "
        "without authentication, set RAY_AUTH_MODE=disabled."
    )


@contextmanager
def ray_session(address: str | None, log_path: Path) -> Iterator[None]:
    """Stay connected to the cluster at `address`, or to a private Ray if that is None."""
    if ray.is_initialized():
        raise RaydgError("This process is already connected to Ray. Call ray.shutdown() first.")
    with (
        ray_private.environment({}),  # This undoes the variables that `ray.init` sets.
        ray_output_to(log_path),
        ray_private.ignoring_uv(),
        embedded_ray(_init) if address is None else _joined_ray(address),
    ):
        yield


def _init(**options: Any) -> None:
    """Call `ray.init`, but keep the caller's log handlers and SIGTERM handler."""
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with ray_private.keeping_sigterm_handler():
        # Ray applies these two to the log's handlers. configure_logging=False would remove them.
        ray.init(logging_format=LOG_FORMAT, logging_level=RAY_LOG.level, **options)
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's C++ core installs a handler too.


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    head = _reachable_head(address)
    try:
        try:
            _init(address=head)
        except AuthenticationError:
            raise refused_token(head) from None
        except (ConnectionError, RuntimeError) as error:
            cause = error.__cause__ or error
            raise InputError(f"Cannot join the Ray cluster at {head}: {cause}") from None
        yield
    finally:
        ray.shutdown()


def _reachable_head(address: str) -> str:
    """Return the head's host:port if it answers. Ray would retry a dead address for minutes."""
    malformed = InputError(
        f"--address takes `auto` or the head's HOST:PORT, not {address!r}. "
        "For the http:// address of a cluster's job server, use `raydg submit`."
    )
    try:
        head = ray_private.head_address(address)
    except ConnectionError:
        raise InputError(
            "No Ray cluster is running on this machine. Leave out --address to run without one."
        ) from None
    except ValueError:
        raise malformed from None
    if head is None or "://" in address:
        raise malformed
    with ray_private.channel_to(head) as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise InputError(
                f"No Ray cluster answers at {head}. `ray start --head` listens on port 6379."
            ) from None
    return head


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
