"""A tiny real search of steered.py, run as a command so that it can be signalled and killed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import yaml

from raydg.atomic import atomically

KEY = ["target", "trial", "seed"]
SPEC = {
    "data": {"root": "demo://digits", "image_size": 16, "max_per_class": 4},
    "recipe": "general-convnet",
    "methods": [str(Path(__file__).with_name("steered.py"))],
    "targets": ["fonts"],
    "train": {"width": 4, "steps": 3, "batch_size": 8, "eval_every": 3},
    "search": {"seeds": 4, "sampler": "grid"},
    "resources": {"cpus_per_run": 1, "max_concurrent": 1, "gpus_per_run": 0},
}


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def raydg(*words):
    command = [sys.executable, "-m", "raydg", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


class Search:
    """One search's folder and driver process, and the files through which a test steers it."""

    def __init__(self, folder):
        self.folder, self.out, self.spec = folder, folder / "out", folder / "spec.yaml"
        self.spec.write_text(yaml.safe_dump(SPEC))
        (folder / "starts").touch()
        (folder / "steps").touch()
        self.set_faults({})
        self.driver = None

    def set_faults(self, by_seed):
        (self.folder / "faults.json").write_text(json.dumps(by_seed))

    def hold(self, from_seed):
        with atomically(self.folder / "hold") as draft:
            draft.write_text(str(from_seed))

    def release(self):
        (self.folder / "hold").unlink()

    def starts(self):
        lines = (self.folder / "starts").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def steps(self):
        """The seed and the number of each step that a long run has begun."""
        lines = (self.folder / "steps").read_text().split("\n")[:-1]
        return [tuple(map(int, line.split())) for line in lines]

    def runs(self):
        if not list(self.out.glob("runs/*.parquet")):
            return pd.DataFrame(columns=[*KEY, "finished_at"]).set_index(KEY)
        return pd.read_parquet(self.out / "runs").set_index(KEY).sort_index()

    def start(self, *words, under=()):
        command = [sys.executable, "-m", "raydg", "search", self.spec, f"--out={self.out}", *words]
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as err:
            self.driver = subprocess.Popen(
                [*under, *command], stdout=out, stderr=err, start_new_session=True
            )

    def wait_for(self, condition):
        found = wait_until(lambda: self.driver.poll() is not None or condition())
        assert self.driver.poll() is None, self.said()
        return found

    def said(self, stream="stderr"):
        return (self.folder / stream).read_text()

    def ends_with(self, status):
        """The driver's standard error."""
        assert self.driver.wait(timeout=300) == status, self.said()
        assert "Traceback" not in self.said(), self.said()
        return self.said()

    def processes(self):
        return psutil.Process(self.driver.pid).children(recursive=True)

    def kill_driver(self):
        """kill -9 of the driver alone. Returns the processes that it leaves behind."""
        self.driver.send_signal(signal.SIGSTOP)  # It starts nothing more.
        orphans = self.processes()
        self.driver.kill()
        self.driver.wait()
        return orphans

    def close(self):
        if self.driver and self.driver.poll() is None:
            for process in self.kill_driver():
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def press_ctrl_c(self):
        """A terminal signals the whole process group."""
        os.killpg(self.driver.pid, signal.SIGINT)
