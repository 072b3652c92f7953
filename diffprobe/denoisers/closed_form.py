"""Denoisers that need no training."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor

from diffprobe.denoisers.base import Denoiser, Output, Provenance
from diffprobe.denoisers.levels import Levels
from diffprobe.theory import Mixture


class OptimalPosterior(Denoiser):
    """Proposition 1. Its one layer, `class_weights`, is the softmax of equation 6."""

    def __init__(self, mixture: Mixture) -> None:
        super().__init__((mixture.n,), Levels(1e-6, 1e6), ["class_weights"])
        self.mixture, self.recipe = mixture, asdict(mixture)
        self.provenance = Provenance("theory/optimal_posterior")

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        column = sigma.double()[:, None]
        return Output(
            self.mixture.posterior(x, column) if posterior else None,
            {name: self.mixture.class_weights(x, column).float() for name in layers},
            dict.fromkeys(layers, (self.mixture.classes,)),
        )


class EmpiricalDenoiser(Denoiser):
    """The exact posterior of a finite training set (N, ...): the denoiser that only memorizes."""

    samples: Tensor

    def __init__(self, samples: Tensor) -> None:
        super().__init__(samples.shape[1:], Levels(1e-6, 1e6))
        self.register_buffer("samples", samples.flatten(1).double())
        self.provenance, self.recipe = Provenance("theory/empirical", subset_size=len(samples)), "empirical"

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        squared = torch.cdist(x.flatten(1).double(), self.samples).square()
        weights = (-squared / (2 * sigma.double()[:, None].square())).softmax(1)
        return Output((weights @ self.samples).to(x.dtype).reshape(x.shape))
