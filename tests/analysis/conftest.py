import logging
import sys

import pytest

from raydg.cli.main import main


@pytest.fixture
def raydg(capsys, monkeypatch):
    """Runs the command in this process, and returns its status, output and errors."""
    for name in ("handlers", "propagate"):  # `main` changes these for the whole process.
        monkeypatch.setattr(log := logging.getLogger("raydg"), name, getattr(log, name))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["raydg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
