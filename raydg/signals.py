"""Handling signals for the length of a block."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handling(numbers: list[signal.Signals], handler: Callable[[], None]) -> Iterator[None]:
    """Outside the main thread this does nothing, since Python lets only that one set a handler."""
    in_main = threading.current_thread() is threading.main_thread()
    earlier = {n: signal.signal(n, lambda *_: handler()) for n in numbers if in_main}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)
