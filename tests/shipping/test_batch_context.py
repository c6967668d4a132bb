"""Saved models of methods that predict from a batch."""

import json

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from raydg import load_model
from raydg.errors import InputError
from raydg.training.evaluate import _predict_all, evaluate
from tests.methods.runs import configured, file_of, splits_of, trained
from tests.shipping.models import SMALL, images, model_path, write_image


@pytest.fixture(scope="module")
def mtl():
    """One whose answers turn on its batch, and its file."""
    method = trained(configured("mtl", *SMALL)).eval()
    head = method.network.classifier
    nn.init.normal_(head.weight, std=10, generator=torch.Generator().manual_seed(0))
    head.of_mean.weight.data = -head.weight.data
    return method, load_model(file_of(method))


@torch.no_grad()
def test_files_are_batched_as_the_run_was_scored(mtl, tmp_path):
    method, model = mtl
    domains = {name: splits_of(method.config).test(name) for name in ("fonts", "photos")}
    for name, domain in domains.items():
        for i, image in enumerate(domain.take(torch.arange(len(domain)))):
            write_image(tmp_path / name / str(int(domain.labels[i])) / f"{i:03}.png", image)
    found = torch.tensor(model.predict(tmp_path / "photos").to_numpy())
    assert_close(found, _predict_all(method, domains["photos"]).exp(), rtol=0, atol=1e-4)
    expected = {name: evaluate(method, domain).acc for name, domain in domains.items()}
    assert model.evaluate(tmp_path)["per_domain"] == pytest.approx(expected)


def test_an_export_reads_its_batch_and_says_so(mtl, tmp_path):
    about = json.loads(mtl[1].export(out := tmp_path / "mtl.pt2").read_text())
    assert about["predicts_from_batch"]
    found = torch.export.load(out).module()(images(40))
    assert_close(found, mtl[1].of_images(images(40)), rtol=0, atol=1e-4)


def test_arm_is_not_exported_with_the_groups_of_one_batch_size(tmp_path):
    with pytest.raises(InputError, match="depends on the size of the batch"):
        load_model(model_path("arm")).export(tmp_path / "arm.onnx")
