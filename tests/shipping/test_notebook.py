"""A user's own method as a class, defined in a notebook's cells or in a script."""

import gc
import json
import linecache
import re
import shutil
import subprocess
import sys
import weakref
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

import raydg
from raydg.errors import InputError, RaydgError
from raydg.methods.erm import ERM
from raydg.shipping.model import Model
from raydg.spec.load import load_spec
from raydg.spec.plugin import load_method_class
from raydg.training.run import run
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.manual import blocks
from tests.methods.runs import configured
from tests.search.searches import SPEC, search_here, write_images
from tests.shipping.test_train import in_this_process

ONE = {key: SPEC[key] for key in ("data", "recipe", "targets", "resources")} | {
    "train": SPEC["train"] | {"steps": 4, "eval_every": 2},
    "space": {},
    "search": {"seeds": 1, "save_models": True},
}
IMPORTS = """\
import torch
import torch.nn.functional as F
from raydg.methods import Declaration, Method, Param
"""
MINE = """\
class Mine(Method):
    declares = Declaration()
    def loss(self, batch):
        loss = F.cross_entropy(self.network(batch.images), batch.labels)
        {}
        return loss
"""
_cell_numbers = count()


class Notebook(dict):
    """Runs cells as IPython does: as `__main__`, with their text only in `linecache`."""

    def __init__(self, *cells):
        super().__init__(__name__="__main__")
        self.run(IMPORTS, *cells)

    def run(self, *cells):
        for cell in cells:
            name = f"<cell-{next(_cell_numbers)}>"
            linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
            exec(compile(cell, name, "exec"), self)
        return self.get("Mine")


def mine(step="pass", *before):
    return Notebook(*before).run(MINE.format(step))


def file_of(method):
    return Path(load_spec(ONE | {"methods": method}).methods[0].file)


def test_a_class_trains_as_the_built_in_method_that_it_copies():
    expected = raydg.train(ONE | {"methods": "erm"}).scores
    listed = {"methods": ["coral", {"name": mine(), "label": "own"}]}
    assert raydg.train(ONE, mine()).scores == expected
    assert raydg.train(ONE | listed, "own").scores == expected
    assert raydg.train(ONE, overrides={"methods": mine()}).row["method"] == "Mine"
    assert raydg.train(ONE, ERM).row["algorithm"] == "erm"


def test_a_class_brings_what_it_uses_from_other_cells():
    notebook = Notebook(
        "import xml.dom.minidom\nfrom dataclasses import dataclass\nfrom math import sqrt as root",
        "SCALES, unused = {'a': (4.0, float('inf')), 'b': {'x', 'y'}}, torch.ones(3)",
        "@torch.no_grad()\ndef scale(key='a'):\n    return root(SCALES[key][0])",
        "class Scaled(torch.nn.Module):\n    def forward(self, x):\n        return scale() * x",
        MINE.format("pass").replace("Mine", "Base"),
        "@dataclass\nclass Settings:\n    factor: int = 3\n"
        "def make(shift):\n"
        "    class Made(Base):\n"
        "        def loss(self, batch):\n"
        "            assert xml.dom.minidom\n"
        "            return 0 * super().loss(batch) + Scaled()(Settings().factor) + shift\n"
        "    return Made\n",
    )
    made = notebook["make"](1)
    assert list(raydg.train(ONE, made).curve.train_loss) == [7, 7]
    text = file_of(made).read_text()
    assert "import xml.dom.minidom\n" in text and "unused" not in text
    assert set(re.findall(r"from (raydg\S*)", text)) == {"raydg.methods"}


def test_a_new_definition_is_used_and_never_joins_the_old_ones_runs(tmp_path):
    notebook = Notebook("SHIFT = 1")
    cell = MINE.format("loss = 0 * loss + SHIFT")
    spec = ONE | {"methods": [{"name": notebook.run(cell), "train": {"eval_every": 4}}]}
    search_here(tmp_path, spec=spec)
    restarted = Notebook("SHIFT = 1").run(f"# A comment.\n{cell}")
    again = spec | {"methods": [spec["methods"][0] | {"name": restarted}]}
    assert len(search_here(tmp_path, "search.seeds=2", spec=again)) == 2

    notebook.run("SHIFT = 2")
    with pytest.raises(InputError, match="the code of Mine has changed"):
        search_here(tmp_path, "search.seeds=2", spec=spec)
    newer = notebook.run(cell.replace("+ SHIFT", "- SHIFT"))
    assert list(raydg.train(spec, newer).curve.train_loss) == [-2]
    with pytest.raises(InputError, match="Mine has been defined again"):
        raydg.train(spec)
    notebook["Earlier"] = spec["methods"][0]["name"]
    assert list(raydg.train(spec).curve.train_loss) == [2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["w = torch.ones(1)", MINE.format("w")], "Mine uses the variable `w`.*a Tensor.*__init__"),
        (["f = lambda: 1", MINE.format("f()")], "the variable `f`.*`def`"),
        ([MINE.format("pass"), "Mine.weight = 2"], "Mine.weight .* is 2, and would be missing"),
        ([MINE.format("pass"), "def loss(s, b): pass\nMine.loss = loss"], "Mine.loss is not"),
        (["w = 1", MINE.format("pass") + "    weight = w", "w = 2"], "is 1, and would be 2"),
        (["w = 1", "def f(x=w): pass", MINE.format("f()"), "w = 2"], r"\[1\].*would be.*\[2\]"),
        (
            [
                base := MINE.format("pass").replace("Mine", "Base"),
                "class Mine(Base): pass",
                base,
            ],
            "two different things called Base",
        ),
        (
            ["def f(): pass", "f = torch.no_grad()(f)", MINE.format("f()")],
            "f with 1 decorator .* would be .* 0 decorators",
        ),
        (["class Bare: pass", MINE.format("Bare")], "where Bare is defined.*same cell"),
        ([f"exec({MINE.format('pass')!r})"], "no source code of Mine"),
        (["class Mine(Method): pass"], "needs the line `declares"),
        (["class Mine: pass"], "not a subclass of raydg.methods.Method"),
    ],
)
def test_a_class_that_cannot_be_stored_is_refused_with_the_cause(cells, message):
    with pytest.raises(InputError, match=message):
        file_of(Notebook().run(*cells))


def test_an_error_names_the_line_of_the_class():
    with pytest.raises(RaydgError, match=r"in Mine.loss: self.params\['lamb'\]") as failure:
        raydg.train(ONE, mine("self.params['lamb']"))
    file, line = re.search(r"\((.*), line (\d+)\)", str(failure.value)).groups()
    assert "'lamb'" in Path(file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize("frozen", [False, True])
def test_the_model_needs_no_saving_and_a_saved_one_loads_again(tmp_path, frozen):
    photos, out = write_images(tmp_path / "digits") / "photos", tmp_path / "m.safetensors"
    overrides = {"train.frozen": frozen, "train.precision": "float32"}
    trained = raydg.train(ONE, mine(), overrides=overrides)
    assert type(trained.model) is Model
    assert trained.model.evaluate(photos)["accuracy"] == pytest.approx(trained.row["test_acc"])
    raydg.train(ONE, mine(), overrides=overrides, save=out)
    assert b"cross_entropy" not in out.read_bytes()
    for code in (mine(), *tmp_path.glob("m.*.py")):
        assert raydg.load_model(out, code).predict(photos).equals(trained.model.predict(photos))
    assert isinstance(code, Path)
    with pytest.raises(InputError, match="not the file that this model was trained with"):
        raydg.load_model(out, mine("loss = 2 * loss"))


def test_the_copy_that_a_run_trained_is_freed():
    file = file_of(mine())
    copy = weakref.ref(load_method_class(file, afresh=True))
    assert file_of(load_method_class(file, afresh=True)) == file
    gc.collect()
    assert copy() is None


LOGS = (
    "self.log('ce', loss); loss += 1; self.log('step', 2); self.log('step', torch.tensor([4]))\n"
    "        if self.progress >= 0.5: self.log('late', self.progress)"
)


def test_logged_terms_reach_the_curve_the_folder_and_the_command(raydg, tmp_path):
    import raydg as package

    curve = package.train(ONE, mine(LOGS)).curve
    assert list(curve.ce) == pytest.approx(list(curve.train_loss - 1))
    assert (list(curve.step), list(curve.term_step)) == ([2, 4], [3, 3])
    np.testing.assert_equal(curve.late.to_numpy(), [np.nan, 0.625])

    search_here(tmp_path, spec=ONE | {"methods": ["erm", mine(LOGS)]})
    stored = package.load_curves(tmp_path)
    assert stored[stored.method == "Mine"][list(curve)].reset_index(drop=True).equals(curve)
    assert list(stored[stored.method == "erm"].ce.isna()) == [True, True]

    replay = ("train", tmp_path, "--method", "Mine", "--trial", 0)
    assert re.search(r"^logged term_step +3 by step 2, 3 by step 4$", raydg(*replay)[1], re.M)
    assert json.loads(raydg(*replay, "--json")[1])["terms"]["late"] == {"4": 0.625}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("self.log('all', batch.labels)", r"'all' must be a tensor that holds one number, not one"),
        ("self.log('a', 1); self.log('b', loss := loss / 0)", "nor are the logged terms b$"),
    ],
)
def test_a_term_at_fault_is_named(step, message):
    with pytest.raises(RaydgError, match=message):
        raydg.train(ONE, mine(step))


def test_logging_waits_for_the_gpu_once_per_validation(card):  # noqa: F811
    def reads(step):
        method = f"methods={file_of(mine(step))}"
        config = configured("erm", method, "train.steps=6", "train.eval_every=6")
        card.reads = 0
        with card:
            assert run(config, CUDA).measured.get("error") is None
        return card.reads

    reads("pass")  # The first run also puts its data on the device.
    assert reads("self.log('ce', loss)") == reads("pass") + 1


def test_a_compiled_loss_logs_in_one_graph():
    cell = MINE.format("self.log('ce', loss)")
    compiled = cell.replace(
        "    def", "    @torch.compile(backend='eager', fullgraph=True)\n    def"
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        curve = raydg.train(ONE, Notebook().run(compiled)).curve
    assert list(curve.ce) == pytest.approx(list(curve.train_loss))


def test_balanced_accuracy_is_shown_where_it_is_well_below(raydg, tmp_path):
    root = write_images(tmp_path / "digits")
    for folder in list(root.glob("*/*/[2-9]")):  # Nine images in ten are then of class 0.
        for image in folder.iterdir():
            shutil.move(image, folder.with_name("0"))
        folder.rmdir()
    always_0 = MINE.format("pass") + (
        "    def classify(self, features):\n"
        "        return 0 * super().classify(features) - torch.arange(self.class_count)\n"
    )
    spec = ONE | {"methods": str(file_of(Notebook().run(always_0)))}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    assert "balanced" not in raydg("train", tmp_path / "spec.yaml")[1]
    shown = raydg("train", tmp_path / "spec.yaml", f"data.root={root}", "data.max_per_class=null")[
        1
    ]
    assert re.search(r"val_acc +0.9\d*\nval_balanced +0.5\n", shown)
    assert re.search(r"test_acc +0.9\d*\ntest_balanced +0.5\n", shown)


def test_the_manuals_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("raydg.search.driver._run_on_ray", in_this_process)
    Notebook(blocks("docs/python.md", "python")[1])
    curves = raydg.load_curves("results/small")
    assert list(curves.penalty.notna()) == list(curves.method == "SmallFeatures")
    assert len(curves) == 6


@pytest.mark.ray
def test_a_scripts_class_is_searched_on_ray_workers(tmp_path, monkeypatch):
    script = f"{IMPORTS}import raydg\nWEIGHT = 0.5\n{MINE.format('self.log(str(1), WEIGHT)')}"
    script += f"raydg.run_search({ONE!r} | {{'methods': [Mine]}}, {str(tmp_path / 'out')!r})\n"
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=280)
    assert list(raydg.load_curves(tmp_path / "out")["1"]) == [0.5, 0.5]
    model = tmp_path / "out/models/Mine/photos"
    assert len(raydg.load_model(model).classes) == 10
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "a stranger's cache"))
    with pytest.raises(InputError, match="which you have not run before"):
        raydg.load_model(model)
