from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from raydg.style.kinds.fourier import fourier_views
from tests.methods import literal
from tests.methods.runs import configured, first_batch, untrained


def assert_equation_19(content, styles, lam, tolerance=1e-9):
    views = fourier_views(content, styles, lam)
    for k, styles_k in enumerate(styles):
        expected = torch.stack(list(map(literal.fourier_view, content, styles_k, lam[k])))
        assert_close(views[k], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("size", [16, 17])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_a_view_is_equation_19(size, dtype, tolerance):
    images = literal.noise(3, 3, 3, size, size, dtype=dtype)
    lam = torch.tensor([[0.0, 0.3, 1.0], [0.9, 0.5, 0.1]], dtype=dtype)
    assert_equation_19(images[0], images[1:], lam, tolerance)


@pytest.mark.parametrize("grey", [0.0, 0.5, 1.0])
def test_a_blank_image_as_content_or_style(grey):
    blank, noise = torch.full((1, 3, 16, 16), grey).double(), literal.noise(1, 3, 16, 16)
    lam = torch.tensor([[0.7]]).double()
    assert_equation_19(blank, noise[None], lam)
    assert_equation_19(noise, blank[None], lam)


def test_lambda_0_gives_the_image_back():
    images = literal.noise(2, 4, 3, 16, 16)
    assert_close(fourier_views(images[0], images[1:], torch.zeros(1, 4).double())[0], images[0])


@pytest.mark.parametrize("eta", [0.0, 0.4, 1.0])
def test_each_training_view_has_its_own_lambda_up_to_eta(eta):
    config = configured("faft", f"space.eta={eta}")
    method = untrained(config)
    # The mean is the amplitude at frequency 0. The styles' means are lost beside this one.
    batch = replace(first_batch(config), images=torch.full((200, 3, 16, 16), 1e4))
    lam = 1 - method.fourier.for_training(batch, method.generator).mean(dim=(2, 3, 4)) / 1e4
    assert lam.shape == (3, 200)
    assert_close(lam.flatten().sort().values, torch.linspace(0, eta, 600), rtol=0, atol=0.06)
    if eta:
        assert torch.corrcoef(lam)[0, 1].abs() < 0.2
