"""What users wrote against release 0.1.0. `scripts/` is its analysis/ and examples/, unchanged."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from raydg.old_paths import MOVED
from raydg.training.run import run
from tests.analysis.folders import ROOT
from tests.analysis.test_scripts import folder, script  # noqa: F401
from tests.methods.runs import configured

HERE = Path(__file__).parent
SCRIPTS = ("best_configs", "compare", "domain_tables", "objectives", "sensitivity")


def test_its_names_import_from_their_old_paths():
    lines = [line.split() for line in (HERE / "names.txt").read_text().splitlines()]
    names = [(module, name) for module, *own in lines for name in own]
    assert [pair for pair in names if not hasattr(import_module(pair[0]), pair[1])] == []


def test_an_old_path_works_as_a_programs_first_import():
    program = "from raydg.methods.front_door import FAGT; from raydg.data.fold import *; Fold"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", SCRIPTS)
def test_its_analysis_scripts_print_what_todays_do(script, folder, tmp_path, name):  # noqa: F811
    words = [folder, "--out", tmp_path] if name == "sensitivity" else [folder]
    status, out, _ = script(HERE / "scripts" / name, *words)
    assert (status, out) == (0, script(name, folder)[1])


def test_its_example_method_trains():
    assert run(configured("erm", f"methods={HERE / 'scripts/label_smoothing.py'}")).curve


def test_a_method_that_borrows_a_declaration_keeps_its_plain_defaults(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from raydg.methods.ccm import CCM\nclass Mine(CCM):\n    declares = CCM.declares\n"
    )
    params = configured("erm", f"methods={path}").params
    assert (params["queue_size"], params["temperature"]) == (384, 0.07)


def test_raydg_itself_imports_no_module_that_has_gone():
    gone = [name for name in MOVED if not list(ROOT.glob(f"raydg/{name.replace('.', '/')}[.]py"))]
    old = re.compile(rf"from raydg\.({'|'.join(set(gone) - {'search.jobs'})}) import")
    assert [path for path in ROOT.glob("raydg/**/*.py") if old.search(path.read_text())] == []
