"""A real `ray up` of cluster/ssh.yaml, from nothing to a table, with a worker killed on the way.

Its commands come from docs/cluster.md. Run it as root: `python -m tests.cluster.ray_up`. It moves
itself into the namespaces that machines.sh makes, so it sees no other Ray and reaches no network.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from tests.manual import commands

HEAD, WORKER = "10.77.0.10", "10.77.0.11"
ADDRESS = "--address=http://127.0.0.1:8265"
DOMAINS, METHODS, SEEDS = ["dark", "grey", "pale"], ["erm", "fast", "label_smoothing"], 2
SPEC = {
    "data": {"root": "~/data/shades", "image_size": 16},
    "recipe": "general-convnet",
    "methods": ["erm", "fast", "label_smoothing.py"],
    "train": {"width": 8, "steps": 30},
    "style": {"encoder": "tiny", "steps": 10},
    "search": {"trials": 1, "seeds": SEEDS},
}
# Added to the user's method, so that the kill finds a run under way however fast the machine is.
HOLD = """
    def attach(self, train, arrays):
        import pathlib, time

        if not (held := pathlib.Path.home() / "held").exists():
            held.touch()
            time.sleep(600)
"""
STARTED = time.monotonic()
MANUAL = commands("docs/cluster.md")
NOT_RUN = {" ".join(words[:2]) for words in MANUAL}


def manual(start, job="JOB"):
    """The manual's command that starts so, for these machines and a folder with a space in it."""
    NOT_RUN.discard(start)
    home, words = Path.home(), next(words for words in MANUAL if words[:2] == start.split())
    ours = {
        "cluster/ssh.yaml": home / "ssh.yaml",
        "spec.yaml": home / "spec.yaml",
        "~/data": home / "data",
        "results": "my results" if start == "raydg submit" else home / "results",
        "~/results/": "~/my results/",
        "results/": f"{home}/results/",
        "raydg status results": "raydg status 'my results'",
        "JOB": job,
    }
    return [ours.get(word, word) for word in words]


def say(text):
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", flush=True)


def run(*command, status=0, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def on(host, command):
    return run("ssh", "-o", "ControlMaster=auto", "-S", "/tmp/%h", host, command).stdout


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.5)


def prepare(home):
    """Edit what a user edits, and draw the images."""
    config = yaml.safe_load(Path("cluster/ssh.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
    config["auth"]["ssh_user"] = "root"
    (home / "ssh.yaml").write_text(yaml.safe_dump(config))
    (home / "spec.yaml").write_text(yaml.safe_dump(SPEC))
    (home / "label_smoothing.py").write_text(Path("examples/label_smoothing.py").read_text() + HOLD)

    noise = np.random.default_rng(0)
    for shade, domain in enumerate(DOMAINS):
        for channel, colour in enumerate(["red", "green"]):
            (folder := home / "data/shades" / domain / colour).mkdir(parents=True)
            for number in range(40):
                pixels = noise.integers(0, 50, (16, 16, 3), dtype=np.uint8) + 40 * shade
                pixels[..., channel] += 120
                Image.fromarray(pixels).save(folder / f"{number}.png")

    # The worker gets a logical GPU, so every run has to happen there. The head loses patience with
    # it sooner than by default, and neither starts a process for each core of a large machine.
    on(WORKER, """echo 'export RAY_OVERRIDE_RESOURCES={\\"CPU\\":1\\,\\"GPU\\":1}' >> .bashrc""")
    on(WORKER, "echo 'export RAYDG_LOGICAL_GPUS=1' >> .bashrc")
    on(HEAD, """echo 'export RAY_OVERRIDE_RESOURCES={\\"CPU\\":1\\,\\"GPU\\":0}' >> .bashrc""")
    on(HEAD, "echo 'export AUTOSCALER_HEARTBEAT_TIMEOUT_S=15' >> .bashrc")


def rows_on_head(folder, copy):
    subprocess.run(["rsync", "-a", f"{HEAD}:{folder}/runs/", copy], capture_output=True)
    return len(pd.read_parquet(copy)) if list(copy.glob("[!.]*")) else 0


def tunnel_is_open():
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", 8265)) == 0


def search_and_kill_the_worker(home):
    log, total = home / "job.log", len(METHODS) * len(DOMAINS) * SEEDS
    with log.open("w") as output:
        job = subprocess.Popen(manual("raydg submit"), stdout=output, stderr=output)
    wait_until(lambda: job.poll() is not None or "held" in on(WORKER, "ls").split())
    on(WORKER, "~/.raydg/bin/ray stop --force")
    finished = rows_on_head("my results", home / "peek")
    assert 0 < finished < total, f"the kill was not in mid-search\n{log.read_text()}"
    say(f"killed the worker's Ray after {finished} of {total} runs")
    status = job.wait(timeout=400)
    print(log.read_text())
    assert status == 0
    assert "Waiting for a worker to join (see" in log.read_text()


def check_results(home):
    assert "label_smoothing" in run(*manual("ray exec")).stdout
    run(*manual("ray rsync-down"))
    assert "label_smoothing" in run(*manual("raydg best")).stdout
    runs = pd.read_parquet(home / "results/runs")
    expected = [(m, target, seed) for m in METHODS for target in DOMAINS for seed in range(SEEDS)]
    assert sorted(zip(runs.method, runs.target, runs.seed, strict=True)) == expected
    assert set(runs.status) == {"ok"}, runs.error.unique()
    assert set(runs.node) == {"worker"}, "the CPU head trained"
    table = pd.read_csv(io.StringIO(run(*manual("raydg table"), "--format=csv").stdout))
    assert len(table) == len(METHODS) * (len(DOMAINS) + 1)
    assert set(table.n) == {SEEDS}
    assert set(runs.val_acc[runs.method == "erm"]) == {1}, "pixels or labels arrived damaged"
    assert {"data", "decoders", "methods"} <= set(on(WORKER, "ls .cache/raydg").split())
    assert "data" not in on(WORKER, "ls").split()


def stop_a_job(home, submit):
    more = ["search.seeds=500", "methods=[erm]"]
    job = run(*submit, *more, "--out=long", "--detach").stdout.strip()
    wait_until(lambda: rows_on_head("long", home / "long"))
    assert "Stopped" in run(*manual("raydg stop", job)).stdout
    assert "resume" in run(*manual("ray job", job)).stdout.lower()
    assert "raydg search" not in on(HEAD, "ps -ww -eo args")


def main():
    home = Path.home()
    prepare(home)
    submit = ["raydg", "submit", home / "spec.yaml", ADDRESS]
    run(*manual("ray up"))
    say("ray up returned")
    run(*manual("ray rsync-up"))
    shutil.rmtree(home / "data")
    listening = on(HEAD, "ss -Hltn sport = :8265").split()
    assert listening[3::5] == ["127.0.0.1:8265"], "the dashboard is not on loopback alone"

    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.Popen(manual("ray dashboard"), **quiet)
    wait_until(tunnel_is_open)
    tokenless = os.environ | {"HOME": "/tmp"}
    refusal = run(*submit, "methods=[erm]", "--out=x", status=2, env=tokenless).stderr
    assert "token" in refusal and "Traceback" not in refusal, refusal

    search_and_kill_the_worker(home)
    check_results(home)
    say("the table is complete")
    stop_a_job(home, submit)
    say("stopped a second job")
    nodes = json.loads(run(*manual("raydg doctor"), "--json").stdout)["nodes"]
    assert nodes[0]["devices"][0]["loss"] > 0, nodes
    say("the doctor reached the nodes through the tunnel")

    run(*manual("ray down"))
    assert "gcs_server" not in on(HEAD, "ps -eo comm")
    say("ray down returned")
    assert NOT_RUN.issubset({"raydg fetch", "sbatch cluster/slurm.sbatch"}), NOT_RUN


if __name__ == "__main__":
    if sys.argv[1:] != ["--on-the-laptop"]:
        machines = Path(__file__).absolute().with_name("machines.sh")
        again = [sys.executable, "-m", "tests.cluster.ray_up", "--on-the-laptop"]
        os.execvp("bash", ["bash", machines, sys.executable, *again])
    main()
