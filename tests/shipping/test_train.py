import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import raydg as package
from raydg.errors import InputError, RaydgError
from raydg.methods.erm import ERM
from raydg.search.worker import Worker
from tests.manual import blocks
from tests.methods.runs import OWN_METHOD
from tests.search.searches import SPEC, search_here, write_images

ONE = SPEC | {"methods": ["erm"], "space": {}, "search": {"seeds": 1, "save_models": True}}


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(yaml.safe_dump(ONE))
    return path


def test_the_saved_model_gives_the_rows_accuracy(raydg, spec, tmp_path):
    out = tmp_path / "new/model.safetensors"
    row = json.loads(raydg("train", spec, "train.steps=30", "--save", out, "--json")[1])
    photos = write_images(tmp_path / "digits") / "photos"
    assert package.load_model(out).evaluate(photos)["accuracy"] == pytest.approx(row["test_acc"])


def test_a_run_with_several_targets_shows_each(raydg, spec):
    assert "target_acc" not in raydg("train", spec)[1]
    out = raydg("train", spec, "sources=[photos]", "targets=all")[1]
    assert list(json.loads(re.search("^target_acc (.*)", out, re.M)[1])) == ["fonts", "handwriting"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--save", "model.onnx"], ".safetensors"),
        (["--save", "spec.yaml/model.safetensors"], "not a folder"),
        (["targets=[photos, fonts]"], "Choose a --target from: photos, fonts"),
        (["methods=[erm, coral]"], "Choose a --method from: erm, coral"),
    ],
)
def test_bad_input_is_refused_before_training(raydg, spec, monkeypatch, words, said):
    monkeypatch.chdir(spec.parent)
    monkeypatch.setattr("raydg.training.run.run", lambda *_, **__: pytest.fail("It trained"))
    status, _, err = raydg("train", spec, *words)
    assert status == 2 and said in err


def test_a_failed_run_raises():
    with pytest.raises(RaydgError, match="not finite"):
        package.train(ONE, overrides={"train": {"optimizer": "sgd", "lr": 1e30}})


def test_a_replay_warns_only_if_it_does_not_give_the_stored_scores(tmp_path, monkeypatch, caplog):
    stored = search_here(tmp_path, spec=ONE).iloc[0]
    replayed = package.train(tmp_path, trial=0, overrides={"data": {"root": "demo://digits"}})
    assert list(replayed.curve.val_loss) == [stored.val_loss]
    assert "does not give" not in caplog.text
    loss = ERM.loss
    monkeypatch.setattr(ERM, "loss", lambda self, batch: -loss(self, batch))
    package.train(tmp_path, trial=0)
    assert re.search(r"does not give the stored run's scores: .*val_loss is", caplog.text)


def test_an_own_methods_code_comes_from_the_user_or_its_search(tmp_path):
    search_here(tmp_path / "out", f"methods={OWN_METHOD}", spec=ONE)
    (model,) = tmp_path.glob("out/models/*/*/*.safetensors")
    (copy,) = tmp_path.glob("out/methods/*.py")
    assert package.load_model(model.parent).classes == package.load_model(model).classes
    (commented := tmp_path / "mine.py").write_text(OWN_METHOD.read_text() + "# later\n")
    assert package.load_model(model, commented).card.whole
    bare = shutil.copy(model, tmp_path)
    with pytest.raises(InputError, match=f"Pass --method-file.*methods/{copy.name}"):
        package.load_model(bare)
    assert package.load_model(bare, copy)
    copy.write_text("raise SystemExit")
    with pytest.raises(InputError, match="not the file that this model was trained with"):
        package.load_model(model)


def test_a_model_that_lacks_what_its_method_predicts_from_says_so(tmp_path, caplog):
    (method := tmp_path / "forgetful.py").write_text(
        "import torch\nfrom raydg.methods.erm import ERM\n"
        "class Forgetful(ERM):\n    declares, prior = ERM.declares, 0\n"
        "    def attach(self, train, arrays):\n        self.prior = torch.arange(10)\n"
        "    def classify(self, x):\n        return super().classify(x) + self.prior\n"
    )
    package.train(ONE | {"methods": str(method)}, save=tmp_path / "m.safetensors")
    package.load_model(tmp_path / "m.safetensors", method)
    assert caplog.text.count("does not predict as it did when it was scored") == 2


def in_this_process(plan, schedule, *_):
    one_node = SimpleNamespace(fetch=lambda entries: None, send=lambda entry: None)
    for job in iter(schedule.next_job, None):
        schedule.finish(job, Worker.work(job, one_node))


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("raydg.search.driver._run_on_ray", in_this_process)
    exec(blocks("docs/python.md", "python")[0], {})
    assert Path("digits.onnx").exists()
    assert set(package.__all__) < set(dir(package))
