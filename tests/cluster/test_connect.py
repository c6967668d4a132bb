import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from raydg.cluster import connect
from raydg.cluster.connect import ray_session
from raydg.errors import InputError


@pytest.fixture
def silent_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.ray
def test_embedded_ray_keeps_to_itself_and_leaves_nothing(tmp_path, silent_address):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace, log, token = tmp_path / "trace", tmp_path / "ray.log", Path.home() / ".ray/auth_token"
    had_token = token.exists()
    (long_temp := tmp_path / ("long" * 20)).mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-s200", "-etrace=connect,bind,execve", "-o", trace]
    done = subprocess.run(
        [*strace, sys.executable, Path(__file__).with_name("embedded_twice.py"), log],
        env=os.environ
        | {"RAY_ADDRESS": silent_address, "RAYDG_CACHE": "relative", "TMPDIR": str(long_temp)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "a library's warning" in log.read_text()
    assert token.exists() == had_token

    calls = trace.read_text()
    assert "raylet/raylet" in calls
    assert "dashboard/dashboard.py" not in calls, "this process asks for cloud metadata"
    assert f"htons({silent_address.split(':')[1]})" not in calls
    address = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"'
    assert {"127.0.0.1"} <= set(re.findall(rf"connect\(.*{address}", calls)) <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("form", ["http://{}", "ray://{}", "local", "nonsense", ""])
def test_a_malformed_address_is_refused(tmp_path, silent_address, form):
    with (
        pytest.raises(InputError, match="--address takes"),
        ray_session(form.format(silent_address), tmp_path / "log"),
    ):
        pass


def test_an_address_where_no_ray_answers_is_refused(tmp_path, silent_address, monkeypatch):
    monkeypatch.setattr(connect, "CONNECT_SECONDS", 0.3)
    with (
        pytest.raises(InputError, match="No Ray cluster answers"),
        ray_session(silent_address, tmp_path / "log"),
    ):
        pass
