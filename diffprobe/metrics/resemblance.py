"""Whether generated samples resemble the training samples at all. Noise and plain grey copy nothing either."""

import torch
from torch import Tensor

from diffprobe.metrics.csnr import class_basis

_COMPONENTS = 8
# On CIFAR-10, real images give under 0.1, trained models up to 0.46, untrained ones 0.75 or more, and plain grey 1.
MOST_DISSIMILARITY = 0.5


def dissimilarity(samples: Tensor, training: Tensor) -> float:
    """How far the mean and spread of `samples` (M, ...) lie from those of `training` (N, ...).

    It is the Frechet distance along the training samples' first principal components and in the rest as a whole, over
    their total variance. It is about 0 for real samples, and 1 or more for samples that are all the same.
    """
    centre = training.flatten(1).mean(0)
    real = training.flatten(1) - centre
    generated = samples.flatten(1) - centre
    # With few training samples, further components would describe those samples and not their kind.
    basis = class_basis(real, min(_COMPONENTS, len(real) // 8))
    of_mean = generated.mean(0).square().sum() - generated.var(0, correction=0).sum() / len(generated)
    of_spread = (_spreads(generated, basis) - _spreads(real, basis)).square().sum()
    return float((of_mean + of_spread) / real.var(0).sum().clamp(min=1e-12))


def _spreads(x: Tensor, basis: Tensor) -> Tensor:
    """The standard deviation along each column of `basis` (D, K), then that of everything else."""
    along = (x @ basis).square().mean(0) - (x.mean(0) @ basis).square()
    rest = x.var(0, correction=0).sum() - along.sum()
    return torch.cat([along, rest[None]]).clamp(min=0).sqrt()
