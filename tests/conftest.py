import gc
import logging
import os
import sys

import pytest
from hypothesis import settings

from raydg.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the many objects that importing torch and transformers makes."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test touches the user's cache or a cluster that the user has running."""
    os.environ["RAYDG_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def unconfigured_log():
    """A command that ran in this process has taken the log over."""
    log = logging.getLogger("raydg")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def raydg(monkeypatch, capsys):
    """Runs the command in this process, and returns its status, output and errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["raydg", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
