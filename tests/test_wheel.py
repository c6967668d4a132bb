import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")

    def python(*words):
        command, environment = [sys.executable, *words], os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    find = "from raydg.spec.load import ready_specs; print(ready_specs()['quickstart'])"
    assert Path(python("-c", find).strip()).is_relative_to(site)
    assert "runs in 4 studies" in python("-m", "raydg", "plan", "quickstart")
    python("-m", "raydg", "report", ROOT / "tests/results/format-1", "--no-tsne", "--out=a.html")
    assert "<img" in (tmp_path / "a.html").read_text(encoding="utf-8")
