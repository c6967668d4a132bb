import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from raydg import load_model
from raydg.methods.erm import ERM
from raydg.training.evaluate import evaluate
from tests.methods.runs import predicted, splits_of
from tests.shipping.models import FROZEN, images, member, model_path
from tests.shipping.private import assert_private, content_of

MANUAL = Path(__file__).parents[2] / "docs/models.md"


def test_the_manuals_program_gives_predicts_probabilities(raydg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = model_path("fagt-ccm")
    status, out, err = raydg("export", model, "--out", "model.onnx")
    assert (status, out, err) == (0, "Wrote model.onnx and model.onnx.json.\n", "")
    for name in ("model.onnx", "model.onnx.json"):
        assert_private(tmp_path / name, member("fagt-ccm").config)
    assert "CastLike" not in {node.op_type for node in onnx.load("model.onnx").graph.node}  # warns
    exec(re.search("```python\n(.*?)```", MANUAL.read_text(), re.S)[1], program := {})
    noise = np.random.default_rng(0).integers(256, size=(31, 45, 4), dtype=np.uint8)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(noise).save("see-through.png")
    Image.fromarray(noise[:, :, :3]).save("turned.jpg", exif=turned)
    Image.fromarray(noise[:, :, 0]).save("grey.png")
    results = json.loads(raydg("predict", model, ".", "--json")[1])
    assert len(results) == 3
    for result in results:
        found = program["probabilities"](result["image"])
        assert found == pytest.approx(result["probabilities"], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "way"),
    [(["erm"], "ensemble"), (["fagt", *FROZEN], "soup")],
    ids=["ensemble", "frozen"],
)
def test_a_pt2_file_gives_the_models_probabilities_for_any_batch(tmp_path, kind, way):
    model = load_model(model_path(*kind, way=way))
    about = json.loads(model.export(out := tmp_path / "model.pt2").read_text())
    assert (about["classes"], about["image_size"]) == (list("0123456789"), 16)
    assert_private(out, member(*kind).config)
    exported = torch.export.load(out).module()
    for batch in (images(1), images(9).contiguous()):
        assert_close(exported(batch), model.of_images(batch), rtol=0, atol=1e-5)


def test_plain_drops_the_mixture_and_its_styles_and_prints_both_accuracies(raydg, tmp_path):
    method, out = member("faft"), tmp_path / "plain.pt2"
    status, _, err = raydg("export", model_path("faft"), "--out", out, "--plain")
    plain = member("faft", "space.front_door=training")
    accuracy = evaluate(plain, splits_of(plain.config).val()).acc
    assert status == 0 and f"is {accuracy:.1%}; the mixture's is 50.0%." in err
    assert_close(torch.export.load(out).module()(images()), predicted(plain, images()).exp())
    assert method.fourier.pool[0].numpy().tobytes() not in content_of(out)


@pytest.mark.parametrize(
    ("predict", "said"),
    [
        (lambda logits: logits * float(logits.numpy().max()), "cannot be exported as .pt2"),
        (lambda logits: logits + 9 * torch.rand_like(logits), "would differ from the model's"),
    ],
    ids=["untraceable", "unequal"],
)
def test_a_file_that_is_not_the_model_is_not_kept(raydg, tmp_path, monkeypatch, predict, said):
    model = shutil.copy(model_path("erm"), tmp_path)
    monkeypatch.setattr(ERM, "classify", lambda self, x: predict(self.network.classify(x)))
    (out := tmp_path / "earlier.pt2").write_text("earlier")
    status, _, err = raydg("export", model, "--out", out)
    assert (status, len(err.splitlines()), out.read_text()) == (2, 1, "earlier") and said in err
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("words", "said"), [(["m.pt"], ".onnx or .pt2"), (["m.onnx", "--plain"], "has none")]
)
def test_bad_input_is_refused(raydg, tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    status, _, err = raydg("export", model_path("erm"), "--out", *words)
    assert status == 2 and said in err and not list(tmp_path.iterdir())


def test_predicting_from_an_export_says_what_to_name(raydg, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "new.png")
    status, _, errors = raydg("predict", tmp_path / "model.onnx", tmp_path)
    assert status == 2 and "is an export" in errors and "DIR/models/METHOD/TARGET" in errors
