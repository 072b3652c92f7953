"""The noisy mixture of low-rank Gaussians (MoLRG) and the paper's closed forms for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from diffprobe.errors import InputError, require_positive
from diffprobe.randomness import stream
from diffprobe.transfer import sent


@dataclass(frozen=True)
class Energies:
    """Expected squared norms of f*(x0) within three subspaces."""

    own_class: float
    other_class: float
    noise_space: float


@dataclass(frozen=True)
class Mixture:
    """Assumption 1: `classes` orthogonal subspaces of dimension `d` in R^n, with data noise `delta`."""

    n: int = 10
    d: int = 1
    classes: int = 3
    delta: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(n=self.n, d=self.d, delta=self.delta)
        if self.classes < 2 or self.delta >= 1:
            raise InputError("MoLRG needs two or more classes and delta below 1")
        if self.classes * self.d > self.n:
            raise InputError(f"{self.classes} subspaces of dimension {self.d} do not fit in n={self.n}")

    @cached_property
    def bases(self) -> Tensor:
        """U_k for every class: (classes, n, d), float64."""
        shape = self.n, self.classes * self.d
        columns = torch.linalg.qr(torch.randn(shape, generator=stream(self.seed, "bases")).double()).Q
        return columns.reshape(self.n, self.classes, self.d).transpose(0, 1).contiguous()

    def sample(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Equation 4: samples (count, n) and their classes (count,), as balanced as `count` allows."""
        labels = torch.randperm(count, generator=generator) % self.classes
        white = torch.randn(count, self.n, generator=generator).double()
        own = self._project(white, torch.eye(self.classes, dtype=torch.float64)[labels])
        return (own + self.delta * (white - own)).float(), labels

    def class_weights(self, x: Tensor, sigma: Tensor | float) -> Tensor:
        """Equations 6 and 7: w*_k for x (B, n) and sigma (B, 1) or scalar, as (B, classes)."""
        return (self._sharpness(sigma) * self._coordinates(x.double()).square().sum(-1)).softmax(-1)

    def posterior(self, x: Tensor, sigma: Tensor | float) -> Tensor:
        """Proposition 1: E[x0 | x] for x (B, n)."""
        return self._shrink(x, self.class_weights(x, sigma), sigma)

    def approximate_posterior(self, x: Tensor, labels: Tensor, sigma: float) -> Tensor:
        """Equation 9: f* for x (B, n) of known classes (B,)."""
        own, other = self.expected_weights(sigma)
        weights = other + (own - other) * torch.eye(self.classes, dtype=torch.float64)[labels]
        return self._shrink(x, weights, sigma)

    def expected_weights(self, sigma: float) -> tuple[float, float]:
        """Equation 18: the weights of the true class and of each other class in f*."""
        odds = math.exp(-self._sharpness(sigma) * self.d * (1 - self.delta**2))
        own = 1 / (1 + (self.classes - 1) * odds)
        return own, own * odds

    def denoising_rate(self, sigma: float) -> float:
        return (sigma / self.delta) ** 2

    def confidence_rates(self, sigma: float) -> tuple[float, float]:
        """h(w, delta) of Theorem 1 for the true class and for each other class."""
        own, other = ((1 - self.delta**2) * w + self.delta**2 for w in self.expected_weights(sigma))
        return own, other

    def theorem1(self, sigma: float) -> float:
        """Equation 10: the CSNR of f*."""
        own, other = (1 + self.denoising_rate(sigma) * h for h in self.confidence_rates(sigma))
        return (own / other) ** 2 / ((self.classes - 1) * self.delta**2)

    def lemma1(self, sigma: float) -> Energies:
        """Equations 14 to 16."""
        inside, outside = self._gains(sigma)
        own, other = (w * inside + (1 - w) * outside for w in self.expected_weights(sigma))
        return Energies(
            own_class=own**2 * self.d,
            other_class=(other * self.delta) ** 2 * self.d,
            noise_space=(outside * self.delta) ** 2 * (self.n - self.classes * self.d),
        )

    def bayes_accuracy(self, sigma: float = 0.0) -> float:
        """The best accuracy on samples with noise `sigma`: how often the true subspace holds most energy."""
        from scipy import integrate, special

        half = self.d / 2
        ratio = (1 + sigma**2) / (self.delta**2 + sigma**2)

        def wins(quantile: float) -> float:
            return special.gammainc(half, ratio * special.gammaincinv(half, quantile)) ** (self.classes - 1)

        return float(integrate.quad(wins, 0, 1, limit=200)[0])

    def _sharpness(self, sigma: Any) -> Any:
        # g_k is this times |U_k^T x|^2 plus a term that all classes share. Dropping that term avoids
        # subtracting numbers of order 1 / sigma^2.
        return (1 - self.delta**2) / (2 * (1 + sigma**2) * (self.delta**2 + sigma**2))

    def _gains(self, sigma: Any) -> tuple[Any, Any]:
        return 1 / (1 + sigma**2), self.delta**2 / (self.delta**2 + sigma**2)

    def _coordinates(self, x: Tensor) -> Tensor:
        return torch.einsum("bn,knd->bkd", x, sent(self.bases, x.device))

    def _project(self, x: Tensor, weights: Tensor) -> Tensor:
        """The sum over k of weights_k U_k U_k^T x, with no n x n matrix."""
        return torch.einsum("bkd,knd->bn", self._coordinates(x) * weights[..., None], sent(self.bases, x.device))

    def _shrink(self, x: Tensor, weights: Tensor, sigma: Tensor | float) -> Tensor:
        inside, outside = self._gains(sigma)
        return (outside * x.double() + (inside - outside) * self._project(x.double(), weights)).to(x.dtype)
