"""Use an embedded Ray twice, as a user's script would. test_connect.py runs this."""

import logging
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import psutil
import ray

from raydg.cache import cache_root
from raydg.cluster.capacity import Need, plan_resources
from raydg.cluster.connect import ray_session
from raydg.spec.schema import ResourceSpec


@ray.remote(num_cpus=0)
class Worker:
    """An actor that tells what it sees, and then will not end."""

    def look(self):
        print("a worker's words")
        os.chdir("/")
        return cache_root(), Path.home(), dict(os.environ)

    def hang(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)


log, signals, before = Path(sys.argv[1]), [], dict(os.environ)
expected = cache_root(), Path.home()
signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
logging.getLogger("ray").setLevel(level := logging.INFO - 1)
tokens = set()
for turn in (1, 2):
    with ray_session(None, log):
        worker = Worker.remote()
        *places, environment = ray.get(worker.look.remote())
        worker.hang.remote()
        assert tuple(places) == expected
        tokens.add(environment["RAY_AUTH_TOKEN"])
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert plan_resources({"erm": Need(ResourceSpec(), heavy=True)})["erm"].slots() >= 1
        warnings.warn("a library's warning", stacklevel=1)
        os.kill(os.getpid(), signal.SIGTERM)
        while log.read_text().count("a worker's words") < turn:
            time.sleep(0.1)
        started = psutil.Process().children(recursive=True)
        words = {one.pid: one.cmdline() for one in started if one.status() != "zombie"}
        agents = {str(pid) for pid, own in words.items() if own and "Agent" in own[0]}
        (watched,) = [own for own in words.values() if "-I" in own]
        assert len(agents) == 2 and agents <= set(watched)
        temp = Path(environment["RAY_TMPDIR"])
        assert Path(ray.nodes()[0]["RayletSocketName"]).is_relative_to(temp)
    assert not temp.exists()
    assert not [one for one in started if one.is_running() and one.status() != "zombie"]
    assert dict(os.environ) == before
    assert logging.getLogger("ray").level == level
    assert len(signals) == len(tokens) == turn
