import pytest
import torch
from helpers import randomised
from torch import nn

from diffprobe.workarounds.dropout import Dropout
from diffprobe.workarounds.group_norm import GroupNorm
from diffprobe.workarounds.winograd import Winograd


def test_group_norm_matches_torch_with_gradients():
    ours, theirs = randomised(GroupNorm(4, 16), 1), nn.GroupNorm(4, 16)
    theirs.load_state_dict(ours.state_dict())
    x = (3 + torch.randn(3, 16, 4, 6)).contiguous(memory_format=torch.channels_last).requires_grad_()
    upstream = torch.randn(3, 16, 4, 6)
    found, expected = (
        (y := layer(x), *torch.autograd.grad(y, [x, *layer.parameters()], upstream)) for layer in (ours, theirs)
    )
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


def test_dropout_keeps_its_rate_and_the_mean():
    y = Dropout(0.13)(torch.ones(50, 7, 23, 23))
    assert (y == 0).float().mean() == pytest.approx(0.13, abs=0.003)
    assert y.mean() == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("size", [(8, 12), (6, 6), (68, 68)])
def test_winograd_matches_convolution(size):
    layer, x = nn.Conv2d(10, 6, 3, padding=1).requires_grad_(False), torch.randn(5, 10, *size)
    torch.testing.assert_close(Winograd(layer)(x), layer(x), atol=5e-5, rtol=0)
