import torch

from diffprobe.networks import MLP
from diffprobe.networks.groups import group


def test_stacked_networks_equal_their_members():
    members = [MLP((5,)) for _ in range(3)]
    stacked, x, levels = group(members), torch.randn(3, 4, 5), torch.rand(3, 1)
    for networks in (members, stacked.members()):
        expected = torch.stack([network(*inputs) for network, *inputs in zip(networks, x, levels, strict=True)])
        torch.testing.assert_close(stacked(x, levels), expected)
