"""Denoisers that need no training."""

from dataclasses import asdict

import torch
from torch import Tensor

from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.levels import Levels
from diffprobe.encoders import Layout, Provenance, Recorder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.theory import Mixture

_ANY_LEVEL = Levels(1e-6, 1e6)


class OptimalPosterior(Denoiser):
    """Proposition 1. Its one layer, `class_weights`, is the softmax of equation 6."""

    def __init__(self, mixture: Mixture) -> None:
        super().__init__((mixture.n,), Anatomy(["class_weights"], {"class_weights": Layout("BC")}), _ANY_LEVEL)
        self.mixture = mixture
        self.provenance = Provenance("theory/optimal_posterior")
        self.recipe = asdict(mixture)

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        column = sigma.double()[:, None]
        recorder.record("class_weights", self.mixture.class_weights(x, column))
        return self.mixture.posterior(x, column)


class EmpiricalDenoiser(Denoiser):
    """The exact posterior of a finite training set (N, ...): the denoiser that only memorizes."""

    samples: Tensor

    def __init__(self, samples: Tensor) -> None:
        super().__init__(samples.shape[1:], Anatomy([], {}), _ANY_LEVEL)
        self.register_buffer("samples", samples.flatten(1).double())
        self.provenance = Provenance("theory/empirical", subset_size=len(samples))
        self.recipe = "empirical"

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        squared = torch.cdist(x.flatten(1).double(), self.samples).square()
        weights = (-squared / (2 * sigma.double()[:, None].square())).softmax(1)
        return (weights @ self.samples).to(x.dtype).reshape(x.shape)
