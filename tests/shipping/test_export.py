import json
import shutil
from pathlib import Path
from unittest.mock import MagicMock

import imagecodecs
import numpy as np
import onnx
import pytest
import tifffile
import torch
from PIL import Image
from torch.export.passes import move_to_device_pass
from torch.testing import assert_close

from raydg import load_model
from raydg.data.cache.decode import Decoding, decode_image
from raydg.methods.erm import ERM
from raydg.shipping.export.description import decoding_steps
from raydg.training.evaluate import evaluate
from tests.methods.runs import predicted, splits_of
from tests.shipping.models import FROZEN, images, member, model_path
from tests.shipping.private import assert_private, content_of

EXAMPLE = Path(__file__).parents[2] / "examples/predict_onnx.py"
PICTURES = "*.[jpt][pni][gf]"


def test_the_manuals_program_gives_predicts_probabilities(raydg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = model_path("fagt-ccm")
    status, out, err = raydg("export", model, "--out", "model.onnx")
    assert (status, out, err) == (0, "Wrote model.onnx and model.onnx.json.\n", "")
    for name in ("model.onnx", "model.onnx.json"):
        assert_private(tmp_path / name, member("fagt-ccm").config)
    assert "CastLike" not in {node.op_type for node in onnx.load("model.onnx").graph.node}  # warns
    exec(EXAMPLE.read_text(), program := {})
    for picture, expected in load_model(model).predict(write_pictures(16)).iterrows():
        assert program["probabilities"](picture) == pytest.approx(dict(expected), abs=1e-5), picture

    program["session"] = session = MagicMock()
    session.run.return_value = [np.zeros((1, 10))]
    for bits, resize in [(16, "squash"), (12, "squash"), (4, "squash"), (16, "crop")]:
        decoding = Decoding(bit_depth=bits, resize=resize)
        program["about"]["inputs"]["images"]["decoding"] = decoding_steps(decoding)
        for picture in write_pictures(decoding.bit_depth):
            program["probabilities"](picture)
            given = session.run.call_args.args[1]["images"][0].transpose(1, 2, 0)
            assert (np.rint(given * 255) == decode_image(picture, 16, decoding)).all(), picture


def write_pictures(bits):
    """One file of each kind, in the present folder. The deep ones use so many bits."""
    for earlier in Path().glob(PICTURES):
        earlier.unlink()
    shades = np.random.default_rng(0).random((31, 45, 4), dtype=np.float32)
    noise = np.uint8(shades * (2 ** min(bits, 8) - 1))
    deep = np.uint16(shades * [*[2**bits - 1] * 3, 65535])
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(noise[:, :, :3]).save("turned.jpg", exif=turned)
    Image.fromarray(noise[:, :, 0]).save("grey.png")
    Image.fromarray(noise[:, :, 0]).save("grey.tif", exif=turned)
    if bits > 8:
        Image.fromarray(noise).save("see-through.png")
        Image.fromarray(noise[:, :, :3]).quantize(9).save("palette.png")
        Image.fromarray(noise[:, :, :3]).convert("CMYK").save("print.jpg")
    Image.fromarray(deep[:, :, 0]).save("deep-grey.png", exif=turned)
    Image.fromarray(deep[:, :, 0]).save("deep-grey.tif", exif=turned)
    imagecodecs.imwrite("deep-see-through.png", deep)
    tifffile.imwrite("deep-colour.tif", deep[:, :, :3], photometric="rgb")
    tifffile.imwrite("float-grey.tif", shades[:, :, 0])
    tifffile.imwrite("float-colour.tif", shades[:, :, :3], photometric="rgb")
    return list(Path().glob(PICTURES))


def test_a_pt2_file_runs_on_another_device(tmp_path):
    load_model(model_path("erm")).export(out := tmp_path / "model.pt2")
    assert torch.export.load(out).module().to("meta")(images().to("meta")).is_meta


@pytest.mark.parametrize(
    ("kind", "way"),
    [(["erm"], "ensemble"), (["fagt", *FROZEN], "soup")],
    ids=["ensemble", "frozen"],
)
def test_a_pt2_file_gives_the_models_probabilities_for_any_batch(tmp_path, kind, way):
    model = load_model(model_path(*kind, way=way))
    for one in model.card.members:
        one.decoding = Decoding(bit_depth=12, resize="crop")
    about = json.loads(model.export(out := tmp_path / "model.pt2").read_text())
    assert (about["classes"], about["image_size"]) == (list("0123456789"), 16)
    assert about["decoding"]["white"] == {"8-bit": 255, "deeper integers": 4095, "float": 1}
    assert about["decoding"]["resize"] == "crop"
    assert "Resize its centre" in about["decoding"]["steps"][-2]
    assert_private(out, member(*kind).config)
    exported = torch.export.load(out).module()
    for batch in (images(1), images(9).contiguous()):
        assert_close(exported(batch), model.of_images(batch), rtol=0, atol=1e-5)
    moved = move_to_device_pass(torch.export.load(out), "meta").module()
    assert moved(images().to("meta")).is_meta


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
