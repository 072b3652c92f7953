"""The network of the paper's MoLRG experiments."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from diffprobe.errors import require_positive
from diffprobe.networks.embeddings import Sinusoids


class MLP(nn.Module):
    """ReLU layers on the flattened sample joined with a sinusoidal noise embedding.

    Args:
        shape: The shape of one sample.
        width: Units in each hidden layer.
        depth: Hidden layers. The middle one is the bottleneck.
        embedding: The size of the noise embedding.
    """

    def __init__(self, shape: tuple[int, ...], width: int = 128, depth: int = 3, embedding: int = 32) -> None:
        super().__init__()
        require_positive(width=width, depth=depth, embedding=embedding)
        self.arguments = {"width": width, "depth": depth, "embedding": embedding}
        self.shape = tuple(shape)
        self.embed = Sinusoids(embedding)
        sizes = [math.prod(shape) + embedding // 2 * 2] + [width] * depth
        self.hidden = nn.ModuleList(nn.Sequential(nn.Linear(*pair), nn.ReLU(True)) for pair in pairwise(sizes))
        self.output = nn.Linear(width, math.prod(shape))
        self.layers = [f"hidden.{index}" for index in range(depth)]
        self.bottleneck = self.layers[depth // 2]

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        """x (..., *shape), and c_noise broadcasting to (...) -> (..., *shape)."""
        flat = x.flatten(-len(self.shape))
        h = torch.cat([flat, self.embed(c_noise).expand(*flat.shape[:-1], -1)], dim=-1)
        for layer in self.hidden:
            h = layer(h)
        return self.output(h).view_as(x)
