"""The classifier's start, its learning rate, and dropout before it."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from raydg.training import head
from raydg.training.build import build_method, build_splits
from raydg.training.evaluate import evaluate
from raydg.training.trainer import Trainer
from tests.fake_gpu import CUDA, card  # noqa: F401
from tests.methods.runs import configured, first_batch, predicted, splits_of, trained, untrained


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "convnet.pth"
    torch.save(trained(configured("erm")).network.backbone.state_dict(), path)
    return f"train.weights={path}"


def test_the_probe_is_logistic_regression():
    generator = torch.Generator().manual_seed(0)
    features = 5 + 3 * torch.randn(200, 6, generator=generator)
    labels = (features[:, :3] + 2 * torch.randn(200, 3, generator=generator)).argmax(dim=1)
    fitted = head.fit_probe(features, labels, 3)
    centred = features - features.mean(dim=0)
    inputs = np.c_[centred / centred.square().mean().sqrt(), np.ones(200)]
    theirs = LogisticRegression(C=1 / (200 * head._PENALTY), fit_intercept=False, tol=1e-8)
    ours = (features @ fitted[:, :-1].T + fitted[:, -1]).softmax(dim=1)
    np.testing.assert_allclose(ours, theirs.fit(inputs, labels).predict_proba(inputs), atol=1e-3)


def test_a_probed_head_classifies_before_any_step(pretrained):
    config = configured("erm", pretrained, "train.head_init=probe")
    train = splits_of(config).train()
    random = untrained(configured("erm", pretrained, "train.head_init=random"))
    assert evaluate(untrained(config), train).acc > 0.3 > evaluate(random, train).acc


def test_on_a_gpu_a_run_that_recomputes_can_fit_its_own_probe(pretrained, request, monkeypatch):
    given = (pretrained, "train.head_init=probe", "resources.recompute=true")
    config, probed_on = configured("erm", *given, "data.max_per_class=3"), []

    def fit_probe(features, labels, classes, balanced):  # L-BFGS needs values, which fakes lack.
        probed_on.append(features.device.type)
        return torch.zeros(classes, features.shape[1] + 1)

    monkeypatch.setattr(head, "fit_probe", fit_probe)
    with request.getfixturevalue("card"):
        splits = build_splits(config, CUDA)
        method = build_method(config, splits)
        assert Trainer(method, splits.train()).step().is_cuda
    assert probed_on == ["cuda"]


@pytest.mark.parametrize(("start", "shared"), [("random", False), ("zero", True), ("probe", True)])
@pytest.mark.parametrize("frozen", [False, True])
def test_seeds_share_their_start_and_nothing_else(pretrained, start, shared, frozen):
    given = (pretrained, f"train.head_init={start}", f"train.frozen={frozen}")
    one, other = (configured("ccm", *given, seed=seed) for seed in (0, 1))
    starts, draws = zip(
        *((untrained(c).state_dict(), torch.rand(())) for c in (one, other)), strict=True
    )
    assert all(starts[0][name].equal(starts[1][name]) for name in starts[0]) == shared
    assert draws[0] != draws[1]


def test_the_classifier_alone_takes_head_lr():
    given = ("train={optimizer: sgd, lr: 0.1, width: 8, steps: 5}",)
    moves = []
    for config in (configured("erm", *given), configured("erm", *given, "train.head_lr=0.3")):
        method = untrained(config).train()
        before = {name: value.clone() for name, value in method.state_dict().items()}
        Trainer(method, splits_of(config).train()).step()
        moves.append({name: value - before[name] for name, value in method.state_dict().items()})
    for name, move in moves[0].items():
        factor = 3 if "classifier" in name else 1
        torch.testing.assert_close(moves[1][name], factor * move, atol=1e-6, rtol=1e-4)


def test_dropout_acts_in_training_alone():
    plain, dropping = (untrained(configured("erm", f"train.dropout={p}")) for p in (0, 0.5))
    assert predicted(plain).equal(predicted(dropping))
    images = first_batch(plain.config).images
    whole, dropped = (method.train().network.features(images) for method in (plain, dropping))
    assert ((dropped == 0) | (dropped == 2 * whole)).all()
    assert 0.4 < (dropped[whole > 0] == 0).float().mean() < 0.6
