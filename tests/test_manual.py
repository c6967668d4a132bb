"""Every command of the README and the task pages runs, on tiny images and networks."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import ROOT, blocks, commands
from tests.search.searches import in_this_process, write_images

TINY = ["data.image_size=16", "train.backbone=convnet", "train.weights=none", "train.width=8"]
TINY += ["resources.cpus_per_run=1", "search.seeds=1"]
SHORT = ["train.epochs=1", "style.encoder=tiny", "style.steps=1", "search.confirm_seeds=0"]
ON_A_CLUSTER = commands("docs/cluster.md")
"""tests/cluster/ray_up.py runs these from the page, and slurm.py runs `sbatch`."""
PACS = {"art_painting": "fonts", "cartoon": "handwriting", "photo": "photos", "sketch": "noise"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's folder, with what the pages assume."""
    digits = write_images(tmp_path / "digits")
    shutil.copytree(write_images(tmp_path / "other", "fonts") / "fonts", digits / "noise")
    (data := tmp_path / "data/PACS").mkdir(parents=True)
    for domain, drawn in PACS.items():
        (data / domain).symlink_to(digits / drawn)
    (tmp_path / "data/my-images").symlink_to(data)
    for name in ("new-images", "other-site", "labelled"):
        (tmp_path / name).symlink_to(digits / "photos/val")
    shutil.copy(next(digits.glob("photos/val/*/*")), tmp_path / "photo.jpg")
    (tmp_path / "spec.yaml").write_text(blocks("docs/search.md", "yaml")[0])
    for name in ("analysis", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def shrunk(words):
    """The words, with overrides that need no download and little time."""
    if words[0] == "fit":
        return [*words, *TINY, "train.frozen=true", "methods=erm", "search.trials=1"]
    if words[0] in ("search", "plan", "fetch", "train") and not Path(words[1]).is_dir():
        return [*words, *TINY, *SHORT, "search.trials=2"]
    return words


@pytest.fixture
def run(home, raydg, monkeypatch, capsys):
    def run(words):
        program, *words = map(os.path.expanduser, words)
        if program == "make":
            recipe = ["make", "--dry-run", "--old-file=install", "--no-print-directory", *words]
            line = subprocess.check_output(recipe, cwd=ROOT, text=True)
            return "pytest" in line or run(["raydg", *shlex.split(line)[1:]])
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            try:
                runpy.run_path(words[0], run_name="__main__")
            except SystemExit as end:
                assert not end.code, words
            return capsys.readouterr().out
        assert program == "raydg", f"No test runs {program}."
        words, file = (words[:-2], words[-1]) if ">" in words else (words, os.devnull)
        with in_this_process():
            status, out, errors = raydg(*shrunk(words))
        assert status == 0, f"{words}: {errors}"
        Path(file).write_text(out)
        return out

    return run


@pytest.mark.parametrize(
    "page", ["README.md", "docs/ship.md", "docs/search.md", "docs/own-method.md"]
)
def test_each_command_runs_and_prints_something(page, run):
    own = [words for words in commands(page) if words not in ON_A_CLUSTER]
    assert own
    for words in own:
        # tests/test_wheel.py builds what `pip install .` installs.
        assert words == ["pip", "install", "."] or run(words), words


def test_the_cluster_pages_fetch_runs(run):
    assert "are in" in run(next(words for words in ON_A_CLUSTER if "fetch" in words))
