"""The network of the paper's MoLRG experiments."""

import math

from torch import Tensor, nn

from diffprobe.errors import require_positive
from diffprobe.networks.embeddings import Sinusoids


class Joined(nn.Module):
    """A ReLU layer on two inputs joined. Its weights are kept in two parts, so a shared level is embedded once."""

    def __init__(self, size: int, embedding: int, width: int) -> None:
        super().__init__()
        self.sample, self.noise = nn.Linear(size, width, bias=False), nn.Linear(embedding, width)
        bound = (size + embedding) ** -0.5  # that of one nn.Linear on both
        for weight in self.parameters():
            nn.init.uniform_(weight, -bound, bound)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.sample(x).add_(self.noise(embedding)).relu_()


class MLP(nn.Module):
    """ReLU layers on the flattened sample joined with a sinusoidal noise embedding.

    Args:
        shape: The shape of one sample.
        width: Units in each hidden layer.
        depth: Hidden layers. The middle one is the bottleneck.
        embedding: The size of the noise embedding.
    """

    def __init__(self, shape: tuple[int, ...], width: int = 128, depth: int = 3, embedding: int = 128) -> None:
        super().__init__()
        require_positive(width=width, depth=depth, embedding=embedding)
        self.arguments = {"width": width, "depth": depth, "embedding": embedding}
        self.shape = tuple(shape)
        self.embed = Sinusoids(embedding)
        first = Joined(math.prod(shape), embedding // 2 * 2, width)
        rest = (nn.Sequential(nn.Linear(width, width), nn.ReLU(True)) for _ in range(depth - 1))
        self.hidden = nn.ModuleList([first, *rest])
        self.output = nn.Linear(width, math.prod(shape))
        self.layers = [f"hidden.{index}" for index in range(depth)]
        self.bottleneck = self.layers[depth // 2]

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        """x (..., *shape), and c_noise broadcasting to (...) -> (..., *shape)."""
        first, *rest = self.hidden
        h = first(x.flatten(-len(self.shape)), self.embed(c_noise))
        for layer in rest:
            h = layer(h)
        return self.output(h).view_as(x)
