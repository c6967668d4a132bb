import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from raydg.cluster import connect, embedded
from raydg.cluster.connect import ray_session
from raydg.errors import InputError


@pytest.fixture
def silent_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def silent_address(silent_server):
    return f"127.0.0.1:{silent_server.getsockname()[1]}"


def has_only_loopback():
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


@pytest.mark.parametrize("driver_killed", [True, False])
def test_rays_agents_end_with_a_killed_driver(monkeypatch, driver_killed):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as agent:
        if driver_killed:  # It would tidy nothing up, and its pipe would close.
            monkeypatch.setattr(subprocess.Popen, "kill", lambda _: None)
        with embedded._dying_with_this_process({psutil.Process(agent.pid)}):
            pass
    assert agent.returncode == (-signal.SIGKILL if driver_killed else 0)


@pytest.mark.ray
@pytest.mark.cluster
def test_embedded_ray_keeps_to_itself_and_leaves_nothing(tmp_path, silent_server, silent_address):
    log, token = tmp_path / "ray.log", Path.home() / ".ray/auth_token"
    had_token = token.exists()
    (long_temp := tmp_path / ("long" * 20)).mkdir()
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("embedded_twice.py"), log],
        env=os.environ
        | {"RAY_ADDRESS": silent_address, "RAYDG_CACHE": "relative", "TMPDIR": str(long_temp)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert re.search(r"^[-\d :,]+ WARNING .*a library's warning$", log.read_text(), re.MULTILINE)
    assert token.exists() == had_token
    silent_server.setblocking(False)
    with pytest.raises(BlockingIOError):
        silent_server.accept()  # No one went to RAY_ADDRESS.


@pytest.mark.ray
@pytest.mark.cluster
def test_a_search_makes_no_outbound_request_and_ray_says_nothing(search):
    if not shutil.which("strace") or not has_only_loopback():
        pytest.skip("needs strace, and a network namespace in which a request could go nowhere")
    # As on a user's machine: nothing in the home or the environment tells Ray to keep quiet.
    (home := search.folder / "home").mkdir()
    quieting = [name for name in os.environ if re.match("RAY_(USAGE|ENABLE)|AWS_", name)]
    plain = ["env", *(f"--unset={name}" for name in quieting), f"HOME={home}"]
    trace = search.folder / "trace"
    watched = "-etrace=connect,sendto,sendmmsg,execve"
    search.start(under=[*plain, "strace", "-f", "--seccomp-bpf", "-s200", watched, "-o", trace])
    said = search.ends_with(0)
    assert search.said("stdout").startswith("Target accuracy")
    ours = r"This is demo|Decoding|Running up to|\d of 4 runs done|steered on fonts: best"
    assert [line for line in said.splitlines() if not re.match(ours, line)] == []
    assert "Started a local Ray instance" in (search.out / "logs/ray.log").read_text()

    calls = trace.read_text()
    assert "raylet/raylet" in calls
    assert "dashboard/dashboard.py" not in calls, "this process asks for cloud metadata"
    assert "htons(53)" not in calls, "a name was looked up"
    address = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"'
    assert {"127.0.0.1"} <= set(re.findall(address, calls)) <= {"127.0.0.1", "::1"}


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
