import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = ["sshd", "ssh", "rsync", "ip", "unshare"]


@pytest.mark.ray
@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_ray_up_submit_lose_the_worker_and_get_the_table():
    if os.geteuid() != 0:
        pytest.skip("making machines out of namespaces needs root")
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [tool for tool in TOOLS if not shutil.which(tool, path=path)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("this root may not make namespaces")
    subprocess.run(
        [sys.executable, "-m", "tests.cluster.ray_up"], cwd=Path(__file__).parents[2], check=True
    )
