"""The denoiser interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.levels import Levels
from diffprobe.errors import InputError


@dataclass
class Output:
    """`posterior` (B, ...) if asked for; for each layer, its pooled `features` (B, C) and unpooled shape."""

    posterior: Tensor | None = None
    features: dict[str, Tensor] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Provenance:
    """Where a denoiser comes from, for the results table. `data` rebuilds the data it was trained on."""

    name: str = "model"
    step: int | None = None
    seed: int | None = None
    subset_size: int | None = None
    data: dict[str, Any] | None = None


class Denoiser(nn.Module):
    """Maps x = x0 + sigma * noise, with images in [-1, 1], to an estimate of x0.

    Subclasses implement `evaluate`.

    Attributes:
        shape: One sample of data.
        levels: The noise levels it is valid at.
        layers: The names of its feature layers, in forward order.
        bottleneck: The layer that the alias `bottleneck` stands for.
        recipe: Plain values that, with the weights, fix what it computes; None if user code is involved.
    """

    def __init__(
        self, shape: Sequence[int], levels: Levels, layers: Sequence[str] = (), bottleneck: str | None = None
    ) -> None:
        super().__init__()
        self.shape, self.levels, self.layers = tuple(shape), levels, list(layers)
        self.bottleneck = bottleneck or (self.layers[len(self.layers) // 2] if self.layers else None)
        self.provenance = Provenance()
        self.recipe: Any = None

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        """`run` with checked arguments: sigma is (1,) or (B,), and layer names are qualified."""
        raise NotImplementedError

    def run(self, x: Tensor, sigma: float | Tensor, layers: Sequence[str] = (), posterior: bool = True) -> Output:
        """One forward pass on x (B, ...). Without the posterior it stops at the deepest of `layers`."""
        checked = [self.levels.check(level) for level in torch.as_tensor(sigma, dtype=torch.float64).flatten().tolist()]
        return self.evaluate(x, torch.tensor(checked, device=x.device), self.resolve(layers), posterior)

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        estimate = self.run(x, sigma).posterior
        assert estimate is not None
        return estimate

    def resolve(self, names: Sequence[str]) -> list[str]:
        """Qualified layer names in forward order, with `all` and `bottleneck` spelled out."""
        wanted = {self.bottleneck if name == "bottleneck" else name for name in names}
        if "all" in wanted:
            wanted = wanted - {"all"} | set(self.layers)
        for name in wanted - set(self.layers):
            if not self.layers:
                raise InputError(f"{self.provenance.name} has no feature layers; use a posterior metric")
            raise InputError(f"unknown layer {name!r}; choose from bottleneck, all, {', '.join(self.layers)}")
        return [name for name in self.layers if name in wanted]

    def at(self, sigma: float) -> "Denoiser":
        """The part that serves one level."""
        return self

    @property
    def noised_shape(self) -> tuple[int, ...]:
        """One sample in the space where noise is added."""
        return self.shape

    def encode(self, x: Tensor) -> Tensor:
        """From data to the space where noise is added; only latent models change it."""
        return x

    def decode(self, x: Tensor) -> Tensor:
        return x

    @property
    def tolerates_bf16(self) -> bool:
        """Whether reduced precision is both faster and harmless."""
        return False
