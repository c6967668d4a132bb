"""cluster/slurm.sbatch on a real two-node Slurm, through a time limit, preemption and scancel.

Run it as root: `python tests/cluster/slurm.py`. It needs Debian's slurmctld, slurmd, slurm-client,
munge and iproute2. It moves itself into namespaces, so it sees no other Ray and reaches no network.
Each node has its own address, name and scratch disk, and two GPUs that are only device files.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[0] = str(CHECKOUT)

import pandas as pd  # noqa: E402
import psutil  # noqa: E402

from tests.cluster.ray_up import run, say  # noqa: E402
from tests.cluster.searches import Search, is_alive, raydg, wait_until  # noqa: E402

SITE, SCRATCH = Path("/run/site"), Path("/run/scratch")
NODES = {"node1": "10.78.0.11", "node2": "10.78.0.12"}
SEEDS = 6
SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=login(10.78.0.1)
SlurmUser=root
AuthInfo=cred_expire=10
StateSaveLocation={SITE}/state
SlurmdSpoolDir={SCRATCH}/spool
SlurmdPidFile={SCRATCH}/slurmd.pid
SlurmctldLogFile={SITE}/slurmctld.log
SlurmdLogFile={SITE}/%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=node[1-2] NodeAddr=10.78.0.[11-12] CPUs=2 RealMemory=4000 Gres=gpu:2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
NODE = """
ip link add eth0 type veth peer name $1 && ip link set $1 netns 1
hostname $1 && ip link set lo up && ip address add $2/24 dev eth0 && ip link set eth0 up
mount -t tmpfs none /run/scratch && mount -t tmpfs none /dev/shm && exec slurmd -D
"""


def share_the_installation():
    """It may lie in root's home. In these namespaces, such a folder then holds nothing else."""
    needed = {Path(sys.base_prefix), Path(sys.prefix), CHECKOUT}
    Path("/run/outer").mkdir()
    for closed in sorted({p for path in needed for p in path.parents if not p.stat().st_mode & 1}):
        run("mount", "--rbind", closed, "/run/outer")
        run("mount", "-t", "tmpfs", "-o", "mode=755", "none", closed)
        for path in sorted(path for path in needed if path.is_relative_to(closed)):
            path.mkdir(parents=True, exist_ok=True)
            run("mount", "--bind", "/run/outer" / path.relative_to(closed), path)
        run("umount", "--lazy", "/run/outer")


def start_slurm():
    """Returns a process of each node."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run")
    share_the_installation()
    for folder in (SITE / "state", SCRATCH, Path("/run/munge")):
        folder.mkdir(parents=True)
    hosts = {"localhost": "127.0.0.1", "login": "10.78.0.1"} | NODES
    (SITE / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
    (SITE / "slurm.conf").write_text(SLURM_CONF)
    (SITE / "gres.conf").write_text(f"Name=gpu File={SITE}/gpu[0-1]\n")
    (SITE / "key").write_bytes(os.urandom(128))
    (SITE / "key").chmod(0o600)
    os.environ["SLURM_CONF"] = str(SITE / "slurm.conf")
    for command in (
        f"mount --bind {SITE}/hosts /etc/hosts",
        f"mknod {SITE}/gpu0 c 1 3",
        f"mknod {SITE}/gpu1 c 1 5",
        "hostname login",
        "ip link set lo up",
        "ip link add bridge0 up type bridge",
        "ip address add 10.78.0.1/24 dev bridge0",
        f"munged --key-file={SITE}/key --seed-file={SITE}/seed --log-file={SITE}/munge.log",
        "slurmctld",
    ):
        run(*command.split())
    nodes = []
    for name, address in NODES.items():
        own = ["unshare", "--net", "--uts", "--mount", "bash", "-ec", NODE, "node", name, address]
        nodes.append(subprocess.Popen(own, stderr=subprocess.DEVNULL))
        plug = ["ip", "link", "set", name, "master", "bridge0", "up"]
        wait_until(lambda plug=plug: not subprocess.run(plug, capture_output=True).returncode, 20)
    wait_until(lambda: run("sinfo", "-hN", "-pusual", "-o%T").stdout.split() == ["idle"] * 2, 60)
    return nodes


class Job(Search):
    """A search of steered.py that stores two runs and then waits to be released."""

    def __init__(self, name, user, *options):
        (folder := SITE / f"{name} search").mkdir()
        super().__init__(folder)
        self.hold(from_seed=2)
        run("chown", "-R", user, folder)
        variables = {
            "HOME": str(folder),
            "TMPDIR": str(SCRATCH),
            "RAYDG_CACHE": str(SCRATCH / f"cache-{user}"),
            "RAYDG_STEERED": str(folder),
            "RAYDG_LOGICAL_GPUS": "1",
            "RAY_AUTH_MODE": "disabled",  # A habit from another cluster must not open this one.
        }
        size = ["--cpus-per-task=1", "--mem=2000M", "--time=20", *options]
        words = [f"search.seeds={SEEDS}", "resources={max_concurrent: auto, gpus_per_run: auto}"]
        command = ["sbatch", "--parsable", "--output=log", *size, CHECKOUT / "cluster/slurm.sbatch"]
        command += [self.spec, "--out", self.out, *words]
        self.id = run(*command, user=user, cwd=folder, env=os.environ | variables).stdout.strip()

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", run("scontrol", "show", "job", self.id).stdout)[1]

    def wait_for(self, condition):
        ended = ("FAILED", "COMPLETED", "TIMEOUT", "PREEMPTED")
        while not condition():
            assert self.field("JobState") not in ended or condition(), self.said("log")
            time.sleep(1)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SLURM_JOB_ID") == self.id and is_alive(process):
                    found.append(process)
        return found

    def raylets(self):
        return [process for process in self.processes() if process.name() == "raylet"]

    def wait_for_requeue(self):
        self.wait_for(lambda: (self.field("Restarts"), self.field("JobState")) == ("1", "PENDING"))
        assert "Stopped. Finished runs are stored" in self.said("log")
        assert not self.processes()

    def check_whole(self, starts):
        self.wait_for(lambda: self.field("JobState") == "COMPLETED")
        assert list(self.runs().status) == ["ok"] * SEEDS and self.runs().index.is_unique
        assert len(self.starts()) == starts
        table = pd.read_csv(io.StringIO(raydg("table", self.out, "--format=csv").stdout))
        assert set(table["n"]) == {SEEDS} and table["mean"].notna().all(), table
        assert "Traceback" not in self.said("log") and not self.processes()


def option(process, name):
    return next(w.partition("=")[2] for w in process.cmdline() if w.startswith(f"--{name}="))


def check_apart(jobs):
    """Each has its own share of both nodes, and its own token."""
    gpus, tokens = [], []
    for job in jobs:
        raylets = job.raylets()
        assert sorted(option(r, "node_ip_address") for r in raylets) == list(NODES.values())
        for raylet in raylets:
            words = option(raylet, "static_resource_list").split(",")
            has = {name: float(n) for name, n in zip(words[::2], words[1::2], strict=True)}
            assert (has["CPU"], has["GPU"]) == (1, 1), has
            assert has["memory"] + has["object_store_memory"] == 2000 * 2**20, has
        assert len({start["node"] for start in job.starts()}) == 2
        gpus.append({start["gpus"] for start in job.starts()})
        tokens.append(raylets[0].environ()["RAY_AUTH_TOKEN"])
    assert sorted(map(sorted, gpus)) == [["0"], ["1"]], gpus
    assert not any(token in run("ps", "axww").stdout for token in tokens)
    address = option(jobs[0].raylets()[0], "gcs-address")
    doctor = [sys.executable, "-m", "raydg", "doctor", f"--address={address}"]
    refused = run(*doctor, status=2, env=os.environ | {"RAY_AUTH_TOKEN": tokens[1]})
    assert "token" in refused.stderr


def requests_of_the_header():
    """Each is within what the two nodes have."""
    for options, nodes, gpus in [
        ([], 1, "gpu:1"),
        (["--nodes=2", "--gres=gpu:2"], 2, "gpu:4"),
        (["--gpus=2"], 2, "gpu:2"),
        (["--gpus=3", "--gres=none"], 2, "gpu:3"),
        (["--gpus-per-node=2", "--gres=none"], 1, "gpu:2"),
        (["--gres=none"], 1, "(null)"),
    ]:
        small = ["--cpus-per-task=1", "--mem=2000M", "--output=/dev/null", *options]
        script = CHECKOUT / "cluster/slurm.sbatch"
        job = run("sbatch", "--parsable", *small, script, "--help", cwd=SITE).stdout.strip()
        shown = partial(run, "scontrol", "--details", "show", "job", job)
        wait_until(lambda shown=shown: "JobState=COMPLETED" in shown().stdout, 60)
        assert {f"NumNodes={nodes}", f"JOB_GRES={gpus}"} <= set(shown().stdout.split()), options
    say("Slurm grants each request of the script's header.")


def two_jobs_and_a_time_limit():
    long, short = jobs = [Job("long", "root", "--nodes=2"), Job("short", "nobody", "--nodes=2")]
    for job in jobs:
        job.wait_for(lambda job=job: len(job.runs()) == 2 and len(job.starts()) == 4)
    say("Two users' searches are running, each on both nodes.")
    check_apart(jobs)
    minutes = int(short.field("RunTime").split(":")[1]) + 2
    run("scontrol", "update", f"JobId={short.id}", f"TimeLimit={minutes}")
    short.wait_for_requeue()
    say("One met its time limit, and requeued itself.")
    time.sleep(2)  # slurmd refuses a job that starts again in the second in which it was ended.
    run("scontrol", "update", f"JobId={short.id}", "TimeLimit=20", "StartTime=now")
    for job in jobs:
        job.release()
    long.check_whole(starts=SEEDS)
    short.check_whole(starts=SEEDS + 2)
    say("Every run is stored once, and both tables are whole.")


def preemption_and_scancel():
    job = Job("unlucky", "root", "--gpus=2")
    job.wait_for(lambda: len(job.runs()) == 2 and len(job.starts()) == 4)
    run("sbatch", "--partition=urgent", "-N2", "--exclusive", "-o/dev/null", "--wrap=sleep 5")
    job.wait_for_requeue()
    say("A preempted search requeued itself.")
    job.wait_for(lambda: len(job.starts()) == 6)
    run("scancel", job.id)
    job.wait_for(lambda: job.field("JobState") == "CANCELLED")
    # Without cgroups, Slurm does not wait for a process whose parent has ended.
    _, left = psutil.wait_procs(job.processes(), timeout=5)
    assert not (left := [process.cmdline() for process in left if is_alive(process)]), left
    assert (job.field("Restarts"), len(job.runs())) == ("1", 2)
    say("scancel ended it, and left no process.")


def main():
    nodes = start_slurm()
    say("Slurm is up.")
    try:
        requests_of_the_header()
        two_jobs_and_a_time_limit()
        preemption_and_scancel()
    except BaseException:
        for log in [*SITE.glob("node*.log"), *SITE.glob("*/log")]:
            print(f"--- {log}\n{log.read_text()[-2000:]}")
        raise
    left = [path for n in nodes for path in Path(f"/proc/{n.pid}/root{SCRATCH}").glob("raydg-*")]
    assert not left, left


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        sys.exit(main())
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
    if missing := [t for t in ("slurmd", "slurmctld", "munged") if not shutil.which(t, path=path)]:
        sys.exit(f"This needs {', '.join(missing)}.")
    apart = ["unshare", "--net", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
    first_process = ["bash", "-c", 'timeout --signal=INT 900 "$@"; exit $?', "slurm"]
    variables = {"PATH": path, "PYTHONPATH": str(CHECKOUT), "LANG": "C.UTF-8", "HOME": "/run"}
    os.execvpe("unshare", [*apart, *first_process, sys.executable, __file__, "--inside"], variables)
