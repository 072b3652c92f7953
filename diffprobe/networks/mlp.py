"""The network of the paper's MoLRG experiments."""

import math

from torch import Tensor, nn

from diffprobe.errors import require_positive
from diffprobe.networks.embeddings import Sinusoids, class_embedding


class JoinedLayer(nn.Module):
    """A ReLU layer on two inputs joined. Its weights are kept in two parts, so a shared level is embedded once."""

    def __init__(self, size: int, embedding: int, width: int) -> None:
        super().__init__()
        self.sample = nn.Linear(size, width, bias=False)
        self.noise = nn.Linear(embedding, width)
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
        classes: Condition the network on this many classes. By default it is unconditional.
    """

    def __init__(
        self, shape: tuple[int, ...], width: int = 128, depth: int = 3, embedding: int = 128, classes: int = 0
    ) -> None:
        super().__init__()
        require_positive(width=width, depth=depth, embedding=embedding)
        self.arguments = {"width": width, "depth": depth, "embedding": embedding}
        if classes:
            self.arguments["classes"] = classes
        self.shape = tuple(shape)
        self.condition_classes = classes

        embedding_size = embedding // 2 * 2  # as many sines as cosines
        self.embed = Sinusoids(embedding)
        self.hidden = nn.ModuleList([JoinedLayer(math.prod(shape), embedding_size, width)])
        for _ in range(depth - 1):
            self.hidden.append(nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True)))
        self.output = nn.Linear(width, math.prod(shape))
        self.embed_class = class_embedding(classes, embedding_size)

        self.layers = [f"hidden.{index}" for index in range(depth)]
        self.layouts = dict.fromkeys(self.layers, "BC")
        self.bottleneck = self.layers[depth // 2]

    def forward(self, x: Tensor, c_noise: Tensor, condition: Tensor | None = None) -> Tensor:
        """x (..., *shape), with c_noise and the classes broadcasting to (...) -> (..., *shape)."""
        embedding = self.embed(c_noise)
        if self.embed_class is not None:
            embedding = embedding + self.embed_class(condition)
        first, *rest = self.hidden
        h = first(x.flatten(-len(self.shape)), embedding)
        for layer in rest:
            h = layer(h)
        return self.output(h).view_as(x)
