"""What srun runs on each further node of a job: Ray, until the input ends or SIGTERM comes."""

import os
import platform
import select
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from raydg.cluster.embedded import descendants, kill_all, node_size, short_temp_folder

# With 0 the system picks a free port. Ray's own choices collide with another job's.
_PORTS = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")


def serve(head: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    size = {name: value for name, value in node_size().items() if value is not None}
    with short_temp_folder() as temp, Path(temp, "output").open("w+") as output:
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block"),
            *(f"--address={head}", f"--temp-dir={temp}/ray", '--resources={"TPU": 0}'),
            *(f"--{name.replace('_', '-')}={value}" for name, value in size.items()),
            *(f"--{port}=0" for port in _PORTS),
        ]
        variables = os.environ | {"RAY_TMPDIR": temp}
        node = psutil.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        started: set[psutil.Process] = {node}
        try:
            # Nothing is ever written to the input, so it is ready only once it has ended.
            while not select.select([sys.stdin], [], [], 1)[0]:
                if node.poll() is not None:
                    output.seek(0)
                    sys.exit(f"Ray ended on {platform.node()}:\n{output.read()[-2000:]}")
                started |= descendants({node})  # Ray's agents would outlive the node by a minute.
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_all(started | descendants({node}))


if __name__ == "__main__":
    serve(sys.argv[1])
