import ast
import logging
import runpy
import subprocess
import sys

import pytest

from raydg import analysis
from tests.analysis.folders import ROOT, Search

EXPECTED = {
    "best_configs": "beta=0.6",
    "domain_tables": "62.0 ± 0.0",
    "compare": "faft +2.0 +2.0 +2.0 +2.0 too few seeds",
    "effects": "toy,faft,beta,high - low,test_acc,",
    "objectives": "source validation accuracy 3 +1.00 62.0 0.00",
    "sensitivity": "toy,faft,a,beta,,0.6,1,62.0,0.0,62.0,0.0",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def score(run):
        return dict.fromkeys(["val_acc", "test_acc"], 0.6 + run.trial / 100)

    return Search(score).write(tmp_path_factory.mktemp("search"))


@pytest.fixture
def script(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(ROOT / "analysis" / f"{name}.py"), run_name="__main__")
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "analysis").glob("*.py")))
def test_every_script_runs_and_refuses_a_bad_folder(script, folder, tmp_path, name):
    if name == "effects":
        pytest.importorskip("statsmodels")
    status, out, _ = script(name, folder)
    assert status == 0 and EXPECTED[name] in " ".join(out.split())
    status, _, errors = script(name, tmp_path)
    assert status == 2 and f"{tmp_path} is not a search folder" in errors


@pytest.mark.parametrize("name", EXPECTED)
def test_scripts_import_only_exports(name):
    for node in ast.walk(ast.parse((ROOT / "analysis" / f"{name}.py").read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("raydg.analysis"):
            assert node.module == "raydg.analysis"
            assert {alias.name for alias in node.names} <= set(analysis.__all__)


def test_effects_name_the_extra_that_they_need(script, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "statsmodels", None)
    status, _, errors = script("effects", folder)
    assert status == 1 and "`effects` extra" in errors


def test_sensitivity_draws_on_request(script, folder, tmp_path):
    script("sensitivity", folder, "--out", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        f"{measure}-against-each-parameter-faft-on-toy.pdf"
        for measure in ("source-validation", "target-accuracy")
    }


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "raydg", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"torch", "ray", "optuna", "pandas", "matplotlib", "scipy"}


@pytest.mark.parametrize("command", ["table", "best"])
def test_reading_results_imports_neither_torch_nor_ray(folder, command):
    modules = imported_by(command, folder)
    assert "pandas" in modules and not modules & {"torch", "ray", "optuna", "matplotlib"}
    assert command != "table" or "scipy" not in modules
