import pytest
import torch
from helpers import UNET, randomised

from diffprobe.networks import DDPMpp, DDPMUNet, NCSNpp


@pytest.mark.parametrize(
    ("kind", "width", "published", "augmentation"),
    [(DDPMpp, 128, 55_732_739, 0), (DDPMpp, 64, 13_956_931, 9 * 64), (NCSNpp, 128, 56_397_827, 9 * 256)],
)
def test_parameter_counts(kind, width, published, augmentation):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in kind((3, 32, 32), width).parameters()) + augmentation == published


@pytest.mark.parametrize("kind", [DDPMpp, NCSNpp, DDPMUNet])
def test_every_parameter_trains_on_oblong_images(kind):
    network, x = randomised(kind((1, 12, 20), **UNET)), torch.randn(2, 1, 12, 20)
    output = network(x, torch.rand(2))
    output.square().sum().backward()
    assert output.shape == x.shape and all(weight.grad is not None for weight in network.parameters())
