import pytest
import torch
from helpers import UNET, randomised
from safetensors.torch import load_file
from torch import nn

import diffprobe
from diffprobe.networks import MLP, DDPMpp, DDPMUNet, NCSNpp
from diffprobe.networks.cpu_kernels import Dropout, GroupNorm
from diffprobe.networks.groups import group
from diffprobe.networks.winograd import Winograd


@pytest.mark.parametrize(
    ("kind", "width", "published", "augmentation"),
    [(DDPMpp, 128, 55_732_739, 0), (DDPMpp, 64, 13_956_931, 9 * 64), (NCSNpp, 128, 56_397_827, 9 * 256)],
)
def test_parameter_counts(kind, width, published, augmentation):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in kind((3, 32, 32), width).parameters()) + augmentation == published


@pytest.mark.parametrize("name", ["ddpmpp_vp", "ncsnpp_edm"])
def test_edm_layout_reproduces_the_reference(reference, name):
    denoiser = diffprobe.load(reference / f"{name}.weights.safetensors", preconditioning=name.split("_")[1])
    expected = load_file(reference / f"{name}.outputs.safetensors")
    with torch.no_grad():
        output = denoiser.run(expected["input"], expected["sigma"], ["all"])
    torch.testing.assert_close(output.posterior, expected["denoised"], atol=1e-4, rtol=0)
    blocks = [layer for layer in denoiser.layers if not layer.endswith("conv")]
    pooled = {key.removeprefix("pooled/").removeprefix("model."): value for key, value in expected.items()}
    for layer in blocks:
        torch.testing.assert_close(output.features[layer], pooled[layer], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [DDPMpp, NCSNpp])
def test_architecture_is_inferred_from_a_state_dict(kind):
    network = randomised(kind((1, 16, 16), 12, [1, 3, 2], 2, [8]))
    torch.save({f"model.{name}": value for name, value in network.state_dict().items()}, "net.pt")
    x = torch.randn(2, 1, 16, 16)
    assert torch.equal(diffprobe.load("net.pt", "edm")(x, 0.3), diffprobe.wrap(network, (1, 16, 16), "edm")(x, 0.3))


@pytest.mark.parametrize("kind", [DDPMpp, NCSNpp, DDPMUNet])
def test_every_parameter_trains_on_oblong_images(kind):
    network, x = randomised(kind((1, 12, 20), **UNET)), torch.randn(2, 1, 12, 20)
    output = network(x, torch.rand(2))
    output.square().sum().backward()
    assert output.shape == x.shape and all(weight.grad is not None for weight in network.parameters())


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


def test_stacked_networks_equal_their_members():
    members = [MLP((5,)) for _ in range(3)]
    stacked, x, levels = group(members), torch.randn(3, 4, 5), torch.rand(3, 1)
    for networks in (members, stacked.members()):
        expected = torch.stack([network(*inputs) for network, *inputs in zip(networks, x, levels, strict=True)])
        torch.testing.assert_close(stacked(x, levels), expected)
