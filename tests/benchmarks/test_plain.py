"""The fast paths give the plain baseline's losses and gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks import gpu, plain
from raydg.methods.parts.causal_head import CausalHead
from raydg.style.draws import draw_styles
from raydg.style.kinds import adain, fourier
from tests.methods.runs import (
    BATCH_NORM,
    CPU,
    configured,
    first_batch,
    on_cpu,  # noqa: F401
    splits_of,
    untrained,
)


def assert_same_loss_and_gradients(ours, theirs, parameters, tolerance):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=0)
    gradients = [
        torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in (ours, theirs)
    ]
    ours, theirs = (torch.cat([part.flatten() for part in parts]) for parts in gradients)
    assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("fast", ()),
        ("faft", ()),
        ("fagt", ("style.size=32",)),
        ("fagt", (*BATCH_NORM, "train.view_passes=separate")),
    ],
)
def test_a_front_door_step(name, overrides, monkeypatch):
    config = configured(name, *overrides)
    method, batch, train = untrained(config).train(), first_batch(config), splits_of(config).train()
    drawn = []

    def recording(*arguments):
        drawn.append((draw_styles(*arguments), method.generator.clone_state()))
        return drawn[-1][0]

    for module in (adain, fourier):
        monkeypatch.setattr(module, "draw_styles", recording)
    ours, params, views = method.loss(batch), method.params, []
    if method.adain:
        for style in map(train.take, drawn[0][0]):
            views.append(plain.adain_view(method.adain.model, batch.images, style, params["alpha"]))
    if method.fourier:
        index, generator = drawn[-1]
        lams = params["eta"] * torch.rand(index.shape, generator=generator)
        views += map(plain.fourier_view, [batch.images] * len(lams), map(train.take, index), lams)
    log_p = plain.front_door(method.network, batch.images, views, params["beta"])
    parameters = list(method.network.parameters())
    assert_same_loss_and_gradients(ours, F.nll_loss(log_p, batch.labels), parameters, 1e-2)


def test_ccms_head_over_several_blocks():
    torch.manual_seed(0)
    head, classifier = CausalHead(20, 300, 0.07).double(), nn.Linear(20, 3).double()
    head.push(torch.rand(300, 20).double(), torch.randint(3, (300,)))
    features, labels = torch.rand(8, 20).double().requires_grad_(), torch.randint(3, (8,))
    ours, theirs = (
        sum(losses(head, features, labels, classifier).values())
        for losses in (CausalHead.losses, plain.ccm_losses)
    )
    parameters = [features, *head.parameters(), *classifier.parameters()]
    assert_same_loss_and_gradients(ours, theirs, parameters, 1e-10)


def test_the_gpu_check_passes_equal_runs_and_tells_different_ones_apart():
    config = configured("fagt-ccm")
    assert gpu.faults_of(config, CPU) == []
    other = gpu.outputs(configured("fagt-ccm", "space.beta=0.8"), CPU, "float32")
    assert gpu.gap(other, gpu.outputs(config, CPU, "float32")) > gpu.TOLERANCE["float32"]
