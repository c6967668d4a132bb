import os
import tempfile
from contextlib import closing

import pytest

from tests.cluster.searches import Search


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Its embedded Ray has two CPUs on any machine, and temporary files that end with the test."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,
        closing(Search(tmp_path)) as search,
    ):
        monkeypatch.setenv("TMPDIR", short)
        monkeypatch.setenv("RAY_TMPDIR", short)
        monkeypatch.setenv("RAYDG_PROBE", os.fspath(tmp_path))
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')
        yield search
