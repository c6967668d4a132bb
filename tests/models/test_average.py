import pytest
import torch
from torch import nn
from torch.testing import assert_close

from raydg.models.network import IMAGENET, MovingAverage, Network, Normalise


def small_network():
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Flatten())
    return Network(Normalise(*IMAGENET), backbone, 4, 2)


def floats(network):
    return {name: v for name, v in network.state_dict().items() if v.is_floating_point()}


@pytest.mark.parametrize("momentum", [0.0, 0.6, 0.999])
def test_it_is_equation_4_over_weights_and_buffers_with_a_warm_up(momentum):
    network = small_network()
    average = MovingAverage(network, momentum)
    expected = {name: value.clone() for name, value in floats(network).items()}
    for t in range(30):
        alpha = min(momentum, (1 + t) / (10 + t))
        for name, value in floats(network).items():
            value += torch.rand_like(value)
            expected[name] = alpha * expected[name] + (1 - alpha) * value
        average.update(network, 1)
        assert_close(floats(average.network), expected)


def test_one_step_of_three_batches_averages_as_three_steps_of_one():
    network = small_network()
    erm, ccm = MovingAverage(network, 0.6), MovingAverage(network, 0.6)
    for average in (erm, ccm):
        average.update(network, 100)  # past the warm-up
    network.classifier.bias.data += 1
    erm.update(network, 3)
    for _ in range(3):
        ccm.update(network, 1)
    assert_close(floats(erm.network), floats(ccm.network))
    assert_close(network.classifier.bias - erm.network.classifier.bias, torch.full((2,), 0.6**3))


def test_it_never_trains():
    network = small_network()
    average = MovingAverage(network, 0.9)
    nn.ModuleList([network, average]).train()
    assert not average.network(torch.rand(4, 3, 2, 2)).requires_grad
    assert_close(floats(average.network), floats(network), rtol=0, atol=0)
